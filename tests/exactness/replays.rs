//! A batch is tried again within one run.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use leister::ErrorKind;
use leister::Guarantee::{Opaque, Transactional};
use leister::prelude::{Count, Start, Topology};

use crate::support::{Gate, PATHS, Path, Rig, Source, Step, Tuple, Verdict, eventually, wait};

#[test]
fn an_opaque_replay_takes_back_keys_that_it_does_not_touch() {
    // The first attempt at batch 2 holds key 0, which is known, and key 5, which is new. The second holds neither.
    let source = Source::new(Opaque, vec![vec![0, 0, 0, 5], vec![1; 6]])
        .cut_by(|ask| if (ask.attempt, ask.txid, ask.partition) == (2, 2, 0) { 0 } else { 2 });
    let rig = Rig::new(Path::General);
    rig.script(&[(Step::Commit(2), Verdict::ERROR)]);
    assert_eq!(rig.count(&source, Opaque).run().unwrap(), source.counts());
    assert!(source.seen().batches[&2].iter().all(|tuple| tuple.key == 1));
}

#[test]
fn a_function_that_picks_another_key_on_a_replay_counts_its_tuple_once() {
    let rig = Rig::new(Path::General);
    let calls = AtomicU32::new(0);
    rig.script(&[(Step::Commit(1), Verdict::ERROR)]);
    let job = rig.count_after(&Source::new(Opaque, vec![vec![0]]), Opaque, |tuples| {
        tuples.map(move |tuple| Tuple { key: calls.fetch_add(1, Ordering::Relaxed), ..tuple })
    });
    assert_eq!(job.run().unwrap(), [(1, 1)].into());
    assert_eq!(rig.stored_counts(), [(1, 1)].into());
}

#[test]
fn a_transactional_state_behind_a_per_worker_step_survives_a_replay_on_other_workers() {
    let rig = Rig::new(Path::General);
    let source = Source::new(Transactional, vec![vec![0; 4]]);
    // One worker's share is 4 tuples, and two workers' shares are 2 and 2, so the replay has other keys.
    let run = |workers| {
        let topology = Topology::new("test");
        let shares = topology.new_stream("source", source.clone()).shuffle().partition_aggregate(Count);
        let shares = shares.map(|share| Tuple { partition: 0, offset: 0, key: share as u32 });
        rig.count_stream(topology, shares, Transactional).with(|config| config.workers(workers))
    };
    rig.script(&[(Step::Commit(1), Verdict::DIE_BEFORE)]);
    run(1).run_to_its_death();
    let shares = run(2).run().unwrap();
    assert_eq!(shares.iter().map(|(&share, times)| u64::from(share) * times).sum::<u64>(), 4, "{shares:?}");
}

#[test]
fn a_failure_discards_every_later_batch() {
    for path in PATHS {
        // Batches 3 and 4 are open when batch 2 fails, and its replay is shorter.
        let source = Source::of_batches(Opaque, 8).cut_by(|ask| if ask.attempt == 1 { 4 } else { 3 });
        let rig = Rig::new(path);
        let watched = source.clone();
        let failed = AtomicBool::new(false);
        let job = rig.count_after(&source, Opaque, |tuples| {
            tuples.try_each(move |tuple, out| {
                if tuple.offset == 5 && !failed.swap(true, Ordering::Relaxed) {
                    eventually("batch 4 is open", || watched.seen().batches.contains_key(&4));
                    anyhow::bail!("once");
                }
                out.emit(tuple);
                Ok(())
            })
        });
        assert_eq!(job.run().unwrap(), source.counts());
        assert_eq!(source.seen().batches[&2].len(), 3);
    }
}

#[test]
fn a_late_failure_of_an_abandoned_attempt_does_not_disturb_the_live_one() {
    let rig = Rig::new(Path::General);
    let source = Source::of_batches(Opaque, 6);
    let gate = Gate::default();
    let held = gate.clone();
    let first = AtomicBool::new(true);
    let failed = Gate::default();
    let commit = rig.hold(Step::Commit(3));
    let failing = failed.clone();
    failed.open();
    let job = rig.count_after(&source, Opaque, |tuples| {
        tuples.try_each(move |tuple, out| {
            if first.swap(false, Ordering::Relaxed) {
                held.pass();
                failing.pass();
                return Err(leister::Error::new(ErrorKind::Input, "this would stop a live attempt").into());
            }
            out.emit(tuple);
            Ok(())
        })
    });
    let timeout = std::time::Duration::from_millis(500);
    let started = job.with(|config| config.batch_timeout(timeout).max_retries(100)).start().unwrap();
    commit.wait_until_reached();
    gate.open();
    failed.wait_until_reached();
    commit.open();
    assert_eq!(started.finish().unwrap(), source.counts());
}

#[test]
fn a_transactional_replay_repeats_its_range_and_the_next_batch_follows_on() {
    // Left to itself, the spout would cut the replay shorter.
    let source = Source::of_batches(Transactional, 5).cut_by(|ask| if ask.attempt == 1 { 4 } else { 1 });
    let rig = Rig::new(Path::General);
    rig.script(&[(Step::ApplyMore(2), Verdict::ERROR)]);
    assert_eq!(rig.count(&source, Transactional).run().unwrap(), source.counts());
    let offsets = |txid| source.seen().batches[&txid].iter().map(|tuple| tuple.offset).collect::<Vec<_>>();
    assert_eq!((offsets(2), offsets(3)), (vec![4, 5, 6, 7], vec![8]));
}

#[test]
fn a_value_that_the_store_refused_is_not_taken_from_the_cache() {
    for (path, step) in [(Path::General, Step::Apply(2)), (Path::Fast, Step::Commit(2))] {
        let rig = Rig::new(path);
        let source = Source::of_batches(Transactional, 2);
        rig.script(&[(step, Verdict::ERROR)]);
        rig.count(&source, Transactional).one_by_one().run().unwrap();
        assert_eq!(rig.stored_counts(), source.counts());
    }
}

#[test]
fn a_commit_whose_reply_is_lost_is_not_made_again() {
    for path in PATHS {
        let rig = Rig::new(path);
        let source = Source::of_batches(Opaque, 3);
        rig.script(&[(Step::Commit(2), Verdict::LoseReply(ErrorKind::Unavailable))]);
        assert_eq!(rig.count(&source, Opaque).one_by_one().run().unwrap(), source.counts());
        assert_eq!(rig.steps().iter().filter(|&&step| step == Step::Commit(2)).count(), 1);
    }
}

#[test]
fn a_replay_brings_back_a_key_that_the_failed_attempt_removed() {
    for kind in [Transactional, Opaque] {
        let rig = Rig::new(Path::General);
        let topology = Topology::new("test");
        rig.script(&[(Step::Commit(2), Verdict::ERROR)]);
        let tuples = topology.new_stream("source", Source::of_batches(Transactional, 2));
        let (toggles, _) = tuples.group_by(|tuple| tuple.key).persistent_each::<bool, ()>(
            "toggles",
            rig.spec(kind),
            |_, slot, _, _| {
                if slot.remove().is_none() {
                    slot.set(true);
                }
            },
        );
        let running = topology.start(rig.config()).unwrap();
        wait(running.client().drained()).unwrap();
        assert_eq!(wait(running.client().scan(&toggles)).unwrap().value, []);
    }
}
