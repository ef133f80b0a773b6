//! The search, filters, order and page of an overview, as its URL holds them.

use serde::{Deserialize, Serialize};

use super::Row;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Query {
    /// Words that a row's name, kind, namespace or policy must each have.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) search: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) namespace: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) state: String,
    /// Only what needs attention.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) attention: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sort: SortKey,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) order: Order,
    /// How many rows come before the page.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) skip: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SortKey {
    #[default]
    Savings,
    Name,
    State,
    Attention,
    Pods,
    Cpu,
    Memory,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    Ascending,
    #[default]
    Descending,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Query {
    pub(super) fn apply(&self, rows: &mut Vec<Row<'_>>) {
        let search = self.search.to_lowercase();
        let has_words = |row: &Row<'_>| {
            let texts =
                [row.name(), &row.kind().to_lowercase(), &row.key.namespace, &row.status.policy];
            let mut words = search.split([' ', '/']);
            words.all(|word| texts.iter().any(|text| text.contains(word)))
        };
        rows.retain(|row| {
            (self.namespace.is_empty() || self.namespace == row.key.namespace)
                && (self.state.is_empty() || self.state == row.status.state)
                && (!self.attention || row.finding.is_some())
                && has_words(row)
        });
        match self.sort {
            SortKey::Savings => {
                self.sort_by(rows, |row| row.savings.map(|it| it.estimated_monthly_savings.cents))
            }
            SortKey::Name => self.sort_by(rows, |row| row.name().to_owned()),
            SortKey::State => self.sort_by(rows, |row| row.status.state.clone()),
            SortKey::Attention => {
                self.sort_by(rows, |row| row.finding.as_ref().map(super::Finding::rank))
            }
            SortKey::Pods => self.sort_by(rows, |row| row.status.pods.running),
            SortKey::Cpu => self.sort_by(rows, |row| row.savings.map(|it| it.cpu_request_in_force)),
            SortKey::Memory => {
                self.sort_by(rows, |row| row.savings.map(|it| it.memory_request_in_force))
            }
        }
    }

    /// Equal rows stay in the order of their names, whichever way the rest go.
    fn sort_by<K: Ord>(&self, rows: &mut [Row<'_>], key: impl Fn(&Row<'_>) -> K) {
        match self.order {
            Order::Ascending => rows.sort_by_cached_key(key),
            Order::Descending => rows.sort_by_cached_key(|row| std::cmp::Reverse(key(row))),
        }
    }

    /// The query that a click on a column's heading leads to.
    pub(crate) fn sorted_by(&self, sort: SortKey) -> Self {
        let order = match (sort == self.sort, self.order, sort) {
            (true, Order::Descending, _) | (false, _, SortKey::Name | SortKey::State) => {
                Order::Ascending
            }
            _ => Order::Descending,
        };
        Self { sort, order, skip: 0, ..self.clone() }
    }
}
