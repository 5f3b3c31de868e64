use std::path::Path;

use leister::prelude::*;
use leister::{ErrorKind, Running};

use crate::support::*;

const NUMBERS: u64 = 6000;

/// Holds the last number back until the gate opens.
fn start(config: Config, dir: &Path, gate: &Gate) -> (Running, MapState<u64, u64>) {
    let topology = Topology::new("backed-up");
    let gate = gate.clone();
    let numbers = topology.new_stream("numbers", FixedBatchSpout::new(100, 0..NUMBERS));
    let held = numbers.peek(move |&number| _ = (number == NUMBERS - 1).then(|| gate.pass()));
    let counts = count(held.map(|number| number % 701), "counts");
    (topology.start(config.data_dir(dir)).unwrap(), counts)
}

#[test]
fn a_backup_that_is_taken_during_ingest_resumes_exactly() {
    for general in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let gate = Gate::default();
        let config = config().general_path(general);
        let (running, _) = start(config.clone(), &dir.path().join("live"), &gate);
        eventually("a batch commits", || running.client().metrics().committed > 0);
        let copies = ["a", "b", "c"].map(|name| dir.path().join(name));
        copies.iter().for_each(|copy| running.client().backup(copy).wait().unwrap());
        gate.open();

        for copy in copies {
            let (restored, counts) = start(config.clone(), &copy, &gate);
            restored.client().drained().wait().unwrap();
            assert_eq!(table(&restored.client(), &counts), tally((0..NUMBERS).map(|number| number % 701)));
            assert!((1..NUMBERS).contains(&restored.client().metrics().spouts[0].records));
        }
    }
}

#[test]
fn a_stop_waits_for_a_backup_and_frees_both_folders() {
    let [live, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let job = Counter::start(config().data_dir(live.path()));
    job.push_all(0..5000);
    let backup = job.client.backup(copy.path());
    job.running.shutdown().unwrap();
    assert!(backup.is_ready());
    backup.wait().unwrap();
    for dir in [live, copy] {
        assert_eq!(Counter::start(config().data_dir(dir.path())).table(), tally(0..5000));
    }
}

#[test]
fn a_backup_that_cannot_be_made_is_refused_and_harms_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let in_memory = Counter::start(config());
    assert_refused(in_memory.client.backup(dir.path()).wait(), ErrorKind::Config, "its own tools");

    let job = Counter::start(config().data_dir(dir.path().join("live")));
    assert_refused(job.client.backup(dir.path()).wait(), ErrorKind::Config, "empty");
    job.push_all([1]);
    job.client.backup(dir.path().join("copy")).wait().unwrap();
}
