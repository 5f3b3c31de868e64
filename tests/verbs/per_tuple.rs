use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use leister::ErrorKind;
use parking_lot::Mutex;

use crate::support::*;

const NUMBERS: &[&[u32]] = &[&[1, 2, 3], &[], &[4]];

#[test]
fn each_emits_any_number_of_tuples() {
    let expected: &[&[u32]] = &[&[1, 1, 2], &[], &[1, 2, 3]];
    check_in_order(NUMBERS, |all| all.each(|n, out| out.emit_all(1..n)), expected);
    check_in_order(NUMBERS, |all| all.flat_map(|n| 1..n), expected);
}

#[test]
fn map_replaces_and_projects() {
    check_in_order(
        NUMBERS,
        |all| all.map(|n| (n, 'x', n * 2)).map(|(n, _, double)| (double, n)),
        &[&[(2, 1), (4, 2), (6, 3)], &[], &[(8, 4)]],
    );
}

#[test]
fn filters_keep_what_they_accept() {
    check_in_order(NUMBERS, |all| all.filter(|n| n % 2 == 1), &[&[1, 3], &[], &[]]);
    check_in_order(NUMBERS, |all| all.filter_map(|n| n.checked_sub(3)), &[&[0], &[], &[1]]);
}

#[test]
fn peek_sees_each_tuple_and_changes_nothing() {
    for (_, config) in configs() {
        let sum = Arc::new(AtomicU32::new(0));
        let seen = sum.clone();
        assert_eq!(
            run(config, NUMBERS, |all| all.peek(move |&n| _ = seen.fetch_add(n, Relaxed))).unwrap(),
            NUMBERS
        );
        assert_eq!(sum.load(Relaxed), 10);
    }
}

#[test]
fn an_error_or_a_panic_retries_the_batch_and_shows_it_once() {
    for ((_, config), panics) in
        configs().into_iter().flat_map(|config| [(config.clone(), false), (config, true)])
    {
        let failed = Arc::new(AtomicBool::new(false));
        let once = failed.clone();
        let rows = run(config, NUMBERS, |all| {
            all.try_each(move |n, out| {
                out.emit(n);
                let fails = n == 3 && !once.swap(true, Relaxed);
                assert!(!(fails && panics), "a bug");
                anyhow::ensure!(!fails, "the database is down");
                Ok(())
            })
        });
        assert_eq!(rows.unwrap(), NUMBERS);
        assert!(failed.load(Relaxed));
    }
}

fn refuse_two(all: leister::Stream<u32>) -> leister::Stream<u32> {
    let checked = all.shuffle().try_each(|n, out| {
        anyhow::ensure!(n != 2, "no twos");
        out.emit(n);
        Ok(())
    });
    checked.name("check")
}

#[test]
fn an_error_that_lasts_stops_the_job_and_names_the_step() {
    for (_, config) in configs() {
        let error = run(config.max_retries(2), NUMBERS, refuse_two).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_says(&error, &["2 retries", "`try_each` \"check\"", file!(), "no twos"]);
    }
}

#[test]
fn an_error_fails_one_request_alone() {
    for (_, config) in configs() {
        let [first, second, third] = ask(config, NUMBERS, refuse_two).try_into().unwrap();
        assert_says(&first.unwrap_err(), &["no twos"]);
        assert_eq!((second.unwrap(), third.unwrap()), (vec![], vec![4]));
    }
}

#[test]
fn each_worker_opens_its_resource_once() {
    for (workers, config) in configs() {
        let opened = Arc::new(Mutex::new(Vec::new()));
        let log = opened.clone();
        let open = move |partition: leister::Partition| {
            log.lock().push((partition.index, partition.count));
            Ok(0)
        };
        let rows = run(config, NUMBERS, |all| {
            all.broadcast().each_with(open, |total, n, out| {
                *total += n;
                out.emit(*total);
                Ok(())
            })
        });
        assert_eq!(rows.unwrap()[2], vec![10; workers]);
        opened.lock().sort_unstable();
        assert_eq!(*opened.lock(), Vec::from_iter((0..workers).map(|index| (index, workers))));
    }
}

fn halve(n: &u32) -> Result<u32, &'static str> {
    if n.is_multiple_of(2) { Ok(n / 2) } else { Err("it is odd") }
}

#[test]
fn try_map_sets_bad_tuples_aside_with_their_cause() {
    check(
        NUMBERS,
        |all| {
            let (good, bad) = all.try_map(halve);
            good.map(Ok).merge(bad.map(|bad| Err((bad.tuple, bad.cause))))
        },
        &[&[Ok(1), Err((1, "it is odd".to_owned())), Err((3, "it is odd".to_owned()))], &[], &[Ok(2)]],
    );
}

#[test]
fn a_bad_tuple_that_nothing_reads_stops_the_job_or_fails_the_request() {
    for (_, config) in configs() {
        let error = run(config.clone(), NUMBERS, |all| all.try_map(halve).0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert_says(&error, &["it is odd", "read the rejected stream", file!()]);
        let answers = ask(config, NUMBERS, |all| all.try_map(halve).0);
        assert_eq!(Vec::from_iter(answers.iter().map(Result::is_ok)), [false, true, true]);
    }
}
