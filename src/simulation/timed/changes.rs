//! Durable views and streams of changes, which give the same rows as the view in memory.

use super::Row;
use super::recompute::sorted;
use crate::state::{MapState, StateSpec};
use crate::view::DurableView;
use crate::{Change, Stream};

pub(super) fn listed(
    trails: &MapState<u8, u64>,
    name: &str,
    spec: StateSpec,
    of_stream: bool,
) -> Stream<Row> {
    let lists =
        |view: DurableView<u8, u64>| view.regroup(|key, trail| (key % 2, trail)).reduce(|_, all| sorted(all));
    if !of_stream {
        let state = lists(trails.durable_view(name, 1)).materialize();
        return state.changes_stream().map(|(key, trails)| Row::Changed(key, trails));
    }
    let copy = trails.changes_stream().persistent_upsert(name, spec);
    lists(copy.retract_stream().into_view(name)).retract_stream().filter_map(|change| match change {
        Change::Insert((key, trails)) => Some(Row::Changed(key, Some(trails))),
        Change::Retract(_) => None,
    })
}
