//! Asks the engine what size a new pod should start with. Every replica answers, leader or not.

use std::time::Duration;

use headroom_sizing::{engine::Admission, facts::PodFacts};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use crate::index::Index;

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);
const BACKLOG: usize = 256;

pub(crate) struct NewPod {
    draft: Box<PodFacts>,
    answer: oneshot::Sender<Answer>,
}

enum Answer {
    Decided(Option<Admission>),
    /// A new ReplicaSet's or Job's first pod can arrive before the watch shows its owner.
    OwnerUnknown,
}

/// Sends new pods to the task that owns the engine.
pub(crate) struct AdmissionQueue(mpsc::Sender<NewPod>);

pub(crate) type NewPods = mpsc::Receiver<NewPod>;

pub(crate) fn admission_queue() -> (AdmissionQueue, NewPods) {
    let (admissions, new_pods) = mpsc::channel(BACKLOG);
    (AdmissionQueue(admissions), new_pods)
}

impl AdmissionQueue {
    /// Asks what the pod should start with. `None` leaves it as it is.
    pub(super) async fn ask(&self, draft: PodFacts) -> Option<Admission> {
        loop {
            let (answer, answered) = oneshot::channel();
            self.0.send(NewPod { draft: Box::new(draft.clone()), answer }).await.ok()?;
            match answered.await.ok()? {
                Answer::OwnerUnknown => sleep(ASK_AGAIN_AFTER).await,
                Answer::Decided(admission) => return admission,
            }
        }
    }
}

impl NewPod {
    pub(crate) fn answer(self, index: &Index, admit: impl FnOnce(PodFacts) -> Option<Admission>) {
        let answer = if index.awaits_owner_of(&self.draft) {
            Answer::OwnerUnknown
        } else {
            Answer::Decided(admit(*index.owners.resolve(self.draft)))
        };
        // Whoever asked may have given up.
        self.answer.send(answer).ok();
    }
}
