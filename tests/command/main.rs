//! The `leister` command, the examples and the read-only reader, as their users see them.
//!
//! `cargo test` builds the examples. Before `cargo test --test command`, run `cargo build --examples`.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod control;
mod examples;
mod inspect;
mod online_learning;
mod reader;
mod restore;
mod service;
mod serving;
#[cfg(feature = "views")]
mod shop;
#[cfg(unix)]
mod signals;
#[cfg(all(feature = "postgres", feature = "redis"))]
mod stores;
mod wordcount;
