//! The values are those that the first release stored for the same topologies.

use std::time::Duration;

use crate::Stream;
use crate::compile::Stores;
use crate::executor::Executor;
use crate::prelude::*;
use crate::sink::CollectSink;
use crate::time::{EventTime, TimedGroups, Timestamp, Windows};

const SECOND: Duration = Duration::from_secs(1);

/// The topology also has a state that needs exact replays.
fn fingerprint(build: impl FnOnce(Stream<u64>, &MapState<u64, u64>)) -> u64 {
    let topology = Topology::new("pinned");
    let numbers = topology.new_stream("numbers", FixedBatchSpout::new(2, 1..=3_u64));
    numbers.clone().group_by(|n| *n).persistent_aggregate("skips", Transactional::memory(), Count);
    let counts = numbers.clone().group_by(|n| *n).persistent_aggregate("counts", Opaque::memory(), Count);
    build(numbers, &counts);
    let settings = Config::new().general_path(true).settings;
    Executor::new(&topology, settings, &Stores::new(None, None), 1).unwrap().run.job.exact_shape.unwrap()
}

fn timed(numbers: Stream<u64>) -> TimedGroups<u64, u64> {
    let (timed, _) = numbers.event_time(EventTime::lateness(SECOND), |&n| Timestamp::from_millis(n as i64));
    timed
        .clone()
        .merge(timed)
        .filter(|_| true)
        .dedup("ids", Opaque::memory(), SECOND, |n| *n)
        .group_by(|n| *n)
}

#[test]
fn verbs_without_state_keep_their_fingerprints() {
    let per_tuple = fingerprint(|numbers, _| {
        let (numbers, _) = numbers.each(|n, out| out.emit(n)).map(|n| n).try_map(|&n| anyhow::Ok(n));
        let numbers = numbers.filter(|_| true).filter_map(Some).flat_map(Some).peek(|_| {});
        let numbers =
            numbers.try_each::<u64>(|_, _| Ok(())).each_with::<(), u64>(|_| Ok(()), |_, _, _| Ok(()));
        numbers.sink("out", CollectSink::new());
    });
    let routing = fingerprint(|numbers, _| {
        let numbers = numbers.shuffle().parallelism_hint(2).local_or_shuffle().partition_by(|n| *n);
        let _ = numbers.partition(|_, _| 0).broadcast().global().global().batch_global().parallelism_hint(1);
    });
    let per_batch = fingerprint(|numbers, _| {
        let sums = numbers.aggregate(Sum).aggregate_of(|n| *n, Sum).partition_aggregate(Count);
        let _ = sums.first_n(1, Ord::cmp).sorted_by(Ord::cmp).min_by(|n| *n).max_by(|n| *n).distinct();
    });
    let per_group = fingerprint(|numbers, _| {
        let groups = || numbers.clone().group_by(|n| *n);
        let _ = groups()
            .map(|n| n)
            .each(|_, n, out| out.emit(n))
            .aggregate(Sum)
            .group_by_key()
            .aggregate_of(|n| *n, Sum);
        let _ = groups().partition_aggregate(Count).aggregate(fold(0_u64, |total, n| *total += n));
        let _ = numbers.clone().group_each(|n, out| out.emit_owned(n, ())).into_stream();
        let _ = (groups().cogroup(groups()), groups().join(groups()), groups().left_join(groups()));
        let _ = (
            groups().right_join(groups()),
            groups().outer_join(groups()),
            numbers.clone().merge(numbers.clone()),
        );
    });
    assert_eq!(
        [per_tuple, routing, per_batch, per_group],
        [1880387274167341, 8922228449970339, 546302184197816, 1926579084924938]
    );
}

#[test]
fn verbs_with_state_keep_their_fingerprints() {
    let states = fingerprint(|numbers, counts| {
        numbers.clone().persistent_aggregate("total", Opaque::memory(), Sum);
        numbers.clone().persistent_aggregate("folded", Opaque::memory(), fold(0_u64, |total, n| *total += n));
        let _ = numbers.clone().group_by(|n| *n).persistent_each::<u64, ()>(
            "each",
            Opaque::memory(),
            |_, _, _, _| {},
        );
        let _ = (counts.new_values_stream(), numbers.clone().state_query(counts, MapGet));
        let _ =
            (numbers.clone().state_query(counts, MapScan), numbers.clone().state_query_by(counts, |n| *n));
        let _ = numbers.clone().group_by(|n| *n).state_query(counts, MapGet);
        counts.correct_from(numbers.map(|n| (n, None)));
    });
    let windows = fingerprint(|numbers, _| {
        let groups = timed(numbers.clone());
        let tumbling = groups.clone().window("tumbling", Opaque::memory(), Windows::tumbling(SECOND), Count);
        let _ = numbers.clone().state_query(&tumbling.open, MapGet);
        let _ = groups.clone().window("sessions", Opaque::memory(), Windows::session(SECOND), Count);
        let _ = numbers.processing_time().window("count", Opaque::memory(), Windows::count(2), Count);
    });
    let joins = fingerprint(|numbers, _| {
        let groups = timed(numbers);
        let _ = groups.clone().join_within("inner", Opaque::memory(), groups.clone(), SECOND, SECOND);
        let _ = groups.clone().left_join_within("left", Opaque::memory(), groups.clone(), SECOND, SECOND);
        let (sorted, _) = groups.map(|n| n).in_order("sorted", Opaque::memory());
        let _ = sorted.clone().into_stream();
        let _ = sorted.persistent_each::<u64, ()>(
            "timers",
            Opaque::memory(),
            |_, _, _, _, _| {},
            |_, _, _, _| {},
        );
    });
    assert_eq!([states, windows, joins], [551844859201698, 364394128657940, 1443460470776632]);
}

#[cfg(feature = "views")]
#[test]
fn views_keep_their_fingerprint() {
    let views = fingerprint(|_, counts| {
        let view = counts.view().filter(|_, _| true).map(|_, n| n);
        let groups = || view.clone().regroup(|key, n| (n, key));
        groups()
            .count()
            .join(groups().sum())
            .left_join(groups().reduce(|_, all| all.len()))
            .materialize("joined");
        view.clone().flat_map(|key, n| Some((key, n))).top(1, |n| *n).materialize("lists");
        view.top(1, |_, n| *n).materialize("ranks");
    });
    assert_eq!(views, 8687564357000262);
}
