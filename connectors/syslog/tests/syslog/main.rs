//! The socket spout, with real senders on loopback.
#![allow(clippy::unwrap_used)]

mod full;
mod kills;
mod network;
mod senders;
mod spool;
mod support;
