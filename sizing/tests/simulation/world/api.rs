//! The API server: versions, preconditions, and the ways in which a write can fail.

use headroom_sizing::{
    Input, PodWrite, Rejection, RejectionKind, WriteOutcome,
    facts::{PodFacts, StoredRecord, Version},
};

use super::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The kubelet wrote the pod's status first.
    Conflict,
    LostRequest,
    /// The record is stored, and the resize is never sent.
    LostResize,
    /// Both happen, but the answer never comes.
    LostAnswer,
    Forbidden,
}

impl World {
    pub(crate) fn change_pod(&mut self, index: usize, change: impl FnOnce(&mut PodFacts)) {
        self.store_pod(index, change);
        self.send(Input::Pod(Box::new(self.pods[index].facts.clone())));
    }

    fn store_pod(&mut self, index: usize, change: impl FnOnce(&mut PodFacts)) {
        self.version += 1;
        let facts = &mut self.pods[index].facts;
        change(facts);
        facts.version = Version(self.version);
    }

    /// Serves the writes that were asked for before now. Those that they lead to wait their turn.
    pub(crate) fn serve_writes(&mut self) {
        for write in std::mem::take(&mut self.pending) {
            let index = self.index_of(&write.pod.uid);
            let outcome = self.serve(index, &write);
            self.send(Input::Written(write.pod.uid, outcome));
            if !self.pods[index].deleted {
                self.send(Input::Pod(Box::new(self.pods[index].facts.clone())));
            }
        }
    }

    fn serve(&mut self, index: usize, write: &PodWrite) -> WriteOutcome {
        let fault = self.faults.pop_front();
        let unavailable = || WriteOutcome::Unavailable("timed out".into());
        match fault {
            _ if self.pods[index].deleted => return WriteOutcome::Gone,
            Some(Fault::LostRequest) => return unavailable(),
            Some(Fault::Conflict) => self.store_pod(index, |_| {}),
            _ => {}
        }
        if self.pods[index].facts.version != write.version {
            return WriteOutcome::Conflict(Box::new(self.pods[index].facts.clone()));
        }
        self.change_pod(index, |pod| {
            pod.record = StoredRecord::Found(Box::new(write.record.clone()))
        });
        match fault {
            Some(Fault::LostResize) => return unavailable(),
            Some(Fault::Forbidden) if !write.resize.is_empty() => {
                let message = "denied by an admission policy".into();
                return WriteOutcome::Rejected(Rejection {
                    kind: RejectionKind::Forbidden,
                    message,
                });
            }
            _ => {}
        }
        self.store_pod(index, |pod| {
            for resize in &write.resize {
                let container = pod
                    .containers
                    .iter_mut()
                    .find(|container| container.name == resize.name)
                    .unwrap();
                container.spec = resize.to;
                pod.resize = None;
            }
        });
        self.pods[index].accepted.extend(write.resize.iter().map(|resize| resize.to));
        match fault {
            Some(Fault::LostAnswer) => unavailable(),
            _ => WriteOutcome::Done(Box::new(self.pods[index].facts.clone())),
        }
    }
}
