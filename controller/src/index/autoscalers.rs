//! The autoscalers that target each workload.

use std::collections::BTreeMap;

use foldhash::HashMap;
use headroom_api::native::{Autoscaler, ObjectKey, Tunable};
use headroom_sizing::{engine::Input, facts::WorkloadId};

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
                Some((key, tunable.as_deref()?))
            }
            _ => None,
        })
    }

    fn tunable_facts(&self, id: &WorkloadId) -> Input {
        let hpas = self.tunable(id).map(|(_, tunable)| tunable.facts.clone());
        Input::TunableHpas(id.clone(), hpas.collect())
    }

    /// Returns the targets, old and new, for which this changes something. If the HPA is or was
    /// tunable, it also returns what the engine must hear about each.
    pub(super) fn set(
        &mut self,
        key: AutoscalerKey,
        new: Option<(WorkloadId, Autoscaler)>,
    ) -> (Vec<WorkloadId>, Vec<Input>) {
        let old = self.remove(&key);
        let is_tunable = old.iter().chain(&new).any(|(_, autoscaler)| {
            matches!(autoscaler, Autoscaler::Horizontal { tunable: Some(_), .. })
        });
        let both = old.iter().chain(&new).filter(|_| old != new);
        let mut affected: Vec<_> = both.map(|(target, _)| target.clone()).collect();
        affected.dedup();
        if let Some((target, autoscaler)) = new {
            self.targets.insert(key.clone(), target.clone());
            self.by_target.entry(target).or_default().insert(key, autoscaler);
        }
        let tunable = affected.iter().filter(|_| is_tunable).map(|id| self.tunable_facts(id));
        let tunable = tunable.collect();
        (affected, tunable)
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
