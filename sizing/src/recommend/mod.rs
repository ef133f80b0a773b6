//! Turns a profile into a size, and says how.

mod tuning;

pub use tuning::{Controlled, History, Prices, ResourceTuning, Tuning};
