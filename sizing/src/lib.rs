//! Every sizing decision, as a state machine with no I/O. Callers use [`engine::Engine`].
//!
//! The modules are layers, listed from the bottom up. Each imports only from the groups before its
//! own, and the modules of one group never import each other. `tests/layers.rs` reads this order.

pub mod profile;

pub mod recommend;

pub mod settings;

pub mod record;

pub mod facts;

pub mod outcome;
pub mod packing;

mod state;

mod plan;

mod autoscale;
mod boost;
mod guard;
mod rollout;
mod template;

mod resize;

pub mod engine;
