//! The MongoDB connector against a real server, which `connectors/mongodb/install` installs.
#![allow(clippy::unwrap_used)]

mod conformance;
mod connecting;
mod documents;
mod journals;
mod stored;
mod support;
