//! The autoscalers that target each workload.

use std::collections::BTreeMap;

use foldhash::HashMap;
use headroom_api::native::{Autoscaler, ObjectKey, Tunable};
use headroom_sizing::facts::WorkloadId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum AutoscalerKey {
    Horizontal(ObjectKey),
    Vertical(ObjectKey),
}

#[derive(Default)]
pub(crate) struct Autoscalers {
    targets: HashMap<AutoscalerKey, WorkloadId>,
    by_target: HashMap<WorkloadId, BTreeMap<AutoscalerKey, Autoscaler>>,
}

impl Autoscalers {
    pub(crate) fn of(
        &self,
        id: &WorkloadId,
    ) -> impl Iterator<Item = (&AutoscalerKey, &Autoscaler)> + use<'_> {
        self.by_target.get(id).into_iter().flatten()
    }

    pub(crate) fn tunable(
        &self,
        id: &WorkloadId,
    ) -> impl Iterator<Item = (&ObjectKey, &Tunable)> + use<'_> {
        self.of(id).filter_map(|found| match found {
            (AutoscalerKey::Horizontal(key), Autoscaler::Horizontal { tunable, .. }) => {
                Some((key, tunable.as_ref()?))
            }
            _ => None,
        })
    }

    pub(super) fn tunable_targets(&self) -> impl Iterator<Item = &WorkloadId> {
        self.by_target.keys().filter(|id| self.tunable(id).next().is_some())
    }

    /// Returns the targets, old and new, for which this changes something.
    pub(super) fn set(
        &mut self,
        key: AutoscalerKey,
        new: Option<(WorkloadId, Autoscaler)>,
    ) -> Vec<WorkloadId> {
        let old = self.remove(&key);
        let both = old.iter().chain(&new).filter(|_| old != new);
        let mut affected: Vec<_> = both.map(|(target, _)| target.clone()).collect();
        affected.dedup();
        if let Some((target, autoscaler)) = new {
            self.targets.insert(key.clone(), target.clone());
            self.by_target.entry(target).or_default().insert(key, autoscaler);
        }
        affected
    }

    fn remove(&mut self, key: &AutoscalerKey) -> Option<(WorkloadId, Autoscaler)> {
        let target = self.targets.remove(key)?;
        let siblings = self.by_target.get_mut(&target)?;
        let old = siblings.remove(key)?;
        if siblings.is_empty() {
            self.by_target.remove(&target);
        }
        Some((target, old))
    }
}
