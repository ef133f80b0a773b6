//! Two controllers and an agent, as real processes, against a real API server, while things break.
//!
//! Each test has a rig of its own and mostly sleeps, so `cargo xtask lab-test` runs all at once.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a rig that breaks fails its test")]

mod rig;
mod under_fault;
