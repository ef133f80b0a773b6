//! What size should this pod start with? Every replica answers, whether or not it leads.

use std::time::Duration;

use headroom_model::Timestamp;
use headroom_sizing::{
    engine::{Admission, Engine},
    facts::PodFacts,
};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use crate::index::Index;

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);
const BACKLOG: usize = 256;

pub(crate) struct Question {
    draft: Box<PodFacts>,
    answer: oneshot::Sender<Answer>,
}

enum Answer {
    Decided(Option<Admission>),
    /// A new ReplicaSet's or Job's first pod can arrive before the watch shows its owner.
    OwnerUnknown,
}

/// Where questions go to the task that owns the index.
pub(crate) struct AdmissionQueue(mpsc::Sender<Question>);

pub(crate) type Questions = mpsc::Receiver<Question>;

pub(crate) fn admission_queue() -> (AdmissionQueue, Questions) {
    let (admissions, questions) = mpsc::channel(BACKLOG);
    (AdmissionQueue(admissions), questions)
}

impl AdmissionQueue {
    /// `None` leaves the pod as it is.
    pub(super) async fn ask(&self, draft: PodFacts) -> Option<Admission> {
        loop {
            let (answer, answered) = oneshot::channel();
            self.0.send(Question { draft: Box::new(draft.clone()), answer }).await.ok()?;
            match answered.await.ok()? {
                Answer::OwnerUnknown => sleep(ASK_AGAIN_AFTER).await,
                Answer::Decided(admission) => return admission,
            }
        }
    }
}

impl Question {
    pub(crate) fn answer(self, index: &Index, admit: impl FnOnce(PodFacts) -> Option<Admission>) {
        let answer = if index.awaits_owner_of(&self.draft) {
            Answer::OwnerUnknown
        } else {
            Answer::Decided(admit(*index.owners.resolve(self.draft)))
        };
        // Whoever asked may have given up.
        self.answer.send(answer).ok();
    }

    /// As a leader would that had just taken over. A standby has no state machine, so it makes one
    /// for this workload alone, and carries out none of its effects.
    pub(crate) fn answer_from_store(self, index: &Index, now: Timestamp) {
        self.answer(index, |draft| {
            let mut cluster = Engine::default();
            for input in index.replay_for(&draft)? {
                cluster.step(input, now);
            }
            cluster.admit(draft, now)
        });
    }
}
