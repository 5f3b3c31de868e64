//! The Redis connector against a real server, which `connectors/redis/install` installs.
#![allow(clippy::unwrap_used)]

mod conformance;
mod failovers;
mod guards;
mod jobs;
mod layout;
mod outages;
mod security;
mod sentinels;
mod support;
mod watched;
