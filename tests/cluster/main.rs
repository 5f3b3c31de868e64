//! Clusters whose processes are several `start` calls in one program, on loopback.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "abomonation")]
mod abomonation;
mod endings;
mod inputs;
mod network;
mod refusals;
mod replays;
mod rescaling;
mod states;
mod support;
mod verbs;
