//! Stories that put Headroom to work on a real cluster. The lab tests and the demo both tell them.

pub mod process;
pub mod wait;
