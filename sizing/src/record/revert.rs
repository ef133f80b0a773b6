//! A user's request to revert the reductions that were made since some time.
//!
//! It names times and no sizes, so it can only lead to sizes that the workload has had.

use std::collections::BTreeMap;

use headroom_model::{Allotment, Amount, ContainerName, Size, Timestamp};

use crate::record::{Action, ChangeId, HistoryEntry, WorkloadRecord};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revert {
    pub since: Timestamp,
    /// The latest change when the request was made. A later one ends it, so a replay is harmless.
    pub until: Timestamp,
}

impl Revert {
    /// Makes a request, or returns `None` if no reduction since then is still in force.
    pub fn new(record: &WorkloadRecord, since: Timestamp) -> Option<Self> {
        // The record's times come from the controller's clock, which the user's may not match.
        let times = record.history.entries().map(|entry| entry.at);
        let until = times.chain(changes(record).map(|id| id.0)).max()?;
        let revert = Self { since, until };
        (!revert.increases(record).is_empty() || revert.restores_min(record)).then_some(revert)
    }

    /// Whether it gives the HPA the `minReplicas` that the user wrote.
    pub fn restores_min(self, record: &WorkloadRecord) -> bool {
        record.lowered_min().is_some_and(|min| (self.since..=self.until).contains(&min.change.0))
    }

    /// Lists the containers that the revert enlarges, each with its planned size before and after.
    pub fn increases(self, record: &WorkloadRecord) -> BTreeMap<ContainerName, (Size, Size)> {
        let is_planned =
            |entry: &HistoryEntry| matches!(entry.action, Action::Resized | Action::Reverted(_));
        let increase = |(name, earlier): (ContainerName, Size)| {
            let latest =
                record.history.entries().filter(is_planned).rfind(|entry| entry.container == name);
            let now = latest?.to;
            now.is_below(earlier).then(|| (name, (now, now.at_least(earlier))))
        };
        self.earlier_sizes(record).into_iter().filter_map(increase).collect()
    }

    /// Whether changes made after `since` may have been dropped from the history.
    pub fn predates_history(record: &WorkloadRecord, since: Timestamp) -> bool {
        let mut entries = record.history.entries();
        entries.len() >= WorkloadRecord::HISTORY_LENGTH
            && entries.next().is_some_and(|oldest| oldest.at > since)
    }

    /// Returns each value as it was before planned changes first moved it. Others are not set.
    pub(crate) fn earlier_sizes(self, record: &WorkloadRecord) -> BTreeMap<ContainerName, Size> {
        fn note<A: Amount>(earlier: &mut Allotment<A>, entry: &HistoryEntry) {
            let (from, to) = (A::of(&entry.from), A::of(&entry.to));
            earlier.request =
                earlier.request.or(from.request.filter(|_| from.request != to.request));
            earlier.limit = earlier.limit.or(from.limit.filter(|_| from.limit != to.limit));
        }
        let mut sizes = BTreeMap::<_, Size>::new();
        if changes(record).any(|id| id.0 > self.until) {
            return sizes;
        }
        let planned = record.history.entries().filter(|entry| entry.action == Action::Resized);
        for entry in planned.filter(|entry| entry.at >= self.since) {
            let earlier = sizes.entry(entry.container.clone()).or_default();
            note(&mut earlier.cpu, &entry);
            note(&mut earlier.memory, &entry);
        }
        sizes
    }
}

fn changes(record: &WorkloadRecord) -> impl Iterator<Item = ChangeId> {
    let trial = record.trial.as_ref().map(|trial| trial.change.id);
    [trial, record.accepted.as_ref().map(|change| change.id), record.reverted].into_iter().flatten()
}
