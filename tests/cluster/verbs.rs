//! Verbs give in two processes what they give in one with as many workers.

use std::collections::BTreeSet;
use std::fmt::Debug;

use leister::Data;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::collect_with;
use leister::time::{EventTime, Timestamp, Windows};
use serde::{Deserialize, Serialize};

use crate::support::{Cluster, SharedStore, cleanly, drain, finish, sorted};

fn batches() -> [std::ops::Range<u64>; 3] {
    [0..40, 0..0, 20..3000]
}

fn in_a_cluster<U: Data + Clone>(build: impl Fn(Stream<u64>) -> Stream<U>) -> Vec<U> {
    from_the_spout(|numbers| build(numbers.shuffle()))
}

fn from_the_spout<U: Data + Clone>(build: impl Fn(Stream<u64>) -> Stream<U>) -> Vec<U> {
    let (processes, sink) = Cluster::new(2, 2, SharedStore::new()).start(|topology, _| {
        let sink = CollectSink::new();
        build(topology.new_stream("batches", FixedBatchSpout::from_batches(batches())))
            .sink("rows", sink.clone());
        sink
    });
    drain(&processes);
    assert!(processes.iter().all(|process| process.client().metrics().bytes_sent > 0));
    finish(processes);
    sink.rows()
}

#[track_caller]
fn agrees<U: Data + Clone + Ord + Debug>(build: impl Fn(Stream<u64>) -> Stream<U>) {
    let alone =
        collect_with(Config::new().workers(4), batches(), |numbers| build(numbers.shuffle())).unwrap();
    assert!(!alone.is_empty());
    assert_eq!(sorted(in_a_cluster(build)), sorted(alone));
}

fn with_worker(numbers: Stream<u64>) -> Stream<(usize, u64)> {
    numbers.each_with(Ok, |partition, number, out| {
        out.emit((partition.index, number));
        Ok(())
    })
}

#[test]
fn routing_reaches_the_workers_of_every_process() {
    cleanly(|| {
        let workers: BTreeSet<_> = in_a_cluster(with_worker).into_iter().map(|row| row.0).collect();
        assert_eq!(workers, BTreeSet::from([0, 1, 2, 3]));
        agrees(|numbers| with_worker(numbers.partition_by(|number| number % 50)));
        agrees(|numbers| with_worker(numbers.partition(|number, count| *number as usize % count)));
        agrees(|numbers| with_worker(numbers.broadcast()));
        agrees(|numbers| with_worker(numbers.global()));
        agrees(|numbers| numbers.batch_global().partition_aggregate(Count).filter(|count| *count > 0));
        agrees(|numbers| numbers.local_or_shuffle().parallelism_hint(3).map(|number| number + 1));
    });
}

#[test]
fn aggregations_see_the_whole_batch() {
    cleanly(|| {
        agrees(|numbers| numbers.aggregate(Sum));
        agrees(|numbers| numbers.partition_aggregate(Count).aggregate(Sum));
        agrees(|numbers| numbers.group_by(|number| number % 17).aggregate(Sum));
        agrees(|numbers| numbers.map(|number| number % 9).distinct());
        agrees(|numbers| numbers.clone().min_by(|number| *number).merge(numbers.max_by(|number| *number)));
        assert_eq!(in_a_cluster(|numbers| numbers.first_n(2, |a, b| b.cmp(a))), [39, 38, 2999, 2998]);
        let descending: Vec<u64> = batches().into_iter().flat_map(Iterator::rev).collect();
        assert_eq!(in_a_cluster(|numbers| numbers.sorted_by(|a, b| b.cmp(a))), descending);
    });
}

#[test]
fn joins_pair_tuples_from_different_processes() {
    cleanly(|| {
        let sides = |numbers: Stream<u64>| (numbers.clone().group_by(|n| *n), numbers.group_by(|n| n * 2));
        agrees(|numbers| {
            let (left, right) = sides(numbers);
            left.outer_join(right)
        });
        agrees(|numbers| {
            let (left, right) = sides(numbers);
            left.cogroup(right)
        });
    });
}

#[test]
fn rejected_tuples_and_static_states_work_in_every_process() {
    cleanly(|| {
        agrees(|numbers| {
            numbers.try_map(|number| u8::try_from(*number)).1.map(|rejected| rejected.to_string())
        });
        agrees(|numbers| {
            let factor = numbers.topology().new_static_state("factor", 3);
            numbers.bulk_query(&factor, |factor, numbers| Ok(numbers.iter().map(|n| n * factor).collect()))
        });
    });
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Shape {
    Dot,
    Line { length: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Drawing {
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(flatten)]
    shape: Shape,
}

#[test]
fn tuples_may_need_a_self_describing_codec_and_be_larger_than_a_frame() {
    cleanly(|| {
        let draw = |length| Drawing {
            title: (length < 4).then(|| "long".repeat(400_000)),
            shape: if length % 2 == 0 { Shape::Dot } else { Shape::Line { length } },
        };
        agrees(|numbers| numbers.map(draw).shuffle());
    });
}

#[test]
fn windows_close_in_every_process() {
    let ms = std::time::Duration::from_millis;
    for windows in [Windows::tumbling(ms(100)), Windows::sliding(ms(100), ms(25)), Windows::session(ms(5))] {
        let build = |numbers: Stream<u64>| {
            let (timed, _) =
                numbers.event_time(EventTime::lateness(ms(20)), |&n| Timestamp::from_millis(n as i64));
            let sums =
                timed.group_by(|n| n / 3 % 17).window("sums", Opaque::with_log(), windows.clone(), Sum);
            sums.closed.map(|closed| (closed.key, closed.window, closed.value))
        };
        let alone = collect_with(Config::new().workers(1), batches(), build).unwrap();
        assert!(alone.len() > 400);
        assert_eq!(sorted(from_the_spout(build)), sorted(alone));
    }
}
