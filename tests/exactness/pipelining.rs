//! Several batches are in flight at once, and no more than that.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use leister::Guarantee::Opaque;
use leister::Txid;
use leister::prelude::{Count, Topology};

use crate::support::{Gate, PATHS, Path, Rig, Source, Step, Verdict, eventually, wait};

fn commits(rig: &Rig) -> Vec<Txid> {
    rig.steps()
        .into_iter()
        .filter_map(|step| if let Step::Commit(txid) = step { Some(txid) } else { None })
        .collect()
}

#[test]
fn later_batches_are_processed_while_a_commit_is_held_up_and_commit_after_it() {
    for path in PATHS {
        let rig = Rig::new(path);
        let source = Source::of_batches(Opaque, 4);
        let updates = Arc::new(AtomicUsize::new(0));
        let gate = Gate::default();
        let job = rig.count(&source, Opaque);
        let counted = updates.clone();
        let in_store = gate.clone();
        rig.judge(move |step| {
            if matches!(step, Step::Commit(_)) {
                in_store.pass();
            }
            Verdict::Pass
        });
        let _ = job.counts.new_values_stream().peek(move |_| {
            counted.fetch_add(1, Ordering::Relaxed);
        });
        let started = job.with(|config| config.max_pending(4)).start().unwrap();
        let _guard = gate.guard();
        eventually("all four batches have been through the state", || updates.load(Ordering::Relaxed) == 16);
        assert_eq!((commits(&rig), started.read().unwrap()), (vec![], (0, [].into())));
        assert!(rig.stored_counts().values().all(|&count| count == 1), "only batch 1 may be in the store");

        gate.open();
        assert_eq!(started.finish().unwrap(), source.counts());
        assert_eq!(rig.stored_counts(), source.counts());
        assert!(path == Path::Fast || commits(&rig) == [1, 2, 3, 4]);
    }
}

#[test]
fn a_worker_goes_on_to_later_batches_while_another_is_held_up_in_the_first() {
    for path in PATHS {
        let rig = Rig::new(path);
        let source = Source::of_batches(Opaque, 4);
        let gate = Gate::default();
        let held = gate.clone();
        let furthest = Arc::new(AtomicUsize::new(0));
        let noted = furthest.clone();
        let job = rig.count_after(&source, Opaque, |tuples| {
            tuples.peek(move |tuple| match tuple.offset {
                0 => held.pass(),
                offset => _ = noted.fetch_max(offset / 4 + 1, Ordering::Relaxed),
            })
        });
        let started = job.with(|config| config.max_pending(4)).start().unwrap();
        let _guard = gate.guard();
        eventually("the other worker is in batch 4", || furthest.load(Ordering::Relaxed) == 4);
        assert_eq!((commits(&rig), rig.stored_counts()), (vec![], [].into()));

        gate.open();
        assert_eq!(started.finish().unwrap(), source.counts());
        assert!(path == Path::Fast || commits(&rig) == [1, 2, 3, 4]);
    }
}

#[test]
fn a_burst_into_a_slow_operator_waits_in_the_spout() {
    for path in PATHS {
        let rig = Rig::new(path);
        let gate = Gate::default();
        let source = Source::of_batches(Opaque, 500).cut_by(|_| usize::MAX);
        let held = gate.clone();
        let job = rig.count_after(&source, Opaque, |tuples| tuples.peek(move |_| held.pass()));
        let job = job.with(|config| config.batch_records(20).max_pending(3));
        let started = job.start().unwrap();
        let _guard = gate.guard();
        eventually("three batches are open", || source.seen().batches.len() >= 3);
        gate.open();
        assert_eq!(started.finish().unwrap(), source.counts());
        assert_eq!(source.seen().most_in_flight, 3 * 20);
    }
}

#[test]
fn a_stream_that_is_split_merged_twice_and_repartitioned_commits_at_both_of_its_states() {
    for (path, workers) in PATHS.into_iter().flat_map(|path| [(path, 1), (path, 3)]) {
        let rig = Rig::new(path);
        let source = Source::of_batches(Opaque, 10);
        let topology = Topology::new("test");
        let tuples = topology.new_stream("source", source.clone());
        let twice = tuples.clone().shuffle().merge(tuples.clone());
        let total = twice.clone().persistent_aggregate("total", rig.spec(Opaque), Count);
        let thrice = twice.partition_by(|tuple| tuple.offset).merge(tuples.global()).shuffle();
        let started = rig
            .count_stream(topology, thrice, Opaque)
            .with(|config| config.workers(workers))
            .start()
            .unwrap();
        assert_eq!(wait(started.running.client().drained()).unwrap(), 10);
        assert_eq!(wait(started.running.client().get(&total, ())).unwrap().value, Some(80));
        assert_eq!(started.finish().unwrap(), (0..4).map(|key| (key, 30)).collect());
    }
}
