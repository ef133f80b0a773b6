//! Every sizing decision, as a state machine with no I/O.

mod effect;
pub mod facts;
mod hold;
mod input;
pub mod notice;
pub mod profile;
pub mod recommend;
pub mod record;
pub mod schedule;
pub mod settings;
pub mod status;

pub use effect::{ContainerResize, Effect, PodWrite};
pub use hold::Hold;
pub use input::{Input, Rejection, RejectionKind, WriteOutcome};
