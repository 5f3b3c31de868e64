//! SQL, through the crate's public API and its command.
#![allow(clippy::unwrap_used)]

mod command;
mod edits;
mod embedding;
mod job_folder;
mod limits;
mod logic;
mod manual;
mod mistakes;
mod nexmark;
mod random;
mod stored;
#[cfg(feature = "syslog")]
mod syslog;
mod tables;
