//! When a workload's HPAs and template are edited.

use std::time::Duration;

use foldhash::HashMap;
use headroom_model::Timestamp;

use super::{Reconciler, Timer};
use crate::{
    autoscale,
    facts::{TunableHpa, WorkloadId},
    outcome::Effect,
    template,
};

/// The wait for related objects to arrive. It is also the first wait for an edit to show.
const GATHER_FOR: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// The workloads whose edits the facts do not show yet, each with its next retry and back-off.
pub(super) type UnshownEdits = HashMap<WorkloadId, (Timestamp, Duration)>;

impl Reconciler<'_> {
    pub(super) fn set_tunable_hpas(&mut self, id: WorkloadId, hpas: Vec<TunableHpa>) {
        self.timers.set(Timer::Edits(id.clone()), self.now + GATHER_FOR);
        if hpas.is_empty() {
            self.cluster.tunable_hpas.remove(&id);
        } else {
            self.cluster.tunable_hpas.insert(id, hpas);
        }
    }

    /// Schedules a check for edits. Most workloads have asked for none, and get no timer.
    pub(super) fn edit_soon(&mut self, id: &WorkloadId) {
        let persists = self.cluster.workloads.get(id).is_some_and(|workload| {
            workload.settings.template_persistence || workload.facts.persisted.is_some()
        });
        if persists || self.cluster.tunable_hpas.contains_key(id) {
            self.timers.set(Timer::Edits(id.clone()), self.now + GATHER_FOR);
        }
    }

    pub(super) fn edit(&mut self, id: WorkloadId) {
        let now = self.now;
        if self.cluster.is_standby {
            return;
        }
        // Until the lists are in, an edit could replace a newer one of the last leader's.
        if !self.cluster.synced || self.cluster.facts.catching_up {
            return self.timers.set(Timer::Edits(id), now + GATHER_FOR);
        }
        let mut edits = autoscale::edits(self.cluster, &id, now);
        let workload = self.cluster.workloads.get(&id);
        edits.extend(workload.and_then(|workload| template::edit(self.cluster, workload, now)));
        let wait = match self.unshown_edits.get(&id) {
            _ if edits.is_empty() => {
                let withdrawn = self.unshown_edits.remove(&id);
                return self.effects.extend(withdrawn.map(|_| Effect::Edit(id, edits)));
            }
            Some(&(due, _)) if now < due => return self.timers.set(Timer::Edits(id), due),
            Some(&(_, wait)) => LONGEST_WAIT.min(wait * 2),
            None => GATHER_FOR,
        };
        self.unshown_edits.insert(id.clone(), (now + wait, wait));
        self.timers.set(Timer::Edits(id.clone()), now + wait);
        self.effects.push(Effect::Edit(id, edits));
    }
}
