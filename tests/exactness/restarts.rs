//! One run dies or stops, and another takes up its stores.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use leister::Guarantee::{Opaque, Transactional};
use leister::sink::CollectSink;

use crate::support::{Gate, PATHS, Path, Rig, Source, Step, Verdict, wait};

#[test]
fn every_partition_keeps_its_position_through_two_deaths_in_a_row() {
    for path in PATHS {
        // After the first restart only one partition moves, so the others' positions must simply stay.
        let source = Source::new(Opaque, (0..16).map(|partition| vec![partition; 12]).collect())
            .cut_by(|ask| if ask.attempt == 2 && ask.partition > 0 { 0 } else { 2 });
        let rig = Rig::new(path);
        rig.script(&[(Step::Commit(3), Verdict::DIE_BEFORE), (Step::Commit(3), Verdict::DIE_AFTER)]);
        (0..2).for_each(|_| rig.count(&source, Opaque).one_by_one().run_to_its_death());
        assert_eq!(rig.count(&source, Opaque).run().unwrap(), source.counts());
    }
}

#[test]
fn a_batch_that_a_state_and_a_sink_had_before_the_log_did_is_not_doubled() {
    for kind in [Transactional, Opaque] {
        let rig = Rig::new(Path::General);
        let source = Source::of_batches(Transactional, 3);
        let sink = CollectSink::new();
        let job = || {
            rig.count_after(&source, kind, |tuples| {
                tuples.clone().sink("rows", sink.clone());
                tuples
            })
        };
        rig.script(&[(Step::Commit(2), Verdict::DIE_BEFORE)]);
        job().run_to_its_death();
        assert_eq!((rig.stored_counts()[&0], sink.rows().len()), (2, 4));
        assert_eq!(job().run().unwrap(), source.counts());
        assert_eq!(sink.rows(), source.tuples());
    }
}

#[test]
fn a_first_batch_that_is_half_written_counts_as_not_done() {
    for kind in [Transactional, Opaque] {
        let rig = Rig::new(Path::General);
        let source = Source::of_batches(Transactional, 2);
        rig.script(&[(Step::ApplyMore(1), Verdict::DIE_BEFORE)]);
        rig.count(&source, kind).run_to_its_death();
        assert_eq!(rig.stored_counts().len(), 2);
        assert_eq!(rig.count(&source, kind).run().unwrap(), source.counts());
    }
}

#[test]
fn a_death_during_the_undo_is_mended_by_the_next_recovery() {
    let rig = Rig::new(Path::General);
    let source = Source::of_batches(Opaque, 3);
    rig.script(&[(Step::Commit(2), Verdict::DIE_BEFORE), (Step::Restore, Verdict::DIE_AFTER)]);
    (0..2).for_each(|_| rig.count(&source, Opaque).run_to_its_death());
    assert_eq!(rig.stored_counts().values().sum::<u64>(), 6, "half of batch 2 is still there");
    assert_eq!(rig.count(&source, Opaque).run().unwrap(), source.counts());
}

#[test]
fn a_run_that_dies_just_after_a_commit_resumes_where_that_batch_ended() {
    for path in PATHS {
        let rig = Rig::new(path);
        let source = Source::of_batches(Opaque, 4);
        rig.script(&[(Step::Commit(2), Verdict::DIE_AFTER)]);
        rig.count(&source, Opaque).one_by_one().run_to_its_death();
        assert_eq!(source.seen().acknowledged, 1);
        assert_eq!(rig.count(&source, Opaque).run().unwrap(), source.counts());
        assert_eq!(source.seen().batches[&3][0].offset, 8);
    }
}

#[test]
fn a_restart_outranks_every_attempt_before_it() {
    let rig = Rig::new(Path::General);
    let source = Source::of_batches(Opaque, 1);
    rig.script(
        &[Verdict::ERROR, Verdict::ERROR, Verdict::DIE_BEFORE].map(|verdict| (Step::Commit(1), verdict)),
    );
    rig.count(&source, Opaque).one_by_one().run_to_its_death();
    assert_eq!(rig.count(&source, Opaque).one_by_one().run().unwrap(), source.counts());
    let attempts = rig.history().into_iter().filter(|applied| applied.step == Step::Apply(1));
    assert_eq!(attempts.map(|applied| applied.epoch).collect::<Vec<_>>(), [1, 2, 3, 4]);
}

#[test]
fn each_key_finds_its_count_whatever_the_number_of_workers() {
    for (path, kind) in PATHS.into_iter().flat_map(|path| [(path, Transactional), (path, Opaque)]) {
        let source =
            Source::new(Transactional, vec![(0..250).map(|offset| offset % 50).collect()]).cut_by(|_| 50);
        let rig = Rig::new(path);
        for (batch, workers) in (1..).zip([2, 2, 3, 1, 5]) {
            let counts = rig.count(&source.until(batch), kind).with(|config| config.workers(workers)).run();
            assert_eq!(counts.unwrap(), (0..50).map(|key| (key, batch)).collect());
        }
    }
}

#[test]
fn a_query_during_recovery_waits_and_then_finds_its_key() {
    let rig = Rig::new(Path::General);
    let source = Source::of_batches(Opaque, 2);
    let gate = Gate::default();
    let failed = AtomicBool::new(false);
    let in_store = gate.clone();
    rig.judge(move |step| {
        match step {
            Step::Commit(2) if !failed.swap(true, Relaxed) => return Verdict::ERROR,
            Step::Restore if failed.load(Relaxed) => in_store.pass(),
            _ => {}
        }
        Verdict::Pass
    });
    let started = rig.count(&source, Opaque).start().unwrap();
    let _guard = gate.guard();
    gate.wait_until_reached();
    let answer = started.running.client().get(&started.counts, 0);
    assert!(!answer.is_ready());
    gate.open();
    let answer = wait(answer).unwrap();
    assert_eq!((answer.txid, answer.value), (1, Some(1)));
}

#[test]
fn a_state_that_outgrows_its_cache_stays_exact_through_deaths() {
    for (path, kind) in [(Path::Fast, Opaque), (Path::General, Opaque), (Path::General, Transactional)] {
        let keys = (0..6000).map(|offset| offset * 7 % 2500).collect();
        let rig = Rig::new(path);
        let source = Source::new(Transactional, vec![keys]).cut_by(|_| 300);
        let job = || rig.count(&source, kind).with(|config| config.cache_bytes(1 << 16).max_pending(2));
        let died = AtomicBool::new(false);
        rig.judge(move |step| match step {
            Step::Commit(12..) if !died.swap(true, Relaxed) => Verdict::DIE_BEFORE,
            _ => Verdict::Pass,
        });
        job().run_to_its_death();
        assert_eq!(job().run().unwrap(), source.counts());
    }
}
