//! The two HTTP ports. [`health::Health`] is open to the cluster and names no pod, and
//! [`debug::DebugState`] is for loopback. The daemon's sink passes the sampler's output to both.

pub(crate) mod debug;
pub(crate) mod health;
