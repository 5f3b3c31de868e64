//! Connects the processes of a cluster. Timely then exchanges tuples and tracks progress over those connections.
//!
//! Each attempt has a fresh [`Mesh`]: one encrypted connection between each two processes. Whoever meets a
//! failure closes all of its connections, so that everyone drops the attempt and meets again.

mod channel;
mod elastic;
mod fixed;
mod handshake;
mod lease;
mod link;
mod mesh;
mod message;
mod port;
#[cfg(feature = "abomonation")]
mod raw;
mod roster;
mod timely_stream;

pub(crate) use elastic::{ElasticCluster, Place};
pub(crate) use fixed::FixedCluster;
pub(crate) use mesh::Mesh;
pub(crate) use message::{Begin, Message, Part, QueryId};
