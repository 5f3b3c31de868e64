//! Leister's sink for OpenSearch and Elasticsearch. Use it through `leister`, with the feature `opensearch`.

mod backoff;
mod bulk;
mod cluster;
mod dead_letters;
mod document;
mod index;
mod ledger;
mod outbox;
mod sink;
mod writer;

pub use sink::{OpenSearchChangeSink, OpenSearchSink};
