//! The file and stdin spouts, driven through the `Spout` trait.
#![cfg(feature = "files")]
#![allow(clippy::unwrap_used)]

mod conformance;
mod driver;
