//! SQL, through the crate's public API and its command.
#![allow(clippy::unwrap_used)]

mod command;
mod limits;
mod logic;
mod mistakes;
mod random;
mod tables;
