//! Merges the state that another replica stored with what this one knows.

use headroom_model::Timestamp;

use super::Workload;
use crate::record::Stored;

impl Workload {
    /// Takes on the leader's record, and adds its history to this standby's own.
    pub(crate) fn follow_leader(&mut self, stored: Stored, now: Timestamp) {
        self.profiles.merge(stored.checkpoints);
        self.recordings.merge(stored.recordings);
        self.record = stored.record;
        self.follow_template(now);
        // Otherwise every checkpoint would be overdue at a takeover.
        self.schedule_checkpoint(now);
    }

    /// Adopts the stored state. Only the guard has acted meanwhile, so the rollout is the last
    /// leader's, while reverts, floors and raises are merged from both.
    pub(crate) fn inherit(&mut self, stored: Stored, now: Timestamp) {
        self.profiles.merge(stored.checkpoints);
        self.recordings.merge(stored.recordings);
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
        let latest = record.history.entries().next_back().map(|entry| entry.at);
        for entry in own.history.entries().filter(|entry| Some(entry.at) > latest) {
            self.log(entry);
        }
        self.follow_template(now);
    }
}
