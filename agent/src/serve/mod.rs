//! The two HTTP ports. Health is open to the cluster and names no pod; debug is for loopback.

pub(crate) mod debug;
pub(crate) mod health;
