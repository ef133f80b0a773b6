//! Calls to the API server, and the time by which they are made.

pub(crate) mod call;
pub(crate) mod clock;
pub(crate) mod version;
