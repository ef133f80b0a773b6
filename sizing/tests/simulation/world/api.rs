//! The API server: versions, preconditions, and the ways in which a write can fail.

use std::time::Duration;

use headroom_model::Timestamp;
use headroom_sizing::{
    engine::Input,
    facts::{PodFacts, StoredRecord, Version},
    outcome::{PodWrite, Rejection, RejectionKind, WriteOutcome},
};

use super::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The kubelet wrote the pod's status first.
    Conflict,
    /// A 409 for a pod that has not changed.
    BaselessConflict,
    LostRequest,
    /// The record is stored, and the resize is never sent.
    LostResize,
    /// Both happen, but the answer never comes.
    LostAnswer,
    Forbidden,
    /// It times out, and the record is stored this many seconds later all the same.
    LateRecord(u64),
    LateResize(u64),
}

pub(super) struct LateWrite {
    write: PodWrite,
    half: Half,
    due: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Half {
    Record,
    Resize,
}

impl World {
    pub(crate) fn change_pod(&mut self, index: usize, change: impl FnOnce(&mut PodFacts)) {
        self.store_pod(index, change);
        self.publish_rules();
        self.send_pod(index);
    }

    pub(super) fn send_pod(&mut self, index: usize) {
        self.send(Input::Pod(Box::new(self.pods[index].facts.clone())));
    }

    fn store_pod(&mut self, index: usize, change: impl FnOnce(&mut PodFacts)) {
        self.version += 1;
        let facts = &mut self.pods[index].facts;
        change(facts);
        facts.version = Version(self.version);
    }

    /// Every write fails as with a 429 or a 503, and statuses wait.
    pub(crate) fn begin_outage(&mut self) {
        self.outage.get_or_insert_default();
    }

    pub(crate) fn end_outage(&mut self) {
        self.outage.take().into_iter().flatten().for_each(|status| self.store(status));
    }

    /// No status that is published meanwhile is stored, as if the leader died with each in hand.
    pub(crate) fn lose_statuses(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        self.loses_statuses = true;
        meanwhile(self);
        self.loses_statuses = false;
    }

    pub(crate) fn fail_writes_in_flight(&mut self, fault: Fault) {
        for _ in 0..self.pending.len() {
            self.faults.push_front(fault);
        }
        let usual = std::mem::replace(&mut self.faults_hit_upkeep, true);
        self.serve_writes();
        self.faults_hit_upkeep = usual;
    }

    /// Serves the writes that were asked for before now. Those that they lead to wait their turn.
    pub(crate) fn serve_writes(&mut self) {
        if self.writes_per_second.is_some() {
            self.pending.make_contiguous().sort_by_key(|write| !write.urgent);
        }
        for _ in 0..self.pending.len().min(self.writes_per_second.unwrap_or(usize::MAX)) {
            let write = self.pending.pop_front().unwrap();
            let index = self.index_of(&write.pod.uid);
            let outcome = self.serve(index, &write);
            if matches!(outcome, WriteOutcome::Unavailable(_) | WriteOutcome::Rejected(_)) {
                self.pods[index].write_failed = self.now;
            }
            match outcome {
                WriteOutcome::Unavailable(_) => self.pods[index].in_doubt = write.resize,
                WriteOutcome::Done(_) => self.pods[index].in_doubt.clear(),
                _ => {}
            }
            self.send(Input::Written(write.pod.uid, outcome));
            if !self.pods[index].deleted {
                self.send_pod(index);
            }
        }
    }

    fn serve(&mut self, index: usize, write: &PodWrite) -> WriteOutcome {
        let unavailable = || WriteOutcome::Unavailable("timed out".into());
        if self.outage.is_some() {
            return unavailable();
        }
        let is_spared = !self.faults_hit_upkeep && self.pods[index].is_upkeep(write);
        let fault = if is_spared { None } else { self.faults.pop_front() };
        match fault {
            _ if self.pods[index].deleted => return WriteOutcome::Gone,
            Some(Fault::LostRequest) => return unavailable(),
            Some(Fault::LateRecord(seconds)) => {
                self.delay(PodWrite { resize: Vec::new(), ..write.clone() }, Half::Record, seconds);
                return unavailable();
            }
            Some(Fault::Conflict) => self.store_pod(index, |_| {}),
            _ => {}
        }
        if self.pods[index].facts.version != write.version || fault == Some(Fault::BaselessConflict)
        {
            return WriteOutcome::Conflict(Box::new(self.pods[index].facts.clone()));
        }
        let recorded = self.store_record(index, write);
        match fault {
            Some(Fault::LostResize) => return unavailable(),
            Some(Fault::LateResize(seconds)) => {
                self.delay(recorded, Half::Resize, seconds);
                return unavailable();
            }
            Some(Fault::Forbidden) if !write.resize.is_empty() => {
                let (kind, message) =
                    (RejectionKind::Forbidden, "denied by an admission policy".into());
                return WriteOutcome::Rejected(Rejection { kind, message });
            }
            _ => {}
        }
        self.store_resize(index, write);
        match fault {
            Some(Fault::LostAnswer) => unavailable(),
            _ => WriteOutcome::Done(Box::new(self.pods[index].facts.clone())),
        }
    }

    /// Gives the write with the precondition for its second half.
    fn store_record(&mut self, index: usize, write: &PodWrite) -> PodWrite {
        self.landings += 1;
        if let Some(record) = write.record.clone() {
            self.pods[index].recorded_at.get_or_insert(self.now);
            self.change_pod(index, |pod| pod.record = StoredRecord::Found(record.into()));
        }
        PodWrite { version: self.pods[index].facts.version, ..write.clone() }
    }

    fn store_resize(&mut self, index: usize, write: &PodWrite) {
        self.pods[index].check_undo_is_stored(write);
        let notes_managers = !self.forgets_managers;
        self.store_pod(index, |pod| {
            for resize in &write.resize {
                let mut containers = pod.containers.iter_mut();
                let facts = containers.find(|facts| facts.name == resize.name).unwrap();
                if let Some(own) = facts.own_values.as_mut().filter(|_| notes_managers) {
                    *own = own.after_resize(facts.spec, resize.to);
                }
                facts.spec = resize.to;
                pod.resize = None;
            }
        });
        self.pods[index].accepted.extend(write.resize.iter().map(|resize| resize.to));
    }

    pub(super) fn delay(&mut self, write: PodWrite, half: Half, seconds: u64) {
        self.late.push(LateWrite { write, half, due: self.now + Duration::from_secs(seconds) });
    }

    /// Applies the delayed writes that nobody waits for any more, if their precondition holds.
    pub(super) fn land_late_writes(&mut self) {
        let due: Vec<_> = self.late.extract_if(.., |late| late.due <= self.now).collect();
        for LateWrite { write, half, .. } in due {
            let index = self.index_of(&write.pod.uid);
            if self.pods[index].deleted || self.pods[index].facts.version != write.version {
                continue;
            }
            self.late_landings += 1;
            if half == Half::Record {
                let recorded = self.store_record(index, &write);
                if !write.resize.is_empty() {
                    self.delay(recorded, Half::Resize, 0);
                }
            } else {
                self.store_resize(index, &write);
                self.publish_rules();
                self.send_pod(index);
            }
        }
    }
}
