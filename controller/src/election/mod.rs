//! Which replica leads, and how agents find it.

pub(crate) mod advertise;
pub(crate) mod lease;
