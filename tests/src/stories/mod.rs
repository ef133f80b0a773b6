//! Each story waits for outcomes and checks them in the cgroup's files. Delays are told, never judged.

pub mod accounting;
pub mod autoscaler;
pub mod brake;
pub mod calibration;
pub mod claims;
pub mod cpu;
pub mod deploy;
pub mod full_node;
pub mod infeasible;
pub mod isolation;
pub mod kinds;
pub mod memory;
pub mod namespace;
pub mod packages;
pub mod programs;
pub mod recording;
pub mod restart;
pub mod rollout;
pub mod two_nodes;
pub mod upgrade;

pub type Story = fn(&crate::env::TestEnv) -> anyhow::Result<()>;
