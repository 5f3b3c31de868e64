//! What the tests share. Each test has indices of its own on the one server.

pub use harness::proxy::{Fault, Proxy};
pub use harness::sinks::{Log, assert_fails};
pub use leister::Change::{self, Insert, Retract};
pub use leister::ErrorKind;
pub use leister_opensearch::{OpenSearchChangeSink, OpenSearchSink};
pub use serde_json::{Value, json};
pub use test_opensearch::OpenSearch;

pub type Count = (&'static str, u64);

pub fn server() -> &'static OpenSearch {
    OpenSearch::shared()
}

pub fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

/// Its rows become the field `n`.
pub fn numbers(url: &str, index: &str) -> OpenSearchSink {
    OpenSearchSink::append(url, index).fields(["n"]).timeout(harness::PATIENCE)
}

pub fn counts(url: &str, index: &str) -> OpenSearchSink {
    OpenSearchSink::upsert(url, index, ["word"]).fields(["word", "n"]).timeout(harness::PATIENCE)
}

/// Recovering and publishing do not depend on the type of the rows.
pub trait Steps {
    fn recover(&mut self, log: &mut Log) -> anyhow::Result<()>;
    fn publish(&mut self, log: &Log) -> anyhow::Result<()>;

    /// With a new log.
    #[track_caller]
    fn started(mut self) -> (Self, Log)
    where
        Self: Sized,
    {
        let mut log = Log::new();
        self.recover(&mut log).unwrap();
        (self, log)
    }
}

impl Steps for OpenSearchSink {
    fn recover(&mut self, log: &mut Log) -> anyhow::Result<()> {
        log.recover::<()>(self)
    }

    fn publish(&mut self, log: &Log) -> anyhow::Result<()> {
        log.publish::<()>(self)
    }
}

impl Steps for OpenSearchChangeSink {
    fn recover(&mut self, log: &mut Log) -> anyhow::Result<()> {
        log.recover::<Change<()>>(self)
    }

    fn publish(&mut self, log: &Log) -> anyhow::Result<()> {
        log.publish::<Change<()>>(self)
    }
}

/// The field `n` of every document, in order.
pub fn numbers_in(server: &OpenSearch, index: &str) -> Vec<u64> {
    let mut numbers: Vec<_> =
        server.documents(index).iter().map(|(_, it)| it["n"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

/// Each document as `id=n`.
pub fn counts_in(index: &str) -> String {
    Vec::from_iter(server().documents(index).iter().map(|(id, it)| format!("{id}={}", it["n"]))).join(" ")
}

pub fn put(path: &str, body: Value) {
    server().call("PUT", path, body);
}

pub fn send(method: &str, path: &str) -> Value {
    server().call(method, path, Value::Null)
}
