//! The spout for objects, on a storage in memory that fails on demand.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod changes;
mod conformance;
mod cost;
mod driver;
mod event_time;
mod formats;
mod memory;
mod parts;
mod random;
mod selection;
