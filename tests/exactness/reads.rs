//! What a query, and a batch, see of a state.

use std::sync::Arc;
use std::time::Duration;

use leister::ErrorKind;
use leister::Guarantee::{Opaque, Transactional};
use leister::prelude::{MapGet, Start, Stream, Topology};
use parking_lot::Mutex;

use crate::support::{Counts, Gate, PATHS, Path, Rig, Source, Step, Verdict, assert_error, eventually, wait};

fn each(count: u64) -> Counts {
    (0..4).map(|key| (key, count)).collect()
}

#[test]
fn a_query_sees_nothing_of_a_batch_that_is_processed_or_half_written() {
    for (path, step) in
        [(Path::Fast, Step::Commit(3)), (Path::General, Step::ApplyMore(3)), (Path::General, Step::Commit(3))]
    {
        let rig = Rig::new(path);
        let source = Source::of_batches(Opaque, 5);
        // With a restart in between, the query may have to go to the store.
        rig.count(&source.until(2), Opaque).run().unwrap();
        let gate = rig.hold(step);
        let started = rig.count(&source, Opaque).one_by_one().start().unwrap();
        let _guard = gate.guard();
        gate.wait_until_reached();
        assert_eq!(started.read().unwrap(), (2, each(2)), "{step:?}");
    }
}

#[test]
fn a_query_waits_for_the_replay_of_a_state_that_cannot_undo() {
    let rig = Rig::new(Path::General);
    let source = Source::of_batches(Transactional, 2);
    rig.script(&[(Step::ApplyMore(2), Verdict::DIE_BEFORE)]);
    rig.count(&source, Transactional).run_to_its_death();

    let gate = rig.hold(Step::Apply(2));
    let started = rig.count(&source, Transactional).start().unwrap();
    let _guard = gate.guard();
    gate.wait_until_reached();
    let answer = started.running.client().get_many(&started.counts, 0..4);
    gate.open();
    let answer = wait(answer).unwrap();
    assert_eq!((answer.txid, answer.value), (2, vec![Some(2); 4]));
}

#[test]
fn a_query_keeps_its_txid_while_later_batches_commit() {
    let rig = Rig::new(Path::General);
    let source = Source::of_batches(Opaque, 8);
    let in_query = Gate::default();
    let job = rig.count(&source, Opaque);
    let commit = rig.hold(Step::Commit(3));
    let held = in_query.clone();
    let slow = job
        .topology
        .new_function("slow", |key| key.peek(move |_: &u32| held.pass()).state_query(&job.counts, MapGet));
    let started = job.start().unwrap();
    let _guards = [commit.guard(), in_query.guard()];
    commit.wait_until_reached();
    let ahead = || {
        started
            .running
            .client()
            .metrics()
            .recent_batches
            .iter()
            .any(|batch| batch.txid == 6 && batch.processed.is_some())
    };
    eventually("batch 6 is processed", ahead);
    let answer = started.running.client().call(&slow, 0);
    in_query.wait_until_reached();
    commit.open();
    eventually("batch 6 commits", || source.seen().acknowledged >= 6);
    in_query.open();
    let answer = wait(answer).unwrap();
    assert_eq!((answer.txid, answer.value), (2, vec![(0, Some(2))]));
}

#[test]
fn every_attempt_at_a_batch_reads_the_state_as_of_the_batch_before() {
    for (path, kind) in PATHS.into_iter().flat_map(|path| [(path, Transactional), (path, Opaque)]) {
        let rig = Rig::new(path);
        let topology = Topology::new("test");
        let reads = Arc::new(Mutex::new(Vec::new()));
        let tuples = topology.new_stream("source", Source::of_batches(Transactional, 4));
        let job = rig.count_stream(topology, tuples.clone(), kind);
        let noted = reads.clone();
        let _ = tuples
            .state_query_by(&job.counts, |tuple| tuple.key)
            .peek(move |(tuple, count)| noted.lock().push((tuple.offset as u64 / 4, count.unwrap_or(0))));
        rig.script(&[(Step::Commit(3), Verdict::ERROR)]);
        job.one_by_one().run().unwrap();

        let reads = reads.lock();
        assert_eq!(reads.len(), 20, "batch 3 runs twice");
        assert!(reads.iter().all(|(batches_before, count)| batches_before == count), "{reads:?}");
    }
}

#[test]
fn a_query_that_fails_on_one_worker_leaves_no_rows_for_the_next() {
    let rig = Rig::new(Path::Fast);
    let topology = Topology::new("test");
    let reached = Gate::default();
    reached.open();
    let numbers = topology.new_function("numbers", |fail: Stream<bool>| {
        // Worker 0 gets many parcels, and is slow over each, so the failure of worker 1 arrives between two.
        let numbers =
            fail.flat_map(|fail| (0..if fail { 20_000 } else { 3 }).map(move |number| (number, fail)));
        numbers.partition(|&(number, _), _| usize::from(number == 1)).try_each(move |(number, fail), out| {
            if fail && number == 1 {
                reached.wait_until_reached();
                anyhow::bail!("a bad number");
            }
            if fail && number % 1000 == 0 {
                reached.pass();
                std::thread::sleep(Duration::from_millis(20));
            }
            out.emit(number);
            Ok(())
        })
    });
    let running = topology.start(rig.config()).unwrap();
    assert_error(
        &wait(running.client().call(&numbers, true)).unwrap_err(),
        ErrorKind::Failed,
        &["a bad number"],
    );
    let mut rows: Vec<u32> = wait(running.client().call(&numbers, false)).unwrap().value;
    rows.sort_unstable();
    assert!(rows == [0, 1, 2], "{} rows", rows.len());
}
