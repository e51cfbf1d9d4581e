//! The gRPC contract, its conversions to and from `herd_jobs`, and a client that speaks in those types.

mod calls;
mod client;
mod convert;
mod feed;

mod storage;

pub use calls::{Claim, Incoming, PollSender, Writer};
pub use client::{CHUNK_BYTES, Client, ClientError, Rpc};
pub use convert::{Convert, Message, WireError};
pub use feed::{Feed, Games};

/// Generated from `herd.proto`.
#[allow(clippy::all)]
pub mod wire {
    tonic::include_proto!("herd.v1");
}

/// Processes that differ in this refuse each other.
pub const PROTOCOL: &str = "5";
pub const PROTOCOL_HEADER: &str = "herd-protocol";
pub const VERSION_HEADER: &str = "herd-version";
/// `herd.proto` itself, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
/// How long an object that nothing names is spared, in case the call that names it is on its way.
pub const COLLECTION_GRACE: std::time::Duration = std::time::Duration::from_secs(600);
/// The largest message, above tonic's default so that a registry of many checkpoints fits.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
