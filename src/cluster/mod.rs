//! Connects the processes of a cluster. Timely then exchanges tuples and tracks progress over those connections.
//!
//! Each attempt has a fresh [`Mesh`]: one authenticated connection between each two processes. Whoever meets a
//! failure closes all of its connections, so that everyone drops the attempt and meets again.

mod endpoint;
mod handshake;
mod link;
mod mesh;
mod message;
#[cfg(feature = "abomonation")]
mod raw;
mod timely_stream;

pub(crate) use endpoint::Endpoint;
pub(crate) use mesh::Mesh;
pub(crate) use message::{Begin, Message, Part};
