//! Live views, against recomputation from scratch.
#![allow(clippy::unwrap_used)]

mod cluster;
mod misuse;
mod ranking;
mod rebuilding;
mod recomputation;
mod support;
