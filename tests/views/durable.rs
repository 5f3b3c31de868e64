//! When a durable view is rebuilt, and what it stores.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use leister::prelude::*;
use leister::store::{MapSpec, MemoryStore, Scan, Store};
use leister::testing::{Driver, Fault, TestSpout, collect};
use leister::{Guarantee, Value};

use crate::support::assert_refused;

type Writes<V> = TestSpout<(u32, Option<V>)>;

fn table<V: Value>(topology: &Topology, input: &Writes<V>) -> MapState<u32, V> {
    topology.new_stream("in", input.clone()).persistent_upsert("table", Opaque::with_log())
}

/// Sums the table, and counts the rows that pass.
fn total(
    input: &Writes<u32>,
    version: u32,
    calls: &Arc<AtomicUsize>,
) -> impl Fn(&Topology) -> MapState<(), u64> + use<> {
    let input = input.clone();
    let calls = calls.clone();
    move |topology| {
        let calls = calls.clone();
        let all = table(topology, &input).durable_view("total", version).regroup(move |_, value| {
            calls.fetch_add(1, Ordering::Relaxed);
            ((), value)
        });
        all.sum().materialize()
    }
}

/// The bytes of a map's records that were written since a batch.
fn bytes_since(store: &MemoryStore, map: &str, txid: u64) -> usize {
    let mut bytes = 0;
    let map = store.open(&MapSpec::state(map, Guarantee::Opaque)).unwrap();
    map.scan(&Scan::all(), &mut |key, record| {
        bytes += if record.txid >= txid { key.len() + record.value.len() } else { 0 };
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    bytes
}

#[test]
fn a_view_resumes_and_only_a_new_version_is_rebuilt() {
    let input = Writes::new();
    let calls = Arc::default();
    let store = MemoryStore::new();
    let config = || Driver::config().store(store.clone());
    let (mut driver, _) = Driver::start_with(config(), total(&input, 1, &calls)).unwrap();
    driver.feed(&input, (0..100).map(|key| (key, Some(1)))).unwrap();
    for (version, expected) in [(1, 0), (2, 100)] {
        assert!(bytes_since(&store, "total-v1-1--rows", 0) > 0 && bytes_since(&store, "total-v1-2", 0) > 0);
        calls.store(0, Ordering::Relaxed);
        let sum = driver.restart_with(config().workers(2), total(&input, version, &calls)).unwrap();
        assert_eq!(driver.get(&sum, ()).unwrap(), Some(100));
        assert_eq!(calls.load(Ordering::Relaxed), expected);
    }
    assert_eq!(bytes_since(&store, "total-v1-1--rows", 0) + bytes_since(&store, "total-v1-2", 0), 0);

    // The first version has left nothing that it could resume from.
    driver.feed(&input, [(0, None)]).unwrap();
    let sum = driver.restart_with(config(), total(&input, 1, &calls)).unwrap();
    assert_eq!(driver.get(&sum, ()).unwrap(), Some(99));
}

#[test]
fn a_query_waits_for_a_rebuild_that_takes_many_batches_and_a_kill() {
    for general in [false, true] {
        let input = Writes::new();
        let calls = Arc::default();
        let config = || Driver::config().cache_bytes(4000).general_path(general);
        let (mut driver, _) = Driver::start_with(config(), |topology| table(topology, &input)).unwrap();
        let before = driver.feed(&input, (0..1000).map(|key| (key, Some(1)))).unwrap();
        let sum = driver.restart_with(config(), total(&input, 1, &calls)).unwrap();
        for key in 0..4 {
            input.push([(key, Some(2)), (key + 500, None), (key + 1000, Some(5))]);
            driver.inject(if key % 2 == 0 { Fault::CrashBeforeCommit } else { Fault::CrashAfterCommit });
            driver.step().unwrap();
        }
        assert!(calls.load(Ordering::Relaxed) < 900);
        assert_eq!(driver.get(&sum, ()).unwrap(), Some(1020));
        assert!(driver.run().unwrap() > before + 10);
    }
}

#[test]
fn other_steps_need_a_new_version() {
    let input = Writes::<u32>::new();
    let view = |topology: &Topology| table(topology, &input).durable_view("view", 1);
    let (mut driver, _) = Driver::start(|topology| view(topology).count().materialize()).unwrap();
    driver.feed(&input, [(1, Some(7))]).unwrap();
    let config = Driver::config;
    assert_refused(driver.restart_with(config(), |it| view(it).sum().materialize()), "raise its version");
    assert_refused(driver.restart_with(config(), |it| view(it).materialize()), "raise its version");
    assert_refused(
        driver.restart_with(config(), |it| view(it).count().max().materialize()),
        "raise its version",
    );
    let count = driver.restart_with(config(), |it| view(it).count().materialize()).unwrap();
    assert_eq!(driver.get(&count, 1).unwrap(), Some(1));
}

#[test]
fn a_sum_of_floats_is_exact_whatever_has_come_and_gone() {
    let input = Writes::<u64>::new();
    let (mut driver, sum) = Driver::start(|topology| {
        let floats =
            table(topology, &input).durable_view("sum", 1).regroup(|_, bits| ((), f64::from_bits(bits)));
        floats.sum().map(|_, sum| sum.to_bits()).materialize()
    })
    .unwrap();
    let least = f64::from_bits(1);
    let cases: [(&[f64], f64); 13] = [
        (&[f64::NAN, 1.0], f64::NAN),
        (&[f64::INFINITY, 1.0], f64::INFINITY),
        (&[f64::INFINITY, f64::NEG_INFINITY], f64::NAN),
        (&[f64::NEG_INFINITY, f64::MAX], f64::NEG_INFINITY),
        (&[f64::MAX, f64::MAX], f64::INFINITY),
        (&[f64::MAX, f64::MAX, -f64::MAX], f64::MAX),
        (&[least, least, 1e300, -1e300], 2.0 * least),
        (&[least, -f64::MIN_POSITIVE], least - f64::MIN_POSITIVE),
        (&[1.0, f64::EPSILON / 2.0], 1.0),
        (&[1.0, f64::EPSILON / 2.0, least], 1.0 + f64::EPSILON),
        (&[-1.0, -f64::EPSILON / 2.0, -least], -1.0 - f64::EPSILON),
        (&[0.1, 0.2, -0.3], 2.0_f64.powi(-55)),
        (&[0.5, -0.5], 0.0),
    ];
    for (values, expected) in cases {
        driver
            .feed(&input, (0..4).map(|key| (key, values.get(key as usize).map(|it| it.to_bits()))))
            .unwrap();
        let total = f64::from_bits(driver.get(&sum, ()).unwrap().unwrap());
        assert!(total == expected || total.is_nan() && expected.is_nan(), "{values:?} gave {total:e}");
    }
}

#[test]
fn a_sum_that_is_no_number_is_materialized_and_taken_back() {
    let input = Writes::<f64>::new();
    let build = |it: &Topology| {
        table(it, &input).durable_view("sum", 1).regroup(|_, it| ((), it)).sum().materialize()
    };
    let (mut driver, sum) = Driver::start(build).unwrap();
    driver.feed(&input, [(0, Some(f64::INFINITY)), (1, Some(f64::NEG_INFINITY)), (2, Some(0.5))]).unwrap();
    driver.restart().unwrap();
    assert!(driver.get(&sum, ()).unwrap().unwrap().is_nan());
    driver.feed(&input, [(0, None), (1, None)]).unwrap();
    assert_eq!(driver.get(&sum, ()).unwrap(), Some(0.5));
}

#[test]
fn a_ranking_is_paged_deep_and_a_new_leader_writes_little() {
    let input = Writes::<u32>::new();
    let store = MemoryStore::new();
    let build =
        |topology: &Topology| table(topology, &input).durable_view("board", 1).ranking(|_, score| *score);
    let (mut driver, board) = Driver::start_with(Driver::config().store(store.clone()), build).unwrap();
    driver.feed(&input, (0..20_000).map(|key| (key, Some(key)))).unwrap();
    let txid = driver.feed(&input, [(7, Some(1 << 20))]).unwrap();
    let mut keys = |skip| {
        let page = driver.range(&board, (), RowRange::all().skip(skip).limit(2)).unwrap();
        page.into_iter().map(|((_, key), _)| key).collect::<Vec<_>>()
    };
    assert_eq!([keys(0), keys(15_000), keys(19_999)], [vec![7, 19_999], vec![5000, 4999], vec![0]]);
    let written = bytes_since(&store, "board-v1-1--rows", txid);
    assert!(written > 0 && written * 10 < bytes_since(&store, "board-v1-1--rows", 0), "{written} bytes");
}

#[test]
fn a_partner_that_would_read_back_as_none_is_refused() {
    let joined = |writes: Stream<(u32, Option<u32>)>| {
        let all = writes.persistent_upsert("table", Opaque::memory()).durable_view("joined", 1);
        all.clone().left_join(all.map(|_, _| ()))
    };
    let lossy = collect([[(1, Some(7))]], |writes| joined(writes).materialize().new_values_stream());
    assert_refused(lossy, "would read back as `None`");

    let sound = collect([[(1, Some(7))]], |writes| {
        joined(writes).map(|_, (_, partner)| partner.is_some()).materialize().new_values_stream()
    });
    assert_eq!(sound.unwrap(), [(1, true)]);
}
