//! The agent's end of the gRPC stream to the controller.
//!
//! The sampler fills the [`Outbox`]. [`keep_connected`] sends its contents to the
//! [`ControllerAddress`], and passes the controller's directives back to the sampler.

mod address;
mod client;
mod outbox;

pub use address::{AddressError, ControllerAddress};
pub use client::{FeedOptions, keep_connected};
pub(crate) use outbox::FeedStatus;
pub use outbox::Outbox;
