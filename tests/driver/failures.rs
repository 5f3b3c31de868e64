use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout};

#[test]
fn every_fault_strikes_and_leaves_counts_and_output_exact() {
    for (fault, tries, builds) in [
        (Fault::ErrorBeforeCommit, 2, 1),
        (Fault::ErrorAfterCommit, 1, 1),
        (Fault::CrashBeforeCommit, 2, 2),
        (Fault::CrashAfterCommit, 1, 2),
    ] {
        for (general, spec) in
            [(false, Opaque::embedded()), (true, Opaque::embedded()), (true, Transactional::embedded())]
        {
            let input = TestSpout::new();
            let output = CollectSink::new();
            let seen = Arc::new(AtomicUsize::new(0));
            let mut built = 0;
            let (mut driver, counts) =
                Driver::start_with(Driver::config().general_path(general), |topology| {
                    built += 1;
                    let seen = seen.clone();
                    let letters = topology.new_stream("letters", input.clone()).peek(move |_| {
                        seen.fetch_add(1, Relaxed);
                    });
                    let counts = letters.group_by(|letter: &char| *letter).persistent_aggregate(
                        "counts",
                        spec.clone(),
                        Count,
                    );
                    counts.new_values_stream().sink("out", output.clone());
                    counts
                })
                .unwrap();
            driver.feed(&input, ['a']).unwrap();
            driver.inject(fault);
            assert_eq!(driver.feed(&input, ['a']).unwrap(), 2);
            assert_eq!(driver.get(&counts, 'a').unwrap(), Some(2), "{fault:?}");
            assert_eq!(output.rows(), [('a', 1), ('a', 2)], "{fault:?}");
            drop(driver);
            assert_eq!((seen.load(Relaxed) - 1, built), (tries, builds), "{fault:?}");
        }
    }
}

#[test]
fn a_replay_shows_that_a_non_transactional_state_counts_twice() {
    let input = TestSpout::new();
    let (mut driver, total) = Driver::start_with(Driver::config().general_path(true), |topology| {
        let letters = topology.accept_inexact().new_stream("letters", input.clone());
        letters.persistent_aggregate("total", NonTransactional::embedded(), Count)
    })
    .unwrap();
    driver.inject(Fault::CrashBeforeCommit);
    driver.feed(&input, ['a']).unwrap();
    assert_eq!(driver.get(&total, ()).unwrap(), Some(2));
}

#[test]
fn a_failing_function_is_reported_after_its_retries_and_can_be_mended() {
    let input = TestSpout::new();
    let broken = Arc::new(AtomicBool::new(true));
    let (mut driver, total) = Driver::start_with(Driver::config().max_retries(2), |topology| {
        let broken = broken.clone();
        let checked = topology.new_stream("letters", input.clone()).try_each(move |letter: char, out| {
            anyhow::ensure!(!broken.load(Relaxed), "no {letter} today");
            out.emit(letter);
            Ok(())
        });
        checked.persistent_aggregate("total", Opaque::embedded(), Count)
    })
    .unwrap();
    let error = driver.feed(&input, ['a']).unwrap_err().to_string();
    assert!(error.contains("gave up after 2 retries") && error.contains("no a today"), "{error}");
    assert_eq!(driver.get(&total, ()).unwrap(), None);
    broken.store(false, Relaxed);
    driver.run().unwrap();
    assert_eq!(driver.get(&total, ()).unwrap(), Some(1));
}
