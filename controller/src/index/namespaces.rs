//! Joins each namespace with its LimitRanges, quotas and disruption budgets.

use std::collections::BTreeMap;

use foldhash::HashMap;
use headroom_api::native;
use headroom_model::{Name, Namespace};
use headroom_sizing::{engine::Input, facts::NamespaceFacts};

/// An object that contributes to a namespace's facts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Itself,
    LimitRange(Name),
    Quota(Name),
    DisruptionBudget(Name),
}

#[derive(Default)]
pub(super) struct Namespaces(HashMap<Namespace, BTreeMap<Part, NamespaceFacts>>);

impl Namespaces {
    fn get(&self, name: &Namespace) -> Option<NamespaceFacts> {
        Some(native::tightest(self.0.get(name)?.values()))
    }

    pub(super) fn set(
        &mut self,
        name: Namespace,
        part: Part,
        new: Option<&NamespaceFacts>,
    ) -> Option<Input> {
        let before = self.get(&name);
        let parts = self.0.entry(name.clone()).or_default();
        match new {
            Some(new) => parts.insert(part, new.clone()),
            None => parts.remove(&part),
        };
        if parts.is_empty() {
            self.0.remove(&name);
        }
        match self.get(&name) {
            after if after == before => None,
            Some(after) => Some(Input::Namespace(name, after)),
            None => Some(Input::NamespaceGone(name)),
        }
    }
}
