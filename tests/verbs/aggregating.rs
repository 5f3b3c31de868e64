use leister::aggregate::BatchInfo;
use leister::prelude::*;
use leister::{Emitter, ErrorKind};

use crate::support::*;

const NUMBERS: &[&[u32]] = &[&[1, 2, 3, 4, 5], &[], &[7]];

/// Emits each even number as it comes, and at the end a hundred more than the count.
struct Evens;

impl Aggregator<u32> for Evens {
    type State = u32;
    type Output = u32;

    fn init(&self, _: &BatchInfo) -> u32 {
        100
    }

    fn aggregate(&self, count: &mut u32, n: u32, out: &mut Emitter<'_, u32>) -> anyhow::Result<()> {
        *count += 1;
        out.emit_all(n.is_multiple_of(2).then_some(n));
        Ok(())
    }

    fn complete(&self, count: u32, out: &mut Emitter<'_, u32>) -> anyhow::Result<()> {
        out.emit_all((count > 100).then_some(count));
        Ok(())
    }
}

/// A combiner that is not commutative, of tuples that cannot travel.
struct Spell;
struct Letter(u32);

impl Combiner<Letter> for Spell {
    type Value = String;

    fn zero(&self) -> String {
        String::new()
    }

    fn init(&self, letter: &Letter) -> String {
        letter.0.to_string()
    }

    fn combine(&self, total: &mut String, part: String) {
        total.push_str(&part);
    }
}

#[test]
fn aggregate_runs_once_for_each_batch_even_an_empty_one() {
    check(NUMBERS, |all| all.aggregate(Count), &[&[5], &[0], &[1]]);
    check(NUMBERS, |all| all.aggregate_of(|n| n * 2, Sum), &[&[30], &[0], &[14]]);
    check_in_order(NUMBERS, |all| all.aggregate(digits()), &[&[12345], &[0], &[7]]);
    check_in_order(NUMBERS, |all| all.aggregate(Evens), &[&[2, 4, 105], &[], &[101]]);
}

#[test]
fn only_a_combiners_values_travel_and_they_keep_their_order() {
    let first = "12345".to_owned();
    let none = String::new();
    let last = "7".to_owned();
    check_in_order(NUMBERS, |all| all.map(Letter).aggregate(Spell), &[&[first], &[none], &[last]]);
    let by_parity = |all: Stream<u32>| all.map(Letter).group_by(|letter| letter.0 % 2).aggregate(Spell);
    let expected: &[&[_]] = &[&[(0, "24".to_owned()), (1, "135".to_owned())], &[], &[(1, "7".to_owned())]];
    check_in_order(NUMBERS, |all| by_parity(all).sorted_by(Ord::cmp), expected);
}

#[test]
fn partition_aggregate_runs_on_every_partition_even_an_empty_one() {
    for (workers, config) in configs() {
        let count = |all: Stream<u32>| all.partition(|_, _| 0).partition_aggregate(Count);
        let expected = [5, 0, 1].map(|count| [vec![0; workers - 1], vec![count]].concat());
        assert_eq!(sorted(run(config.clone(), NUMBERS, count).unwrap()), expected);
        assert_eq!(sorted(ask(config, NUMBERS, count).into_iter().map(Result::unwrap)), expected);
    }
    check_in_order(NUMBERS, |all| all.global().partition_aggregate(digits()), &[&[12345], &[0], &[7]]);
}

#[test]
fn grouped_aggregate_gives_rows_for_the_keys_that_are_present() {
    let groups = |all: Stream<u32>| all.group_by(|n| n % 2);
    check(NUMBERS, |all| groups(all).aggregate(Sum), &[&[(0, 6), (1, 9)], &[], &[(1, 7)]]);
    check(NUMBERS, |all| groups(all).aggregate_of(|n| n * 2, Sum), &[&[(0, 12), (1, 18)], &[], &[(1, 14)]]);
    check_batches(NUMBERS, |all| groups(all).aggregate(digits()), &[&[(0, 24), (1, 135)], &[], &[(1, 7)]]);
    check(
        NUMBERS,
        |all| groups(all).aggregate(Evens),
        &[&[(0, 2), (0, 4), (0, 102), (1, 103)], &[], &[(1, 101)]],
    );
}

