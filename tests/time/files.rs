//! Event time over real files, threads and the embedded store.

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::time::Windows;

use crate::support::{ms, span, timed};

#[test]
fn files_over_the_same_hours_are_never_late_and_closed_windows_leave_nothing_stored() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "b", "c"] {
        let lines: String = (0..300).map(|time| format!("{time}\n")).collect();
        std::fs::write(folder.path().join(name), lines).unwrap();
    }
    for (workers, batch) in [(1, 10_000), (4, 70)] {
        let topology = Topology::new("files");
        let sink = CollectSink::new();
        let data = tempfile::tempdir().unwrap();
        let times =
            topology.new_stream("times", FileSpout::lines(folder.path())).map(|line| line.parse().unwrap());
        let by_parity = timed(times, 0).group_by(|time| time % 2);
        let counts = by_parity.window("counts", Opaque::embedded(), Windows::tumbling(ms(100)), Count);
        counts.closed.map(|closed| (span(closed.window).0, closed.value)).sink("closed", sink.clone());
        let running = topology
            .start(Config::new().data_dir(data.path()).workers(workers).batch_records(batch))
            .unwrap();
        running.client().drained().wait().unwrap();
        let metrics = running.client().metrics();
        running.shutdown().unwrap();

        let mut rows = sink.rows();
        rows.sort();
        assert_eq!(rows, [0, 0, 100, 100, 200, 200].map(|start| (start, 150)));
        assert_eq!((metrics.late, metrics.states[0].keys), (0, 0));
    }
}
