//! The topology of a case.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use leister::Function;
use leister::prelude::*;
use leister::sink::CollectSink;
use serde::{Deserialize, Serialize};

use super::case::{Case, FunctionFault};
use crate::support::{Rig, Source, Tuple, panic_quietly};

/// An entry of some state.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Row {
    /// A key's tuples, in the order in which its reducer got them.
    Trail(u32, Vec<Tuple>),
    Count(u32, u64),
    Derived(u32, u64),
    Read(u32, u64),
}

/// The topology, and a function that reads all of its states.
pub fn build(
    case: &Case,
    rig: &Rig,
    source: &Source,
    sink: &CollectSink<Tuple>,
    calls: &Arc<AtomicUsize>,
) -> (Topology, Function<(), Row>) {
    let topology = Topology::new("property");
    let faults = case.function_faults.clone();
    let calls = calls.clone();
    if !case.is_exact() {
        topology.accept_inexact();
    }
    let mut tuples = topology.new_stream("source", source.clone()).try_each(move |tuple, out| {
        match faults.get(&calls.fetch_add(1, Ordering::Relaxed)) {
            Some(FunctionFault::Error) => anyhow::bail!("an injected error"),
            Some(FunctionFault::Panic) => panic_quietly("an injected panic"),
            Some(FunctionFault::Delay) => std::thread::sleep(Duration::from_millis(3)),
            None => {}
        }
        out.emit(tuple);
        Ok(())
    });
    if case.shape.fork_and_merge {
        let thirds = tuples.clone().filter(|tuple| tuple.offset % 3 == 0);
        tuples = tuples.filter(|tuple| tuple.offset % 3 != 0).merge(thirds);
    }
    tuples.clone().sink("sink", sink.clone());

    let append = fold(Vec::new(), Vec::push);
    let trails =
        tuples.clone().group_by(key).persistent_aggregate("trails", rig.spec(case.states[0]), append);
    let spec = rig.spec(case.states[1]);
    let counted = if case.shape.shuffle { tuples.clone().shuffle() } else { tuples.clone() };
    let counts = counted.group_by(key).persistent_aggregate("counts", spec.clone(), Count);

    let sum =
        |name, pairs: Stream<(u32, u64)>| pairs.group_by_key().persistent_aggregate(name, spec.clone(), Sum);
    let mut sums = vec![(counts.clone(), Row::Count as fn(u32, u64) -> Row)];
    if case.shape.derived {
        sums.push((
            sum("derived", counts.new_values_stream().map(|(key, count)| (key % 3, count))),
            Row::Derived,
        ));
    }
    if case.shape.reads {
        let read = tuples.state_query_by(&counts, key).map(|(tuple, count)| (tuple.key, count.unwrap_or(0)));
        sums.push((sum("reads", read), Row::Read));
    }

    let everything = topology.new_function("everything", |request: Stream<()>| {
        let trails =
            request.clone().state_query(&trails, MapScan).map(|((), key, trail)| Row::Trail(key, trail));
        sums.into_iter().fold(trails, |rows, (state, row)| {
            rows.merge(request.clone().state_query(&state, MapScan).map(move |((), key, sum)| row(key, sum)))
        })
    });
    (topology, everything)
}

fn key(tuple: &Tuple) -> u32 {
    tuple.key
}
