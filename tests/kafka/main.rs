//! The Kafka spout and sink, against a real broker. `.ci/install-kafka` installs it.
#![allow(clippy::unwrap_used)]

mod broker;
mod cluster;
#[cfg(feature = "cli")]
mod command;
mod connecting;
mod feeder;
mod in_a_topology;
mod losses;
mod outage;
mod reading;
mod replay;
mod sink;
mod starting;
#[path = "../sinks/support.rs"]
mod support;
