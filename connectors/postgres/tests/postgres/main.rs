//! The PostgreSQL connector against a real server, which `connectors/postgres/install` installs.
#![allow(clippy::unwrap_used)]

mod cdc;
mod change_sink;
mod conformance;
mod connecting;
mod dead_letters;
mod import;
mod jobs;
mod killed_sink;
mod locks;
mod outages;
mod refusals;
mod security;
mod sink;
mod support;
mod tables;
