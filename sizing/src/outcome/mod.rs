//! What the engine returns.
//!
//! An [`Effect`] is something to do. It may carry a [`Notice`] about one container, or the
//! [`WorkloadStatus`] with each container's [`Advice`] and [`Reach`]. Both name a [`Hold`] for
//! whatever is wanted and not done.

mod effect;
mod hold;
mod notice;
mod preview;
mod reach;
mod release;
mod status;

pub use effect::{ContainerResize, Edit, Effect, PodWrite, WriteOutcome};
pub use hold::{Hold, Rejection, RejectionKind};
pub use notice::{Cause, Difference, Notice, Outcome};
pub use preview::{PodPreview, PodReason};
pub(crate) use reach::worth;
pub use reach::{Grade, OutOfReach, Reach, Requests};
pub use status::{Activity, Advice, HeldPods, HpaAdvice, PodCounts, Raises, WorkloadStatus};
