//! Clusters on loopback. But for `processes`, their members are several `start` calls in one program.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "abomonation")]
mod abomonation;
mod endings;
mod inputs;
mod network;
#[cfg(all(feature = "cli", feature = "redis"))]
mod processes;
mod refusals;
mod replays;
mod rescaling;
mod states;
mod support;
mod verbs;
