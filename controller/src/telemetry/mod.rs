//! What a replica says about itself: its metrics and its health.

pub(crate) mod health;
pub(crate) mod metrics;
