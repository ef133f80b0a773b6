//! Stops a resize at a chosen step.

use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::soon;

/// What is about to happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// The undo record is on its way to the API server.
    Record,
    /// The record is stored, and the resize is on its way.
    Resize,
    /// The resize is stored, and the controller has not been told.
    Answer,
    /// The kubelet is about to apply it.
    Kubelet,
}

struct Trap {
    step: Step,
    reached: oneshot::Sender<()>,
    released: oneshot::Receiver<()>,
}

#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<Mutex<Option<Trap>>>);

/// Dropping it lets the step happen, however late, and even if its sender has died.
pub(crate) struct Held {
    reached: oneshot::Receiver<()>,
    _release: oneshot::Sender<()>,
}

impl Gate {
    /// Holds the next such step, and no later one.
    pub(crate) fn hold(&self, step: Step) -> Held {
        let ((reach, reached), (release, released)) = (oneshot::channel(), oneshot::channel());
        *self.0.lock().unwrap() = Some(Trap { step, reached: reach, released });
        Held { reached, _release: release }
    }

    pub(super) async fn pass(&self, step: Step) {
        let trap = self.0.lock().unwrap().take_if(|trap| trap.step == step);
        if let Some(Trap { reached, released, .. }) = trap {
            reached.send(()).ok();
            released.await.ok();
        }
    }
}

impl Held {
    pub(crate) async fn reached(&mut self) {
        soon("the step that is held", &mut self.reached).await.unwrap();
    }
}
