//! Builds a scenario's topology, with the public verbs.

use leister_dsl::__private::TypedRequest;

use super::faults::INJECTED;
use super::oracle::{digest, extend_trail, toggle_key};
use super::own_state::OwnState;
use super::process::ProcessId;
use super::scenario::{NewRequest, Pair, Query};
use super::scenario::{Scenario, StateChoice, Table, Tuple};
use super::sinks::{FakeSink, OUTBOX, STAGING};
use super::spout::FakeSpout;
use super::store::FakeStore;
use super::tally::Case;
use super::world::world;
use crate::aggregate::{Count, Sum, fold};
use crate::state::{MapGet, MapState, NonTransactional, Opaque, Slot, StateSpec, Transactional};
use crate::{Emitter, Guarantee, Stream, Topology};

/// Returns the topology, and the function that answers each query.
pub(super) fn build(scenario: &Scenario, process: ProcessId) -> (Topology, Vec<(Query, NewRequest)>) {
    let topology = Topology::new("simulation");
    if scenario.may_over_count(Table::Counts) {
        topology.accept_inexact();
    }
    let tuples = topology.new_stream("tuples", FakeSpout::new(process)).try_each(unreliable);
    let by_key = || tuples.clone().group_by(|tuple| tuple.key);
    let trail = fold(0, |trail: &mut u64, tuple| {
        extend_trail(trail, tuple);
        if world().strikes(200) {
            world().note(Case::FunctionPanicked);
            // Unlike `panic!`, this prints nothing.
            std::panic::resume_unwind(Box::new(INJECTED));
        }
    });
    let trails =
        by_key().persistent_aggregate(Table::Trails.name(), spec(&scenario.states[0], process), trail);
    let look_up =
        |keys: Stream<Vec<u8>>| keys.flat_map(|keys| keys).state_query(&trails, MapGet).try_each(unreliable);

    let mut queries = Vec::new();
    for choice in &scenario.states {
        let table = choice.table;
        let name = choice.table.name();
        let spec = spec(choice, process);
        let state: MapState<u8, u64> = match table {
            Table::Trails => trails.clone(),
            Table::Counts => by_key().persistent_aggregate(name, spec, Count),
            Table::Echoes => {
                let echoes = trails.new_values_stream().map(|(key, trail)| (key / 3, digest(Some(trail))));
                echoes.group_by_key().persistent_aggregate(name, spec, Sum)
            }
            Table::Reads => {
                let reads = tuples.clone().map(|tuple| tuple.key).state_query(&trails, MapGet);
                reads
                    .map(|(key, trail)| (key, digest(trail)))
                    .group_by_key()
                    .persistent_aggregate(name, spec, Sum)
            }
            Table::Toggles => tuples.clone().group_by(toggle_key).persistent_each(name, spec, toggle).0,
            Table::Own => {
                let kind = choice.kind;
                let (own, _) = tuples.clone().partition_by(|tuple| tuple.key).partition_persist::<_, ()>(
                    name,
                    move |_| Ok(OwnState::new(process, kind)),
                    |state, tuples, _| state.update(tuples),
                );
                let read = |own: &OwnState, rows: &[(u8, Option<u64>)]| {
                    rows.iter().map(|row| own.get(row.0)).collect()
                };
                let pair =
                    topology.new_function::<_, Pair>(name, |keys| look_up(keys).bulk_query(&own, read));
                queries.push((
                    Query::Pair(table),
                    new_request(&topology, move |keys| TypedRequest::call(&pair, keys)),
                ));
                continue;
            }
        };
        let scanned = state.clone();
        queries.push((Query::Scan(table), new_request(&topology, move |_| TypedRequest::scan(&scanned))));
        if scenario.states.last().is_some_and(|last| last.table == table) {
            let pair = topology
                .new_function::<_, Pair>(name, |keys| look_up(keys).state_query_by(&state, |row| row.0));
            queries.push((
                Query::Pair(table),
                new_request(&topology, move |keys| TypedRequest::call(&pair, keys)),
            ));
        }
    }

    if scenario.staging_sink {
        tuples.clone().map(|tuple| tuple.id).sink("staging", FakeSink { process, index: STAGING });
    }
    if scenario.outbox_sink {
        trails
            .new_values_stream()
            .map(|(_, trail)| trail)
            .sink("outbox", FakeSink { process, index: OUTBOX });
    }
    super::timed::add(scenario, process, &tuples, &trails);
    (topology, queries)
}

fn spec(choice: &StateChoice, process: ProcessId) -> StateSpec {
    let store = FakeStore { process, number: choice.store };
    match choice.kind {
        Guarantee::Opaque => Opaque::in_store(store),
        Guarantee::Transactional => Transactional::in_store(store),
        _ => NonTransactional::in_store(store),
    }
}

fn unreliable<T>(tuple: T, out: &mut Emitter<'_, T>) -> anyhow::Result<()> {
    world().hazard(100, Case::FunctionFailed).map(|()| out.emit(tuple))
}

fn toggle(_: &u8, slot: &mut Slot<'_, u8, u64>, tuple: Tuple, _: &mut Emitter<'_, ()>) {
    if slot.remove().is_none() {
        slot.set(tuple.id);
    }
}

fn new_request<T>(topology: &Topology, make: impl Fn(Vec<u8>) -> TypedRequest<T> + 'static) -> NewRequest {
    let topology = topology.clone();
    Box::new(move |keys| {
        let request = make(keys).request.unwrap();
        (request.function_in(&topology).unwrap(), request)
    })
}
