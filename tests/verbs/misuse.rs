//! What types cannot catch is refused at start, with the caller's line.

use std::time::Duration;

use leister::ErrorKind;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::state::ScanCursor;

use crate::custom_state::Fixture;
use crate::support::*;

/// Makes `$misuse`, all on the line of this call, and expects `start` to name that line and the cause.
macro_rules! refused {
    ($cause:literal: $topology:ident => $misuse:expr) => {{
        let $topology = &Topology::new("misuse");
        let _ = $misuse;
        let error = $topology.clone().start(config(1)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Topology, "{error}");
        assert_says(&error, &[$cause, &format!("{}:{}:", file!(), line!())]);
    }};
}

fn numbers(topology: &Topology) -> Stream<u32> {
    topology.new_stream("numbers", scattered(&[[1]]))
}

fn request(topology: &Topology) -> Stream<u32> {
    topology.new_drpc_stream("function").map(|_| 1)
}

fn counts(all: Stream<u32>) -> MapState<u32, u64> {
    all.group_by(|&n| n).persistent_aggregate("counts", Opaque::memory(), Count)
}

fn keyed(all: Stream<u32>) -> GroupedStream<u32, u32> {
    all.group_by(|&n| n)
}

#[test]
fn a_query_changes_nothing() {
    let memory = Opaque::memory;
    refused!("changes nothing": t => request(t).persistent_aggregate("sum", memory(), Sum));
    refused!("changes nothing": t => request(t).persistent_aggregate("sum", memory(), digits()));
    refused!("changes nothing": t => keyed(request(t)).persistent_aggregate("sums", memory(), Sum));
    refused!("changes nothing": t => keyed(request(t)).persistent_each::<u8, u8>("s", memory(), |_, _, _, _| ()));
    refused!("changes nothing": t => request(t).sink("rows", CollectSink::new()));
    let open = Fixture::default().opener();
    refused!("changes nothing": t => request(t).partition_persist::<_, ()>("own", open, |_, _, _| Ok(())));
}

#[test]
fn a_request_meets_only_itself() {
    let other = |topology: &Topology| topology.new_drpc_stream("other").map(|_| 1);
    refused!("query a state instead": t => request(t).merge(numbers(t)));
    refused!("query a state instead": t => numbers(t).merge(request(t)));
    refused!("query a state instead": t => request(t).merge(other(t)));
    refused!("query a state instead": t => keyed(numbers(t)).left_join(keyed(request(t))));
}

#[test]
fn a_batch_reads_no_pages() {
    let cursors =
        |topology: &Topology| topology.new_stream("go", scattered(&[[1]])).map(|_| ScanCursor::default());
    refused!("only a function": t => cursors(t).page_query(&counts(numbers(t)), 10));
}

#[test]
fn a_function_replies_once_and_nothing_else_does() {
    refused!("can reply": t => numbers(t).reply());
    refused!("never answers": t => t.new_drpc_stream("silent"));
    refused!("already replies": t => { let all = request(t); all.clone().reply(); all.reply() });
}

#[test]
fn topologies_share_nothing() {
    let foreign = || numbers(&Topology::new("other"));
    let lookup = Topology::new("other").new_static_state("lookup", 1);
    refused!("another topology": t => numbers(t).merge(foreign()));
    refused!("another topology": t => keyed(numbers(t)).cogroup(keyed(foreign())));
    refused!("another topology": t => numbers(t).state_query(&counts(foreign()), MapGet));
    refused!("another topology": t => numbers(t).bulk_query(&lookup, |_, all| Ok(all.to_vec())));
}

#[test]
fn names_are_plain_and_unique() {
    let sink = CollectSink::new;
    refused!("1 to 48 ASCII": t => t.new_stream("two words", scattered(&[[1]])));
    refused!("1 to 48 ASCII": t => t.new_drpc_stream("").reply());
    refused!("1 to 48 ASCII": t => numbers(t).persistent_aggregate(&"x".repeat(49), Opaque::memory(), Sum));
    refused!("already in use": t => (numbers(t), t.new_tick_stream("numbers", Duration::from_secs(1))));
    refused!("already in use": t => (counts(numbers(t)), t.new_static_state("counts", ())));
    refused!("already in use": t => (request(t).reply(), t.new_function("function", |n: Stream<u8>| n)));
    refused!("already in use": t => { let all = numbers(t); all.clone().sink("s", sink()); all.sink("s", sink()) });
    assert_says(&Topology::new("a/b").start(config(1)).unwrap_err(), &["topology \"a/b\"", "1 to 48 ASCII"]);
}

#[test]
fn a_chain_that_persists_names_each_member() {
    let chain = |topology| numbers(topology).chained_agg().aggregate(Count).named("n").aggregate(Sum);
    let topologies = [Topology::new("unnamed"), Topology::new("repeated")];
    for chain in [chain(&topologies[0]), chain(&topologies[1]).named("n")] {
        chain.persistent_aggregate("totals", Opaque::memory());
    }
    for topology in topologies.clone() {
        assert_says(&topology.start(config(1)).unwrap_err(), &["needs its own name", file!()]);
    }
}

#[test]
fn arguments_are_in_range() {
    refused!("at least 1": t => numbers(t).shuffle().parallelism_hint(0));
    refused!("at least a millisecond": t => t.new_tick_stream("ticks", Duration::ZERO));
}

#[test]
fn a_topology_starts_once() {
    let topology = Topology::new("once");
    let _running = topology.clone().start(config(1)).unwrap();
    assert_says(&topology.start(config(1)).unwrap_err(), &["already been started"]);
}
