//! Files that are joined from many pieces.

use std::collections::BTreeMap;

use harness::sinks::Log;
#[cfg(any(feature = "avro", feature = "parquet"))]
use leister::format::Schema;
use leister::format::{Format, WriteFormat};
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::spout::FileSpout;
use leister_lake::{ObjectSink, folder};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::attempt::Attempt;
use crate::memory::Client;
use crate::{files, objects};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Sale {
    id: i64,
    city: Option<String>,
}

#[test]
fn each_format_reads_back_from_one_file() {
    let sale = |id: i64| Sale { id, city: (id % 3 > 0).then(|| format!("a,\"{id}\"")) };
    for (write, read, extension) in [
        (WriteFormat::json_lines(), Format::json_lines(), ".jsonl"),
        (WriteFormat::csv(), Format::csv(), ".csv"),
        (WriteFormat::csv().gzip(), Format::csv(), ".csv.gz"),
        #[cfg(feature = "parquet")]
        (WriteFormat::parquet(Schema::of::<Sale>().unwrap()), Format::parquet(), ".parquet"),
        #[cfg(feature = "avro")]
        (WriteFormat::avro(Schema::of::<Sale>().unwrap()), Format::avro(), ".avro"),
    ] {
        let (out, mut log) = (TempDir::new().unwrap(), Log::new());
        let sink = || ObjectSink::new(folder(out.path()), write.clone());
        let mut job = Attempt::start(sink(), &mut log).unwrap();
        for batch in 0..5 {
            let rows = |worker: usize| (batch * 20 + worker as i64 * 10..).take(10).map(sale).collect();
            let parts = [0, 1].map(|worker| job.part(&log, worker, rows(worker)).unwrap());
            log.write(&mut job, parts.into()).unwrap();
        }
        Attempt::start(sink(), &mut log).unwrap();
        let names =
            Vec::from_iter(objects(&folder(out.path())).into_keys().filter(|name| !name.starts_with('.')));
        assert!(matches!(&names[..], [name] if name.ends_with(extension)), "{names:?}");

        let (topology, rows) = (Topology::new("read"), CollectSink::<Sale>::new());
        topology
            .new_stream("in", FileSpout::new(out.path().join(&names[0]), read))
            .sink("rows", rows.clone());
        topology.start(Config::new().workers(1)).unwrap().wait().unwrap();
        assert_eq!(rows.rows(), Vec::from_iter((0..100).map(sale)), "{extension}");
    }
}

#[test]
fn a_new_column_starts_a_new_csv_file() {
    let (client, mut log) = (Client::default(), Log::new());
    let mut job = Attempt::start(ObjectSink::csv(client.place()), &mut log).unwrap();
    for row in [&[("a", 1)][..], &[("a", 2)], &[("b", 3)], &[("a", 4)]] {
        job.write(&mut log, vec![BTreeMap::from_iter(row.iter().copied())]).unwrap();
    }
    job.stop(&mut log);
    assert_eq!(Vec::from_iter(files(&client.place()).into_values()), ["a\n1\n2\n", "a,b\n,3\n4,\n"]);
}

#[test]
#[cfg(feature = "parquet")]
fn a_row_that_does_not_fit_the_schema_is_refused_before_the_commit() {
    let (client, mut log) = (Client::default(), Log::new());
    let sink = ObjectSink::new(client.place(), WriteFormat::parquet(Schema::of::<Sale>().unwrap()));
    let job = Attempt::start(sink, &mut log).unwrap();
    harness::sinks::assert_fails(
        job.part(&log, 0, vec![("seven", "Oslo")]),
        leister::ErrorKind::Input,
        &["memory://out/", "id"],
    );
}
