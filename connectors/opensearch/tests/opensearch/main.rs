//! The OpenSearch connector against a real server, which `connectors/opensearch/install` installs.
#![allow(clippy::unwrap_used)]

mod connecting;
mod front;
mod indices;
mod jobs;
mod recovery;
mod refusals;
mod stored;
mod support;
mod writing;
