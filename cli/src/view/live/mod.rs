//! What is happening to containers now, for `top` and `events`.
//!
//! A [`Session`] watches pods and Headroom's Events, and runs an `AgentWatcher` for each node
//! concerned. Each sends `Update`s, which the session applies to its [`LiveState`]. That gives
//! [`EventRow`]s as they come, and [`ContainerRow`]s on request. Nothing is shown of a pod that the
//! user cannot list.

mod event;
mod node;
mod pod;
mod row;
mod session;
mod state;

pub(crate) use event::EventRow;
pub(crate) use pod::PodSummary;
pub(crate) use row::{ContainerRow, Gauge, SortOrder};
pub(crate) use session::{AgentOptions, Detail, Session};
pub(crate) use state::{LiveState, Update, Watched};
