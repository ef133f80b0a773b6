//! The I/O around [`headroom_sizing`]: watches and feeds become its inputs, and its effects become
//! API calls. It decides nothing about sizes, HPAs or templates.
//!
//! ```text
//! API server -> watch ----------> index --+            +--> write: pods, Events, statuses
//!                                         +-> leader --+
//! agents ------------------------> feed --+            +--> feed: directives
//! ```
//!
//! Every replica keeps the index, a certificate and its listeners. Only the holder of the lease
//! has a `leader`, which it builds from the index. Every replica answers the `webhook`.

mod client;
mod election;
mod feed;
mod index;
mod leader;
mod options;
mod port;
mod replica;
mod sources;
mod telemetry;
#[cfg(test)]
mod tests;
mod tls;
mod watch;
mod webhook;
mod write;

pub use client::call::CallError;
use headroom_api::names;
pub use options::{LogFormat, Options};
pub use replica::{Replica, StartError, run_until_signal};
