//! A job that writes to OpenSearch, against plain `_bulk` requests in the same run.
//!
//! The plain requests are prepared beforehand, name their ids, and have the sink's size and number in flight.
//! Leister's time is that of the whole job, from start to stop, with its log on disk.
//!
//! `connectors/opensearch/install` must have run.
#![allow(clippy::unwrap_used)]

use std::time::Instant;

use harness::measure::median;
use leister::prelude::*;
use leister_opensearch::OpenSearchSink;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use test_opensearch::OpenSearch;

const ROWS: usize = if cfg!(debug_assertions) { 2_000 } else { 400_000 };
const RUNS: usize = if cfg!(debug_assertions) { 1 } else { 3 };
const WARM_UPS: usize = if cfg!(debug_assertions) { 0 } else { 2 };
const BATCH: usize = 10_000;
const TARGET: f64 = 0.7;

/// As in the sink.
const BULK_BYTES: usize = 2 << 20;
const IN_FLIGHT: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: usize,
    customer: String,
    item: String,
    cents: usize,
}

fn main() {
    let server = OpenSearch::with("-Xms1g -Xmx1g", "");
    let order = |id| Order {
        id,
        customer: format!("customer{}", id * 7919 % 5000),
        item: format!("a box of size {} in colour {}", id % 40, id % 23),
        cents: id * 31 % 10_000,
    };
    let orders: Vec<_> = (0..ROWS).map(order).collect();
    let append = || OpenSearchSink::append(server.url(), "orders");
    let upsert = || OpenSearchSink::upsert(server.url(), "orders", ["id"]);
    let cases: [(_, _, &dyn Fn() -> OpenSearchSink); 2] =
        [("Append", "create", &append), ("Upsert", "index", &upsert)];

    println!(
        "Thousands of rows a second; the median of {RUNS} alternating runs. The target ratio is {TARGET}.\n"
    );
    println!("| Sink | Plain `_bulk` | Leister | Ratio |\n|---|---|---|---|");
    for ((name, action, sink), warm_ups) in cases.into_iter().zip([WARM_UPS, WARM_UPS / 2]) {
        let bodies = bodies(&orders, action);
        let pair = |_| (timed(&server, || plain(&server, &bodies)), timed(&server, job(&orders, sink())));
        let runs: Vec<_> = (0..warm_ups + RUNS).map(pair).collect();
        let (plain, leister) = runs[warm_ups..].iter().copied().unzip();
        let [plain, leister] = [plain, leister].map(|seconds| ROWS as f64 / median(seconds) / 1000.0);
        println!("| {name} | {plain:.1} | {leister:.1} | {:.2} |", leister / plain);
    }
}

/// The seconds that it takes to fill a new index.
fn timed(server: &OpenSearch, fill: impl FnOnce()) -> f64 {
    let [long, keyword, text] = ["long", "keyword", "text"].map(|it| json!({ "type": it }));
    let properties = json!({ "id": long, "customer": keyword, "item": text, "cents": long });
    server.call("PUT", "orders", json!({ "mappings": { "properties": properties } }));
    let start = Instant::now();
    fill();
    let seconds = start.elapsed().as_secs_f64();
    server.call("POST", "orders/_refresh", Value::Null);
    assert_eq!(server.call("GET", "orders/_count", Value::Null)["count"], ROWS);
    server.call("DELETE", "orders", Value::Null);
    server.try_call("DELETE", "leister_sinks/_doc/orders:orders:out", "");
    seconds
}

fn bodies(orders: &[Order], action: &str) -> Vec<String> {
    let item =
        |order: &Order| format!("{}\n{}\n", json!({ action: { "_id": order.id.to_string() } }), json!(order));
    let items: Vec<_> = orders.iter().map(item).collect();
    leister_core::remote::chunks(&items, BATCH, BULK_BYTES, String::len).map(<[_]>::concat).collect()
}

fn plain(server: &OpenSearch, bodies: &[String]) {
    let queue = Mutex::new(bodies.iter());
    let next = || queue.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..IN_FLIGHT {
            scope.spawn(|| {
                while let Some(body) = next() {
                    let answer = server.try_call("POST", "orders/_bulk?filter_path=errors", body);
                    assert_eq!(answer.1, r#"{"errors":false}"#);
                }
            });
        }
    });
}

fn job(orders: &[Order], sink: OpenSearchSink) -> impl FnOnce() {
    let topology = Topology::new("orders");
    topology.new_stream("orders", FixedBatchSpout::new(BATCH, orders.to_vec())).sink("out", sink);
    let folder = tempfile::tempdir().unwrap();
    move || {
        topology.start(Config::new().data_dir(folder.path())).unwrap().wait().unwrap();
    }
}
