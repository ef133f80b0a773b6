//! The agent's end of the gRPC streams to the controller.
//!
//! The sampler fills the [`Outbox`]. [`keep_connected`] sends its contents to the
//! leader at the [`ControllerAddress`] and to the standbys that it names, and passes the leader's
//! directives back to the sampler.

mod address;
mod client;
mod connection;
mod outbox;
mod standbys;

pub use address::{AddressError, ControllerAddress};
pub use client::keep_connected;
pub use connection::FeedOptions;
pub(crate) use outbox::FeedStatus;
pub use outbox::Outbox;
