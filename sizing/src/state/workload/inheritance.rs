//! Merges the state that the last leader stored with what this leader did before reading it.

use headroom_model::Timestamp;

use super::{Profiles, Workload};
use crate::record::Stored;

impl Workload {
    /// Adopts the stored state. Only the guard has acted meanwhile, so the rollout is the last
    /// leader's, while reverts, floors and raises are merged from both.
    pub(crate) fn inherit(&mut self, stored: Stored, now: Timestamp) {
        self.profiles = Profiles::restore(stored.checkpoints);
        self.published = None;
        let own = std::mem::replace(&mut self.record, stored.record);
        if let Some(change) = own.reverted.filter(|&change| Some(change) > self.record.reverted) {
            self.fail(change, now);
        }
        let record = &mut self.record;
        record.storm_until = record.storm_until.max(own.storm_until);
        for (all, own) in [(&mut record.floors, own.floors), (&mut record.raises, own.raises)] {
            for (slot, own) in own {
                let floor = all.entry(slot).or_insert(own);
                (floor.size, floor.until) =
                    (floor.size.union(own.size), floor.until.max(own.until));
            }
        }
        let latest = record.history.back().map(|entry| entry.at);
        for entry in own.history.iter().filter(|entry| Some(entry.at) > latest).cloned() {
            self.log(entry);
        }
        self.follow_template(now);
    }
}
