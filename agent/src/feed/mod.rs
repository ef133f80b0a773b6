//! The agent's end of the feed.

mod address;
mod client;
mod outbox;

pub use address::{AddressError, ControllerAddress};
pub use client::{FeedOptions, keep_connected};
pub(crate) use outbox::FeedStatus;
pub use outbox::Outbox;
