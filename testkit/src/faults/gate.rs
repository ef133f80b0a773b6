//! Stops a resize at a chosen step.

use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use crate::wait::{PATIENCE, within};

/// What is about to happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// An undo record is on its way: before a planned change, or after a raise that was permitted.
    Record,
    /// The record is stored, and the resize is on its way.
    Resize,
    /// The resize is stored, and the controller has not been told.
    Answer,
    /// The kubelet is about to apply it.
    Kubelet,
}

struct Breakpoint {
    step: Step,
    reached: oneshot::Sender<()>,
    released: oneshot::Receiver<()>,
}

#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<Option<Breakpoint>>>);

/// A step that is held. Dropping it lets the step happen, even if its sender has died since.
pub struct Held {
    reached: oneshot::Receiver<()>,
    _release: oneshot::Sender<()>,
}

impl Gate {
    /// Holds the next such step, and no later one.
    pub fn hold(&self, step: Step) -> Held {
        let ((reach, reached), (release, released)) = (oneshot::channel(), oneshot::channel());
        *self.0.lock().unwrap() = Some(Breakpoint { step, reached: reach, released });
        Held { reached, _release: release }
    }

    pub(super) async fn pass(&self, step: Step) {
        let breakpoint = self.0.lock().unwrap().take_if(|breakpoint| breakpoint.step == step);
        if let Some(Breakpoint { reached, released, .. }) = breakpoint {
            reached.send(()).ok();
            released.await.ok();
        }
    }
}

impl Held {
    pub async fn reached(&mut self) {
        within(PATIENCE, "the step that is held", &mut self.reached).await.unwrap();
    }
}
