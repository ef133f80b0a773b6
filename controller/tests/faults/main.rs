//! Two controllers and an agent, as real processes, against a real API server, while things break.
//!
//! Each test has an environment of its own and mostly sleeps, so `cargo xtask lab-test` runs all at once.

#![cfg(test)]

mod under_fault;
