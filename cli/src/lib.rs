//! The library behind `kubectl headroom`.
//!
//! `command` parses the flags and connects through `cluster`. `view` turns what it reads there into
//! serializable results, and `render` prints those. `manifest`, `diff`, `import` and `backtest` work
//! on the user's files, and `dashboard` serves the views as pages. Only `command` and `render` print; the rest return a `Problem`, or send a
//! `Warning` to the `Reporter` that they were given.

mod backtest;
mod cluster;
mod command;
mod dashboard;
mod diff;
mod import;
mod manifest;
mod problem;
mod render;
mod view;

pub use backtest::trace::{Hints, Sample, Trace};
pub use command::run;
