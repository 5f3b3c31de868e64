//! The built-in stores, driven through their traits.

#![allow(clippy::unwrap_used)]

mod broken_stores;
#[cfg(feature = "embedded")]
mod durable;
mod memory;