#[test]
fn grouped_partition_aggregate_moves_nothing_and_stays_grouped() {
    let shares = |all: Stream<u32>| all.broadcast().group_by(|n| n % 2).partition_aggregate(Sum);
    for (workers, config) in configs() {
        let rows = run(config.clone(), NUMBERS, |all| shares(all).into_stream()).unwrap();
        assert_eq!(rows[2], vec![(1, 7); workers]);
        let rows = run(config, NUMBERS, |all| shares(all).aggregate(Sum)).unwrap();
        let times = workers as u64;
        assert_eq!(sorted(rows), [vec![(0, 6 * times), (1, 9 * times)], vec![], vec![(1, 7 * times)]]);
    }
}

#[test]
fn grouped_each_and_map_keep_the_key() {
    check(
        NUMBERS,
        |all| {
            let twice = all.group_by(|n| n % 2).name("parity").each(|key, n, out| out.emit_all([n, *key]));
            twice.map(|n| n * 10).aggregate(Sum)
        },
        &[&[(0, 60), (1, 120)], &[], &[(1, 80)]],
    );
}

#[test]
fn group_each_borrows_its_keys() {
    let lines: &[&[Text]] = &[&["to be".into(), "".into(), "be".into()], &[], &["to".into()]];
    check(
        lines,
        |lines| {
            lines
                .group_each(|line, out| line.split_whitespace().for_each(|word| out.emit(word, ())))
                .aggregate(Count)
        },
        &[&[("be".into(), 2), ("to".into(), 1)], &[], &[("to".into(), 1)]],
    );
}

#[test]
fn many_groups_all_come_out() {
    let sizes: &[&[u32]] = &[&[5000, 2048], &[2048], &[]];
    let groups = |sizes: Stream<u32>| sizes.flat_map(|size| 0..size).group_by(|&n| n).aggregate(Count);
    check(
        sizes,
        |sizes| groups(sizes).chained_agg().aggregate(Count).aggregate_of(|row| row.1, Sum).chain_end(),
        &[&[(5000, 7048)], &[(2048, 2048)], &[(0, 0)]],
    );
}

#[test]
fn a_chain_gives_its_members_values_in_order() {
    check(
        NUMBERS,
        |all| all.chained_agg().aggregate(Count).aggregate(Max).aggregate_of(|n| n * 2, Sum).chain_end(),
        &[&[(5, Some(5), 30)], &[(0, None, 0)], &[(1, Some(7), 14)]],
    );
    check(
        NUMBERS,
        |all| all.group_by(|n| n % 2).chained_agg().aggregate(Count).aggregate(Sum).chain_end(),
        &[&[(0, (2, 6)), (1, (3, 9))], &[], &[(1, (1, 7))]],
    );
    check(
        NUMBERS,
        |all| all.global().chained_agg().aggregate(Count).aggregate(Sum).partition_chain_end(),
        &[&[(5, 15)], &[(0, 0)], &[(1, 7)]],
    );
}

#[test]
fn a_chain_of_mixed_kinds_gives_every_combination() {
    check_in_order(
        NUMBERS,
        |all| all.chained_agg().aggregate(Count).aggregate(Evens).aggregate(digits()).chain_end(),
        &[&[(5, 2, 12345), (5, 4, 12345), (5, 105, 12345)], &[], &[(1, 101, 7)]],
    );
    check(
        &[&[2]],
        |all| all.chained_agg().aggregate(Evens).aggregate(Evens).chain_end(),
        &[&[(2, 2), (2, 101), (101, 2), (101, 101)]],
    );
}

#[test]
fn an_overflow_stops_the_job_or_fails_the_request() {
    let numbers: &[&[u64]] = &[&[u64::MAX, 0, 1], &[1]];
    let sums: [fn(Stream<u64>) -> Stream<u64>; 2] =
        [|all| all.aggregate(Sum), |all| all.group_by(|_| 0).aggregate(Sum).map(|(_, sum)| sum)];
    for ((_, config), sum) in configs().into_iter().flat_map(|config| sums.map(|sum| (config.clone(), sum))) {
        let error = run(config.clone(), numbers, sum).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert_says(&error, &["does not fit in `u64`", file!()]);
        let answers = ask(config, numbers, sum);
        assert_eq!(Vec::from_iter(answers.into_iter().map(Result::ok)), [None, Some(vec![1])]);
    }
}
