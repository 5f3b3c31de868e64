use std::collections::{BTreeMap, BTreeSet};

use leister::prelude::*;

use crate::support::*;

const NUMBERS: &[&[u32]] = &[&[0, 1, 2, 3, 4, 5, 6, 7, 8], &[], &[3, 2, 1, 0]];

/// Calls `verify` with the worker count and each batch's tuples by worker, for batches and for requests.
fn shares(route: impl Fn(Stream<u32>) -> Stream<u32>, verify: impl Fn(usize, &[Vec<Vec<u32>>])) {
    let locate = |all| route(all).partition_aggregate(Locate);
    for (workers, config) in configs() {
        let answers = ask(config.clone(), NUMBERS, locate).into_iter().map(Result::unwrap).collect();
        for batches in [run(config, NUMBERS, locate).unwrap(), answers] {
            let mut shares = vec![vec![Vec::new(); workers]; NUMBERS.len()];
            for (batch, rows) in batches.into_iter().enumerate() {
                rows.into_iter().for_each(|(_, worker, n)| shares[batch][worker].push(n));
            }
            verify(workers, &shares);
        }
    }
}

fn assert_each_tuple_once(shares: &[Vec<Vec<u32>>]) {
    assert_eq!(
        sorted(shares.iter().map(|batch| batch.concat())),
        sorted(NUMBERS.iter().map(|batch| batch.to_vec()))
    );
}

fn busy_workers(batch: &[Vec<u32>]) -> usize {
    batch.iter().filter(|share| !share.is_empty()).count()
}

#[test]
fn shuffles_spread_evenly() {
    for shuffle in [Stream::shuffle, Stream::local_or_shuffle] {
        shares(
            |all| shuffle(all.global()),
            |workers, shares| {
                assert_each_tuple_once(shares);
                assert!(shares[0].iter().all(|share| share.len() == 9 / workers), "{shares:?}");
            },
        );
    }
}

#[test]
fn partition_by_gives_a_key_one_worker_in_every_batch() {
    shares(
        |all| all.partition_by(|n| n % 7),
        |workers, shares| {
            assert_each_tuple_once(shares);
            let mut homes = BTreeMap::new();
            for (worker, share) in shares.iter().flat_map(|batch| batch.iter().enumerate()) {
                share.iter().for_each(|n| assert_eq!(*homes.entry(n % 7).or_insert(worker), worker));
            }
            assert_eq!(BTreeSet::from_iter(homes.values()).len() > 1, workers > 1);
        },
    );
}

#[test]
fn partition_by_agrees_with_states() {
    let rows = run(config(3), NUMBERS, |all| {
        let counts = all.clone().group_by(|&n| n).persistent_aggregate("counts", Opaque::memory(), Count);
        let in_state = counts.new_values_stream().map(|(n, _)| n);
        all.partition_by(|&n| n).merge(in_state).partition_aggregate(Locate).distinct().aggregate(Count)
    });
    assert_eq!(rows.unwrap(), [[9], [0], [4]]);
}

#[test]
fn partition_sends_each_tuple_where_it_is_told() {
    shares(
        |all| all.partition(|&n, count| n as usize % count),
        |workers, shares| {
            assert_each_tuple_once(shares);
            for (worker, share) in shares.iter().flat_map(|batch| batch.iter().enumerate()) {
                assert!(share.iter().all(|&n| n as usize % workers == worker));
            }
        },
    );
}

#[test]
fn a_partition_that_does_not_exist_is_an_error() {
    let error = run(config(3), NUMBERS, |all| all.partition(|_, count| count)).unwrap_err();
    assert_says(&error, &["partition 3 was chosen", "the last one is 2", file!()]);
}

#[test]
fn broadcast_gives_every_worker_every_tuple_in_order() {
    shares(Stream::broadcast, |workers, shares| {
        shares.iter().zip(NUMBERS).for_each(|(batch, all)| assert_eq!(*batch, vec![all.to_vec(); workers]));
    });
}

#[test]
fn global_gives_the_first_worker_everything_in_order() {
    shares(Stream::global, |_, shares| {
        assert_each_tuple_once(shares);
        assert_eq!(Vec::from_iter(shares.iter().map(|batch| &batch[0])), NUMBERS);
    });
}

#[test]
fn batch_global_gives_a_batch_one_worker_and_takes_turns() {
    shares(
        |all| all.shuffle().batch_global(),
        |_, shares| {
            assert_each_tuple_once(shares);
            assert_eq!(Vec::from_iter(shares.iter().map(|batch| busy_workers(batch))), [1, 0, 1]);
        },
    );
    let rows = run(config(3), &[&[0], &[0], &[0]], |all| all.batch_global().partition_aggregate(Locate));
    assert_eq!(BTreeSet::from_iter(rows.unwrap().concat().iter().map(|row| row.1)).len(), 3);
}

#[test]
fn steps_without_a_repartitioning_leave_tuples_where_they_are() {
    let stays = |all: Stream<u32>| {
        let located = all.shuffle().partition_aggregate(Locate).map(|(_, worker, n)| (n, worker));
        let moved_on =
            located.clone().merge(located).group_by_key().into_stream().partition_aggregate(Locate);
        moved_on.filter(|(_, now, (_, before))| now == before).aggregate(Count)
    };
    check(NUMBERS, stays, &[&[18], &[0], &[8]]);
}

#[test]
fn the_largest_hint_narrows_a_repartitioning() {
    shares(
        |all| all.global().shuffle().parallelism_hint(2).map(|n| n).parallelism_hint(1),
        |workers, shares| {
            assert_each_tuple_once(shares);
            assert_eq!(busy_workers(&shares[0]), workers.min(2));
        },
    );
    shares(
        |all| all.global().shuffle().parallelism_hint(100),
        |workers, shares| assert_eq!(busy_workers(&shares[0]), workers),
    );
}

#[test]
fn a_hint_changes_no_result() {
    let count = |all: Stream<u32>| all.group_by(|n| n % 2).aggregate(Count).parallelism_hint(2);
    check(NUMBERS, count, &[&[(0, 5), (1, 4)], &[], &[(0, 2), (1, 2)]]);
    check_batches(
        NUMBERS,
        |all| {
            let counts = all.parallelism_hint(1).group_by(|n| n % 2).persistent_aggregate(
                "counts",
                Opaque::memory(),
                Count,
            );
            counts.new_values_stream().parallelism_hint(1)
        },
        &[&[(0, 5), (1, 4)], &[], &[(0, 7), (1, 6)]],
    );
}
