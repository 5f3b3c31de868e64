//! Live views, against recomputation from scratch.
#![allow(clippy::unwrap_used)]

mod changes;
mod cluster;
mod durable;
mod durable_recomputation;
mod misuse;
mod ranking;
mod rebuilding;
mod recomputation;
mod support;
