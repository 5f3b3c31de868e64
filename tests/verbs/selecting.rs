use std::cmp::Ordering;

use crate::support::*;

const PAIRS: &[&[(u32, char)]] =
    &[&[(2, 'a'), (1, 'b'), (3, 'c'), (1, 'd'), (3, 'e'), (2, 'f')], &[], &[(9, 'z')]];

#[test]
fn min_by_and_max_by_give_the_last_of_equal_tuples_and_nothing_for_an_empty_batch() {
    check_in_order(PAIRS, |all| all.min_by(|pair| pair.0), &[&[(1, 'd')], &[], &[(9, 'z')]]);
    check_in_order(PAIRS, |all| all.max_by(|pair| pair.0), &[&[(3, 'e')], &[], &[(9, 'z')]]);
}

#[test]
fn min_by_and_max_by_skip_a_nan() {
    let key = |pair: &(u32, char)| if matches!(pair.1, 'b' | 'c') { f64::from(pair.0) } else { f64::NAN };
    check_in_order(PAIRS, |all| all.min_by(key), &[&[(1, 'b')], &[], &[]]);
    check_in_order(PAIRS, |all| all.max_by(key), &[&[(3, 'c')], &[], &[]]);
}

#[test]
fn first_n_takes_an_order_its_reverse_or_arrival() {
    check_in_order(
        PAIRS,
        |all| all.first_n(3, |a, b| a.0.cmp(&b.0)),
        &[&[(1, 'b'), (1, 'd'), (2, 'a')], &[], &[(9, 'z')]],
    );
    check_in_order(PAIRS, |all| all.first_n(1, |a, b| b.0.cmp(&a.0)), &[&[(3, 'c')], &[], &[(9, 'z')]]);
    check_in_order(
        PAIRS,
        |all| all.first_n(2, |_, _| Ordering::Equal),
        &[&[(2, 'a'), (1, 'b')], &[], &[(9, 'z')]],
    );
    check_in_order(PAIRS, |all| all.first_n(0, Ord::cmp), &[&[], &[], &[]]);
}

#[test]
fn sorted_by_is_stable() {
    check_in_order(
        PAIRS,
        |all| all.sorted_by(|a, b| a.0.cmp(&b.0)).map(|pair| pair.1),
        &[&['b', 'd', 'a', 'f', 'c', 'e'], &[], &['z']],
    );
}

#[test]
fn distinct_sees_one_batch() {
    check(&[&[1, 2, 1, 1, 3], &[], &[1, 1]], |all| all.distinct(), &[&[1, 2, 3], &[], &[1]]);
}
