//! Clusters on loopback. But for `processes` and `namespaces`, their members are several `start` calls in one program.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "abomonation")]
mod abomonation;
mod anywhere;
#[cfg(all(feature = "checkpoints", feature = "files"))]
mod elastic;
mod endings;
mod inputs;
// Not with the default features: these wait for many time-outs, and need leave to make namespaces.
#[cfg(all(feature = "cli", feature = "s3", target_os = "linux"))]
mod namespaces;
mod network;
#[cfg(all(feature = "cli", feature = "redis"))]
mod processes;
mod refusals;
mod replays;
mod rescaling;
mod states;
mod support;
mod verbs;
