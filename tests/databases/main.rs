//! The Redis and PostgreSQL connectors against real servers. `.ci/install-databases` installs those.
#![allow(clippy::unwrap_used)]

mod conformance;
mod jobs;
mod killed_sink;
mod outages;
mod postgres_connecting;
mod postgres_dead_letters;
mod postgres_locks;
mod postgres_refusals;
mod postgres_sink;
mod postgres_tables;
mod redis_guards;
mod redis_layout;
mod security;
mod support;
