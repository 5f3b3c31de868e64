//! The Cassandra connector against a real server, which `connectors/cassandra/install` installs.
#![allow(clippy::unwrap_used)]

mod conformance;
mod connecting;
mod gate;
mod journals;
mod stored;
mod support;
mod tables;
