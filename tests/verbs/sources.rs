use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::store::MemoryStore;
use leister::testing::collect_with;

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(60);

/// The first tuples of a stream that never ends.
fn first<T: leister::Value>(count: usize, stream: Stream<T>, config: Config) -> Vec<T> {
    let topology = stream.topology();
    let (seen, tuples) = mpsc::channel();
    let _ = stream.global().peek(move |tuple| _ = seen.send(tuple.clone()));
    let _running = topology.start(config).unwrap();
    (0..count).map(|_| tuples.recv_timeout(PATIENCE).unwrap()).collect()
}

#[test]
fn spelled_out_batches_stay_as_they_are() {
    for (_, config) in configs() {
        let sizes = collect_with(config.batch_records(2), [0..0, 0..5, 0..0], |all| all.aggregate(Count));
        assert_eq!(sizes.unwrap(), [0, 5, 0]);
    }
}

#[test]
fn a_list_is_cut_to_its_batch_size_and_to_the_topologys() {
    for (size, limit) in [(2, 100), (100, 2)] {
        let topology = Topology::new("sizes");
        let sizes = CollectSink::new();
        topology
            .new_stream("numbers", FixedBatchSpout::new(size, 0..5))
            .aggregate(Count)
            .sink("sizes", sizes.clone());
        drain(topology, config(3).batch_records(limit).batch_time(PATIENCE)).unwrap().shutdown().unwrap();
        assert_eq!(sizes.rows(), [2, 2, 1]);
    }
}

#[test]
fn a_list_can_cycle() {
    for (_, config) in configs() {
        let numbers = Topology::new("cycle").new_stream("numbers", FixedBatchSpout::new(2, 0..3).cycle());
        assert_eq!(first(7, numbers, config), [0, 1, 2, 0, 1, 2, 0]);
    }
}

#[test]
fn a_spouts_name_ties_it_to_its_position() {
    let store = MemoryStore::new();
    let rows = CollectSink::new();
    let read_to = |name, end| {
        let topology = Topology::new("resume");
        topology.new_stream(name, FixedBatchSpout::new(2, 0..end)).sink("rows", rows.clone());
        drain(topology, config(3).store(store.clone()))?.shutdown()
    };
    read_to("numbers", 3).unwrap();
    read_to("numbers", 6).unwrap();
    assert_says(&read_to("numbres", 6).unwrap_err(), &["numbres", "rename_spout"]);
    assert_eq!(rows.rows(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn ticks_carry_the_time_and_are_a_period_apart() {
    for (_, config) in configs() {
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let ticks = first(
            3,
            Topology::new("clock")
                .new_tick_stream("ticks", Duration::from_millis(20))
                .map(|time| time.as_millis()),
            config,
        );
        assert!(ticks[0] >= began && ticks.is_sorted_by(|a, b| a + 20 <= *b), "{began}: {ticks:?}");
    }
}

#[test]
fn a_request_is_a_batch_of_its_argument() {
    for (_, config) in configs() {
        let topology = Topology::new("echo");
        topology.new_drpc_stream("echo").reply();
        topology.new_drpc_stream("list").map(|args| vec![args.len(), 1]).reply();
        topology.new_function("add", |pairs: Stream<(u32, u32)>| pairs.map(|(a, b)| (a, b, a + b)));
        let running = topology.start(config).unwrap();
        assert_eq!(running.execute("echo", "a \"b\"").unwrap().value, r#"[["a \"b\""]]"#);
        assert_eq!(running.execute("echo", "").unwrap().value, r#"[[""]]"#);
        assert_eq!(running.execute("list", "cat").unwrap().value, "[[[3,1]]]");
        assert_eq!(running.execute("add", "[1,2]").unwrap().value, "[[1,2,3]]");
        assert_says(&running.execute("add", "one").unwrap_err(), &["not the JSON expected"]);
    }
}
