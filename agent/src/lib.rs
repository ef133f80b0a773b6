//! Headroom's node agent.
//!
//! One thread, the [`Sampler`], finds cgroups, reads them and passes what its detectors make of
//! them to a [`Sink`]. The [`Daemon`] sends that to the controller, and `watch` prints it.

mod brake;
mod cgroup;
mod cli;
mod daemon;
mod detect;
mod feed;
mod finding;
mod probe;
mod processes;
mod sampler;
mod serve;
mod view;
mod watch;

pub use brake::{BrakeError, BrakeState, BrakeWriter};
pub use cgroup::{Role, Root, RootError, Scope, parse};
pub use cli::Cli;
pub use daemon::{Daemon, Options};
pub use detect::TICK;
pub use feed::{AddressError, ControllerAddress, FeedOptions, Outbox, keep_connected};
pub use finding::{Finding, Sink, Subject};
pub use probe::Reclaimer;
pub use processes::Processes;
pub use sampler::{Access, Command, ContainerSnapshot, Sampler};
