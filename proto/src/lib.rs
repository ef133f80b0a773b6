//! The feed between agent and controller, as `headroom/v1/feed.proto` defines it.
//!
//! Both sides speak [`FromAgent`] and [`FromController`]. The agent calls [`open`], and the
//! controller implements [`Feed`] and serves it with [`server`].

mod codec;
mod convert;
mod listen;
mod message;
mod packed_ids;
mod stream;

pub use convert::{Invalid, Wire};
pub use listen::listen;
pub use message::{Dropped, FromAgent, FromController, Hello, KernelFeature, Refusal, Session};
pub use stream::{Addressee, Feed, FeedServer, Incoming, open, server};

/// The generated types, for tests that need to send what the Rust types cannot say.
#[allow(clippy::all, clippy::pedantic)]
pub mod v1 {
    tonic::include_proto!("headroom.v1");
}

/// The encoded descriptors of `feed.proto`, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The service's full name, for gRPC health checks.
pub const SERVICE_NAME: &str = v1::feed_server::SERVICE_NAME;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// The most pods, containers or episodes that one message may list.
pub const MAX_ENTRIES: usize = 5_000;
