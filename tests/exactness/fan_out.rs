//! Records that each make many tuples.

use leister::prelude::*;
use leister::sink::CollectSink;

const TUPLES_PER_RECORD: u64 = 100;
const TUPLE_BYTES: u64 = 8 * 32 * 32;

#[test]
fn a_batch_whose_tuples_would_not_fit_is_cut_smaller_even_after_quiet_records() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("records");
    std::fs::write(&file, "quiet\n".repeat(300) + &"loud\n".repeat(200)).unwrap();
    let topology = Topology::new("fan");
    let lines = topology.new_stream("lines", FileSpout::lines(&file));
    let tuples = lines.flat_map(|line| 0..if &*line == "loud" { TUPLES_PER_RECORD } else { 0 });
    let sizes = CollectSink::new();
    tuples.clone().aggregate(Count).sink("sizes", sizes.clone());
    let large = tuples.map(|tuple| [[tuple; 32]; 32]).group_by(|_| 0);
    let counts =
        large.persistent_aggregate("counts", Opaque::memory(), fold(0, |count: &mut u64, _| *count += 1));

    let running = topology.start(Config::new().workers(1).max_retries(0)).unwrap();
    running.client().drained().wait().unwrap();
    assert_eq!(running.client().get(&counts, 0).wait().unwrap().value, Some(200 * TUPLES_PER_RECORD));
    running.shutdown().unwrap();
    let largest = sizes.rows().into_iter().max().unwrap();
    assert!(largest * TUPLE_BYTES < 80 << 20, "{largest} tuples in one batch");
}
