//! All workloads at a glance: their sums, what needs attention, and one page of rows.
//!
//! A [`Digest`] is what is kept of each `WorkloadSizing` while it is watched. An [`Overview`] is
//! made of those for each [`Query`].

mod attention;
mod query;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use headroom_api::{SizingPolicy, WorkloadSizing, WorkloadSizingStatus, status::Savings};
use headroom_model::{Capacity, Timestamp};

use super::{listing::Listed, report, status::StatusRow};
use crate::cluster::{Key, is_unmanaged};

pub(crate) use attention::{Concern, Finding};
pub(crate) use query::{Order, Query, SortKey};

pub(crate) const PAGE: usize = 50;

pub(crate) struct Digest {
    /// Without its history and its recommendations, which are nearly all of its size.
    sizing: WorkloadSizing,
    used: Option<Capacity>,
    grade: Option<String>,
    incidents: Vec<Finding>,
}

impl Digest {
    /// Is `None` for a copy under another name, which is not the controller's.
    pub(crate) fn of(mut sizing: WorkloadSizing) -> Option<Self> {
        sizing.workload()?;
        let (stored, is_managed) = (sizing.stored(), !is_unmanaged(&sizing));
        let status = sizing.status.take().unwrap_or_default();
        let containers = report::containers(&status, &stored, jiff::Timestamp::now().into());
        let used = containers.iter().filter_map(report::Container::used).reduce(|a, b| a + b);
        let grade = report::grade(&status).map(Into::into);
        let incidents = if is_managed { attention::incidents(&stored) } else { Vec::new() };
        let WorkloadSizingStatus { state, conditions, pods, held, savings, .. } = status;
        let lean =
            WorkloadSizingStatus { state, conditions, pods, held, savings, ..<_>::default() };
        sizing.metadata.managed_fields = None;
        Some(Self {
            sizing: WorkloadSizing { status: Some(lean), ..sizing },
            used,
            grade,
            incidents,
        })
    }

    pub(crate) fn version(&self) -> Option<&str> {
        self.sizing.metadata.resource_version.as_deref()
    }
}

/// A workload, or a policy that covers none.
pub(crate) struct Row<'a> {
    pub(crate) key: &'a Key,
    pub(crate) status: StatusRow,
    pub(crate) savings: Option<Savings>,
    pub(crate) used: Option<Capacity>,
    pub(crate) grade: Option<&'a str>,
    /// The worst that there is to say of it.
    pub(crate) finding: Option<Finding>,
}

pub(crate) struct Overview<'a> {
    /// The choices for a query, whatever this one is.
    pub(crate) namespaces: BTreeSet<&'a str>,
    pub(crate) states: BTreeSet<String>,
    /// All that match, in the query's order.
    pub(crate) rows: Vec<Row<'a>>,
}

impl<'a> Overview<'a> {
    pub(crate) fn new(
        digests: &'a BTreeMap<Key, Digest>,
        policies: Option<&'a BTreeMap<Key, SizingPolicy>>,
        query: &Query,
        now: Timestamp,
    ) -> Self {
        let of_workloads =
            digests.iter().map(|(key, Digest { sizing, used, grade, incidents })| {
                let named = Key { name: sizing.spec.policy.clone(), ..key.clone() };
                let status = StatusRow::new(sizing, policies.and_then(|all| all.get(&named)));
                let savings = sizing.status.as_ref().and_then(|status| status.savings);
                let finding = attention::worst(&status, incidents, now);
                Row { key, status, savings, used: *used, grade: grade.as_deref(), finding }
            });
        let of_policies = policies.into_iter().flatten().filter_map(|(key, policy)| {
            let status = StatusRow::of_policy(policy)?;
            let finding = attention::worst(&status, &[], now);
            Some(Row { key, status, savings: None, used: None, grade: None, finding })
        });
        let mut rows: Vec<_> = of_workloads.chain(of_policies).collect();
        let namespaces = rows.iter().map(|row| row.key.namespace.as_str()).collect();
        let states = rows.iter().map(|row| row.status.state.clone()).collect();
        query.apply(&mut rows);
        Self { namespaces, states, rows }
    }

    pub(crate) fn savings(&self) -> Savings {
        self.rows.iter().filter_map(|row| row.savings).sum()
    }

    pub(crate) fn used(&self) -> Option<Capacity> {
        self.rows.iter().filter_map(|row| row.used).reduce(|a, b| a + b)
    }

    /// The worst first, and among equals the latest.
    pub(crate) fn attention(&self) -> Vec<(&Row<'a>, &Finding)> {
        let found = self.rows.iter().filter_map(|row| Some((row, row.finding.as_ref()?)));
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|(row, finding)| (Reverse(finding.rank()), row.key));
        found
    }
}

impl Row<'_> {
    pub(crate) fn name(&self) -> &str {
        self.status.workload.as_ref().map_or(&self.status.policy, |workload| &workload.name)
    }

    pub(crate) fn kind(&self) -> &str {
        self.status.workload.as_ref().map_or("SizingPolicy", |workload| &workload.kind)
    }
}
