//! Fixtures that tests and benchmarks share. A fixture that breaks panics.
//!
//! An [`agent`] reads a [`cgroup::FakeRoot`] and reports to a [`controller::FakeController`].
//! A controller works in a [`cluster::TestNamespace`]. Either can run as a [`process::Process`],
//! and [`faults::TestEnv`] joins both through proxies. A [`made_up::Workload`] has usage for a
//! real [`prometheus`], and a [`browser`] opens the dashboard. Measurements go into a [`Report`].

#![expect(clippy::unwrap_used, clippy::panic, clippy::missing_panics_doc, reason = "fixtures")]

pub mod agent;
pub mod browser;
pub mod cgroup;
pub mod cluster;
mod command;
pub mod controller;
pub mod events;
pub mod faults;
pub mod http;
pub mod made_up;
pub mod process;
pub mod prometheus;
pub mod proxy;
mod report;
pub mod status;
pub mod wait;

pub use self::{
    command::Run,
    report::{Report, Samples},
};
