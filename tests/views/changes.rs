//! Streams of insertions and retractions.

use leister::Change::{self, Insert, Retract};
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, TestSpout, collect};
use leister::view::DurableView;

use crate::support::assert_refused;

#[test]
fn a_keys_changes_are_netted_within_a_batch() {
    let batches = [
        vec![('a', Some(1)), ('a', Some(2)), ('b', Some(1)), ('b', None), ('c', None)],
        vec![('a', None), ('a', Some(2))],
        vec![('a', Some(1))],
        vec![('a', None)],
    ];
    let table = |writes: Stream<_>| writes.persistent_upsert("table", Opaque::memory());
    let expected = [Insert(('a', 2)), Retract(('a', 2)), Insert(('a', 1)), Retract(('a', 1))];
    assert_eq!(collect(batches.clone(), |writes| table(writes).retract_stream()).unwrap(), expected);
    assert_eq!(collect(batches, |it| table(it).durable_view("view", 1).retract_stream()).unwrap(), expected);
}

#[test]
fn a_key_that_expires_is_retracted() {
    let input = TestSpout::new();
    let output = CollectSink::new();
    let second = std::time::Duration::from_secs(1);
    let (mut driver, ()) = Driver::start(|topology| {
        let table = topology.new_stream("in", input.clone()).persistent_upsert("table", Opaque::memory());
        table.ttl(second).retract_stream().sink("out", output.clone());
    })
    .unwrap();
    driver.feed(&input, [('a', Some(1))]).unwrap();
    driver.restart().unwrap();
    driver.advance(second).unwrap();
    assert_eq!(output.rows(), [Insert(('a', 1)), Retract(('a', 1))]);
}

#[test]
fn a_row_that_was_never_inserted_stops_the_job() {
    let changes = [[Insert(('a', 1))], [Retract(('a', 2))]];
    assert_refused(
        collect(changes, |it| it.into_view("view").max().retract_stream()),
        "only what it has inserted",
    );
}

#[test]
fn a_view_of_a_stream_is_declared_like_a_state() {
    let input = TestSpout::<Change<(char, u32)>>::new();
    let view = |topology: &Topology, name: &str| -> DurableView<char, u32> {
        topology.new_stream("in", input.clone()).into_view(name)
    };
    let (mut driver, _) = Driver::start(|topology| view(topology, "old").count().materialize()).unwrap();
    driver.feed(&input, [Insert(('a', 5)), Insert(('a', 6))]).unwrap();
    let config = Driver::config;
    assert_refused(
        driver.restart_with(config(), |it| view(it, "old").sum().materialize()),
        "cannot be rebuilt",
    );
    assert_refused(
        driver.restart_with(config(), |it| view(it, "old").sum().max().materialize()),
        "cannot be rebuilt",
    );
    assert_refused(
        driver.restart_with(config(), |it| view(it, "new").sum().materialize()),
        "add_state(\"new\")",
    );
    let filled = |topology: &Topology| view(topology.fill_state("new"), "new").sum().materialize();
    assert_refused(driver.restart_with(config(), filled), "drop_state(\"old\")");
    let sums = driver.restart_with(config(), move |topology| filled(topology.drop_state("old"))).unwrap();
    driver.feed(&input, [Retract(('a', 5))]).unwrap();
    assert_eq!(driver.get(&sums, 'a').unwrap(), Some(6));
}

#[test]
fn what_would_miss_earlier_rows_is_refused() {
    let input = TestSpout::<(char, Option<u32>)>::new();
    let output = CollectSink::new();
    let table =
        |it: &Topology| it.new_stream("in", input.clone()).persistent_upsert("table", Opaque::memory());
    let publish = |it: &Topology, version| {
        table(it).durable_view("view", version).retract_stream().sink("out", output.clone())
    };
    let (mut driver, ()) = Driver::start(|topology| publish(topology, 1)).unwrap();
    driver.feed(&input, [('a', Some(1))]).unwrap();
    driver.restart().unwrap();
    driver.run().unwrap();
    assert_eq!(output.rows(), [Insert(('a', 1))]);

    assert_refused(driver.restart_with(Driver::config(), |it| publish(it, 2)), "give \"out\" a new name");
    let late = |it: &Topology| {
        table(it.add_state("sum").drop_sink("out")).retract_stream().into_view("sum").sum().materialize()
    };
    assert_refused(driver.restart_with(Driver::config(), late), "use that state's `durable_view`");
    let seeded = |it: &Topology| {
        table(it).seed_with(|| Ok([('a', 1)])).retract_stream().into_view("sum").sum().materialize()
    };
    assert_refused(Driver::start(seeded), "use that state's `durable_view`");
}
