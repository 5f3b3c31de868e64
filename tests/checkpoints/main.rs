//! Checkpoints, with the real threads and the real command. The simulation has the races.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod clusters;
mod damage;
mod moving;
mod one_process;
#[cfg(feature = "s3")]
mod s3;
mod support;
