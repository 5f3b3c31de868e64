//! Leister as a library inside another program.
#![allow(clippy::unwrap_used)]

mod asynchronous;
mod backup;
mod changing;
mod control;
mod large_state;
mod lifecycle;
#[cfg(target_os = "linux")]
mod process;
mod pushing;
mod reading;
mod rows;
mod settings;
mod subscriptions;
mod support;
