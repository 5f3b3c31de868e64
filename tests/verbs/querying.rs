use std::collections::{BTreeMap, HashMap};

use leister::prelude::*;

use crate::support::*;

const LETTERS: &[&[char]] = &[&['a', 'b', 'a'], &[], &['c', 'a']];

fn counts(all: &Stream<char>) -> MapState<char, u64> {
    all.clone().group_by(|&key| key).persistent_aggregate("counts", Opaque::memory(), Count)
}

#[test]
fn a_batch_reads_a_state_as_the_batch_before_left_it() {
    let expected: &[&[_]] = &[&[('a', None), ('a', None), ('b', None)], &[], &[('a', Some(2)), ('c', None)]];
    check_batches(LETTERS, |all| all.clone().state_query(&counts(&all), MapGet), expected);
    check_batches(LETTERS, |all| all.clone().state_query_by(&counts(&all), |&key| key), expected);
    check_batches(
        LETTERS,
        |all| {
            all.clone()
                .group_by(|&key| key)
                .state_query(&counts(&all), MapGet)
                .map(|(key, _, count)| (key, count))
        },
        expected,
    );
}

#[test]
fn a_query_after_the_update_still_reads_the_batch_before() {
    check_batches(
        LETTERS,
        |all| {
            let counts = counts(&all);
            counts.new_values_stream().state_query_by(&counts, |row| row.0)
        },
        &[&[(('a', 2), None), (('b', 1), None)], &[], &[(('a', 3), Some(2)), (('c', 1), None)]],
    );
}

#[test]
fn a_scan_pairs_each_tuple_with_each_entry() {
    check_batches(
        LETTERS,
        |all| all.clone().state_query(&counts(&all), MapScan),
        &[&[], &[], &[('a', 'a', 2), ('a', 'b', 1), ('c', 'a', 2), ('c', 'b', 1)]],
    );
}

#[test]
fn a_snapshot_is_none_before_it_is_first_written() {
    check_batches(
        &[&['a'], &[], &['b']],
        |all| {
            all.clone().state_query(&all.persistent_aggregate("count", Opaque::memory(), Count), SnapshotGet)
        },
        &[&[('a', None)], &[], &[('b', Some(1))]],
    );
}

#[test]
fn requests_read_maps_snapshots_and_whole_states() {
    for (_, config) in configs() {
        let topology = Topology::new("letters");
        let all = topology.new_stream("letters", scattered(LETTERS));
        let counts = counts(&all);
        let total = all.persistent_aggregate("total", Opaque::memory(), Count);
        let letters = |name| topology.new_drpc_stream(name).each(|args, out| out.emit_all(args.chars()));
        letters("get").state_query(&counts, MapGet).sorted_by(Ord::cmp).reply();
        letters("grouped").group_by(|&key| key).state_query(&counts, MapGet).reply();
        letters("sum").state_query(&counts, MapGet).filter_map(|(_, count)| count).aggregate(Sum).reply();
        letters("total").state_query(&total, SnapshotGet).reply();
        letters("all")
            .state_query(&counts, MapScan)
            .map(|(_, key, count)| (key, count))
            .sorted_by(Ord::cmp)
            .reply();

        let running = drain(topology, config).unwrap();
        for (function, args, reply) in [
            ("get", "zaa", r#"[["a",3],["a",3],["z",null]]"#),
            ("get", "", "[]"),
            ("grouped", "b", r#"[["b","b",1]]"#),
            ("sum", "abz", "[[4]]"),
            ("sum", "", "[[0]]"),
            ("total", "?", r#"[["?",5]]"#),
            ("all", "?", r#"[["a",3],["b",1],["c",1]]"#),
            ("all", "", "[]"),
        ] {
            let answer = running.execute(function, args).unwrap();
            assert_eq!((answer.value.as_str(), answer.txid), (reply, 3), "{function}({args})");
        }
    }
}

#[test]
fn static_maps_are_read_where_the_tuples_are() {
    let expected: &[&[_]] =
        &[&[('a', Some(1)), ('b', None), ('a', Some(1))], &[], &[('c', None), ('a', Some(1))]];
    check_in_order(
        LETTERS,
        |all| {
            let ranks = all.topology().new_static_state("ranks", HashMap::from([('a', 1)]));
            all.state_query(&ranks, MapGet)
        },
        expected,
    );
    check_in_order(
        LETTERS,
        |all| {
            let ranks = all.topology().new_static_state("ranks", BTreeMap::from([('a', 1)]));
            all.state_query(&ranks, MapGet)
        },
        expected,
    );
}

#[test]
fn a_bulk_query_takes_many_tuples_at_once_and_is_skipped_for_none() {
    let call_sizes = |sizes: Stream<usize>| {
        let nothing = sizes.topology().new_static_state("nothing", ());
        let asked = sizes.flat_map(|size| 0..size).bulk_query(&nothing, |(), tuples| {
            anyhow::ensure!(!tuples.is_empty());
            Ok(tuples.iter().map(|&n| (n, tuples.len())).collect())
        });
        asked.filter(|(n, result)| *n == result.0).group_by(|(_, result)| result.1).aggregate(Count)
    };
    check(&[&[3], &[], &[4100]], call_sizes, &[&[(3, 3)], &[], &[(4, 4), (2048, 4096)]]);
}

#[test]
fn a_bulk_query_must_answer_each_tuple() {
    let error = run(config(1), LETTERS, |all| {
        let nothing = all.topology().new_static_state("nothing", ());
        all.bulk_query(&nothing, |(), _| Ok(vec![0]))
    });
    assert_says(&error.unwrap_err(), &["1 results for 3 tuples", file!()]);
}
