//! Every sizing decision, as a state machine with no I/O.

pub mod profile;
pub mod recommend;
pub mod schedule;
pub mod settings;
