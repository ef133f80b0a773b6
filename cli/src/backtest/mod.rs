//! Replays a container's past usage through the engine.
//!
//! `trace` reads a file into a `Trace`, [`replay`] turns that into rows of usage and size, and
//! [`summary`] or [`csv`] writes those out.

mod plot;
mod replay;
mod report;
pub(crate) mod trace;

pub(crate) use replay::replay;
pub(crate) use report::{csv, summary};
