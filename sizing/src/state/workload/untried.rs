//! Sizes that only new pods can get, and that are therefore accepted without a trial.

use headroom_model::{Allotment, Amount, Bytes, Millicores, Size, SmallMap, Timestamp};

use super::Workload;
use crate::{
    outcome::Advice,
    record::{Change, ChangeId, Slot},
    settings::Mode,
};

impl Workload {
    /// Takes one step for each cooldown, for pods that are never shrunk while they run.
    pub(crate) fn step_between_runs(&mut self, advice: &SmallMap<Slot, Advice>, now: Timestamp) {
        let mut sizes = self.sizes_after(advice, |recommendation| recommendation.next);
        if !self.id.kind.is_batch() && !self.settings.allow_irreversible {
            // These pods will not get the cut, so it must not pass for tried once they could.
            for (slot, size) in sizes.iter_mut() {
                *size = size.at_least(advice[slot].original);
            }
        }
        let moves = |(slot, &size)| advice.get(slot).is_some_and(|advice| advice.current != size);
        let is_due = self.cooldown_end().is_none_or(|end| end <= now);
        if self.settings.mode == Mode::Auto && is_due && sizes.iter().any(moves) {
            self.record.accepted = Some(Change { id: ChangeId(now), sizes });
            self.record.cooldown_from = Some(now);
        }
    }

    /// Accepts the settled size of each init container, and each request that no pod has yet.
    pub(crate) fn accept_for_new_pods(&mut self, advice: &SmallMap<Slot, Advice>, now: Timestamp) {
        if !self.settings.mode.spreads() {
            return;
        }
        for (slot, advice) in advice.iter().filter(|(_, it)| it.recommendation.collecting.is_none())
        {
            let current = self.accepted_size(slot).unwrap_or(advice.current);
            let size = if advice.role.is_init() {
                self.record.above_floor(slot, advice.recommendation.settled, current)
            } else if self.settings.add_missing_requests && advice.role.lasts() {
                let cpu = with_request::<Millicores>(current, advice);
                Size { cpu, memory: with_request::<Bytes>(current, advice) }
            } else {
                continue;
            };
            if !size.is_near(current) {
                let new = || Change { id: ChangeId(now), sizes: SmallMap::default() };
                self.record.accepted.get_or_insert_with(new).sizes.insert(slot.clone(), size);
            }
        }
    }
}

fn with_request<A: Amount>(current: Size, advice: &Advice) -> Allotment<A> {
    let is_on_trial = advice.replicas > 0 && A::of(&advice.in_force).request.is_some();
    let is_missing = A::of(&advice.original) == Allotment::default() && !is_on_trial;
    let request = A::of(&advice.recommendation.target).request.filter(|_| is_missing);
    request.map_or(A::of(&current), Allotment::request_only)
}
