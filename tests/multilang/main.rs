//! Functions in child processes. These need `python3`; `.ci/test multilang` runs those that need an adapter.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod adapters;
mod failures;
mod lifetime;
mod protocol;
mod support;
