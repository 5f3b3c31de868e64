use leister::prelude::*;

use crate::support::*;

/// Capitals are the right side. The last two batches would match, if a join saw both.
const PAIRS: &[&[(u8, char)]] =
    &[&[(1, 'a'), (1, 'A'), (2, 'c'), (1, 'b'), (3, 'C'), (1, 'B')], &[], &[(4, 'd')], &[(4, 'D')]];

type Side = GroupedStream<u8, char>;

fn sides<U>(join: impl Fn(Side, Side) -> Stream<U>) -> impl Fn(Stream<(u8, char)>) -> Stream<U> {
    move |all| {
        let left = all.clone().filter(|pair| pair.1.is_lowercase()).group_by_key();
        join(left, all.filter(|pair| pair.1.is_uppercase()).group_by_key())
    }
}

const MATCHES: [(u8, char, char); 4] = [(1, 'a', 'A'), (1, 'a', 'B'), (1, 'b', 'A'), (1, 'b', 'B')];

#[test]
fn an_inner_join_gives_every_matching_pair_of_one_batch() {
    check(PAIRS, sides(|left, right| left.join(right)), &[&MATCHES, &[], &[], &[]]);
}

#[test]
fn a_left_join_keeps_the_left_side() {
    let first = [&MATCHES.map(|(key, left, right)| (key, left, Some(right)))[..], &[(2, 'c', None)]].concat();
    check(PAIRS, sides(|left, right| left.left_join(right)), &[&first, &[], &[(4, 'd', None)], &[]]);
}

#[test]
fn a_right_join_keeps_the_right_side() {
    let first = [&MATCHES.map(|(key, left, right)| (key, Some(left), right))[..], &[(3, None, 'C')]].concat();
    check(PAIRS, sides(|left, right| left.right_join(right)), &[&first, &[], &[], &[(4, None, 'D')]]);
}

#[test]
fn an_outer_join_keeps_both_sides() {
    let matches = MATCHES.map(|(key, left, right)| (key, Some(left), Some(right)));
    let first = [&matches[..], &[(2, Some('c'), None), (3, None, Some('C'))]].concat();
    check(
        PAIRS,
        sides(|left, right| left.outer_join(right)),
        &[&first, &[], &[(4, Some('d'), None)], &[(4, None, Some('D'))]],
    );
}

#[test]
fn cogroup_gives_each_key_both_sides_in_order() {
    let first = [(1, vec!['a', 'b'], vec!['A', 'B']), (2, vec!['c'], vec![]), (3, vec![], vec!['C'])];
    check_in_order(
        PAIRS,
        sides(|left, right| left.cogroup(right).sorted_by(Ord::cmp)),
        &[&first, &[], &[(4, vec!['d'], vec![])], &[(4, vec![], vec!['D'])]],
    );
}

#[test]
fn keys_that_are_none_match() {
    check(
        &[&[None, Some(1)]],
        |all| all.clone().group_by(|&n| n).join(all.group_by(|_| None)),
        &[&[(None, None, None), (None, None, Some(1))]],
    );
}

#[test]
fn merge_gives_both_streams_and_keeps_the_order_of_branches() {
    check_in_order(
        &[&[1, 2, 3], &[]],
        |all| all.clone().filter(|&n| n == 2).merge(all.filter(|&n| n != 2).map(|n| -n)),
        &[&[-1, 2, -3], &[]],
    );
    check(&[&[1, 2], &[]], |all| all.clone().merge(all), &[&[1, 1, 2, 2], &[]]);
}

#[test]
fn a_stream_meets_its_own_aggregate_in_the_same_batch() {
    let numbers: &[&[u64]] = &[&[1, 2, 3], &[], &[4]];
    check(numbers, |all| all.clone().aggregate(Sum).merge(all), &[&[1, 2, 3, 6], &[0], &[4, 4]]);
    check(
        numbers,
        |all| {
            let sums = all.clone().group_by(|n| n % 2).aggregate(Sum).group_by_key();
            all.group_by(|n| n % 2).join(sums)
        },
        &[&[(0, 2, 2), (1, 1, 4), (1, 3, 4)], &[], &[(0, 4, 4)]],
    );
}

#[test]
fn a_stream_meets_the_new_values_that_it_causes() {
    check_batches(
        &[&['a', 'b', 'a'], &[], &['a']],
        |all| {
            let counts =
                all.clone().group_by(|&key| key).persistent_aggregate("counts", Opaque::memory(), Count);
            all.distinct().map(|key| (key, ())).group_by_key().join(counts.new_values_stream().group_by_key())
        },
        &[&[('a', (), 2), ('b', (), 1)], &[], &[('a', (), 3)]],
    );
}

#[test]
fn two_spouts_share_their_batches() {
    let joined = |left: Stream<(u8, char)>| {
        let right = left.topology().new_stream("right", scattered(&[vec![(1, 'A')], vec![(1, 'B')]]));
        left.group_by_key().outer_join(right.group_by_key())
    };
    check_batches(
        &[&[(1, 'a')], &[], &[(1, 'c')]],
        joined,
        &[&[(1, Some('a'), Some('A'))], &[(1, None, Some('B'))], &[(1, Some('c'), None)]],
    );
}

#[test]
fn merged_sides_can_be_reduced_on_every_partition_without_moving() {
    for (workers, config) in configs() {
        let rows = run(config, &[&[5], &[]], |all: Stream<i32>| {
            let both = all.clone().map(Ok).merge(all.map(|n| Err(n - 2)));
            both.partition_aggregate(fold(0, |balance, side: Result<i32, i32>| {
                *balance += side.unwrap_or_else(|n| -n)
            }))
        });
        assert_eq!(sorted(rows.unwrap()), [[vec![0; workers - 1], vec![2]].concat(), vec![0; workers]]);
    }
}
