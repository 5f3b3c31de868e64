//! Filling new states from input that the job has read before.
//!
//! The spouts that feed them read again from the beginning, up to their committed positions. Those batches are ordinary
//! but for two things: their tuples go only towards the new states, and their positions are stored under other names.

use std::collections::{BTreeMap, BTreeSet};

use leister_dsl::__private::{Dues, Flow, NodeId, Plan, SpoutId, StateDef, Storage, StreamId, Verb};

use super::head::{Head, Prepared};
use super::log::{Entries, LogContents};
use super::views::declared_as;
use crate::compile::Job;
use crate::spout::Positions;
use crate::{Error, ErrorKind};

/// In place of a spout's name, which never begins so. Its partitions are the states that are being filled.
pub(super) const FILL: &str = ".fill";

/// The name under which a spout's positions in history are stored.
pub(super) fn cursor(spout: &str) -> String {
    format!("{FILL}.{spout}")
}

fn names(marks: &Positions) -> BTreeSet<String> {
    marks.iter().map(|(name, _)| name.to_owned()).collect()
}

/// The nodes that history goes through.
struct Paths {
    /// The states to fill, and all that feeds them.
    upstream: BTreeSet<NodeId>,
    /// Those states, and all that they feed.
    downstream: BTreeSet<NodeId>,
}

impl Paths {
    fn to(plan: &Plan, states: &BTreeSet<String>) -> Self {
        let own = plan.states.iter().filter(|state| states.contains(&state.name));
        let mut downstream: BTreeSet<_> = own.map(|state| state.node).collect();
        let upstream =
            downstream.iter().flat_map(|&node| plan.ancestors(node).into_iter().chain([node])).collect();
        for node in 0..plan.nodes.len() {
            if plan.parents(node).any(|parent| downstream.contains(&parent)) {
                downstream.insert(node);
            }
        }
        Self { upstream, downstream }
    }

    fn spouts(&self, plan: &Plan) -> Vec<SpoutId> {
        (0..plan.spouts.len()).filter(|&id| self.upstream.contains(&plan.spouts[id].node)).collect()
    }
}

/// Each stream of this batch with a reader that is not to get it.
pub(super) fn muted(plan: &Plan, input: &Prepared) -> Vec<(StreamId, NodeId)> {
    let Some(marks) = input.moves.get(FILL) else { return Vec::new() };
    let paths = Paths::to(plan, &names(marks));
    let streams = paths.upstream.difference(&paths.downstream).flat_map(|&node| &plan.nodes[node].outputs);
    let edges = streams.flat_map(|&stream| plan.readers(stream).map(move |reader| (stream, reader)));
    edges.filter(|(_, reader)| !paths.upstream.contains(reader)).collect()
}

/// Gives the states that are to be filled, or still being filled. `is_new` says whether a state has no stored data.
pub(super) fn admit(
    job: &Job,
    head: &Head,
    contents: &LogContents,
    is_new: &dyn Fn(&str) -> bool,
) -> Result<BTreeSet<String>, Error> {
    let plan = &*job.plan;
    let declared = &plan.declarations;
    let is_declared = |state: &&StateDef| {
        let view = if let Storage::Engine(stored) = &state.storage { stored.view.as_deref() } else { None };
        declared_as(&state.name, view).is_some_and(|name| declared.filled_states.contains(name))
    };
    let wanted: BTreeSet<_> = plan.states.iter().filter(is_declared).map(|it| it.name.clone()).collect();
    let new: BTreeSet<_> = wanted.iter().filter(|name| is_new(name) && !head.is_blank()).cloned().collect();
    let mut begun = contents.positions.get(FILL).map(names).unwrap_or_default();
    begun.retain(|name| {
        let has = |name: &String| plan.states.iter().any(|state| state.name == *name);
        has(name) || declared.renamed_states.iter().any(|(old, new)| old == name && has(new))
    });
    let Some(first) = begun.first() else {
        check_corrections(plan, head, &new)?;
        return check(job, &new, &|name| !is_new(name), &head.sinks).map(|()| new);
    };
    let is_known = |&id: &SpoutId| head.spouts.contains_key(&plan.spouts[id].name);
    if !new.is_empty()
        || !begun.is_subset(&wanted)
        || !Paths::to(plan, &begun).spouts(plan).iter().all(is_known)
    {
        let message = format!(
            "state \"{first}\" is half filled; keep its name, its spouts and its `fill_state` until it is whole, and \
             fill no other state meanwhile, or drop it"
        );
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    // What the states feed has been stored since the fill began.
    check(job, &begun, &|_| false, &BTreeSet::new()).map(|()| begun)
}

/// Which batch an earlier correction was in is not stored, so it could not take its place among the tuples again.
fn check_corrections(plan: &Plan, head: &Head, states: &BTreeSet<String>) -> Result<(), Error> {
    let is_old = |name: &String| {
        head.spouts.contains_key(name) || plan.declarations.renamed_spouts.iter().any(|(_, new)| new == name)
    };
    for (id, node) in plan.nodes.iter().enumerate() {
        if matches!(node.verb, Verb::CorrectFrom | Verb::CorrectWith)
            && let Some(state) =
                node.uses.map(|state| &plan.states[state].name).filter(|it| states.contains(*it))
            && let Some(spout) =
                plan.spouts.iter().find(|it| is_old(&it.name) && plan.ancestors(id).contains(&it.node))
        {
            let message = format!(
                "state \"{state}\" cannot be filled from history: it would lack the corrections of spout \"{}\"; merge \
                 those into its input, or correct it only from a later start on",
                spout.name
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
    }
    Ok(())
}

/// Refuses a fill that would not be exact.
fn check(
    job: &Job,
    states: &BTreeSet<String>,
    is_old: &dyn Fn(&str) -> bool,
    old_sinks: &BTreeSet<String>,
) -> Result<(), Error> {
    let Some(first) = states.first() else { return Ok(()) };
    let plan = &*job.plan;
    let paths = Paths::to(plan, states);
    let refuse = |cause: String| {
        Err(Error::new(
            ErrorKind::Mismatch,
            format!("state \"{first}\" cannot be filled from history: {cause}"),
        ))
    };
    let second_spout = "declare `add_state`, and feed it from a spout of its own";
    if job.settings.processes > 1 || job.settings.joins {
        return refuse("the job is a cluster; run it in one process until the state is whole".to_owned());
    }
    if let Some(id) = paths.spouts(plan).into_iter().find(|&id| !job.rereads[id]) {
        let name = &plan.spouts[id].name;
        return refuse(format!(
            "spout \"{name}\" cannot read its input again; declare `add_state`, and use `seed_with`"
        ));
    }
    for &id in paths.upstream.union(&paths.downstream) {
        let node = &plan.nodes[id];
        let is_upstream = paths.upstream.contains(&id);
        let own = plan.states.iter().find(|state| state.node == id);
        let used = node.uses.map(|state| &plan.states[state]).filter(|state| {
            plan.nodes[state.node].flow == Flow::Batches && !paths.downstream.contains(&state.node)
        });
        let has_timers = |state: &StateDef| match &state.storage {
            Storage::Engine(stored) => matches!(stored.dues, Dues::Timers | Dues::Cells),
            _ => false,
        };
        if matches!(node.verb, Verb::EventTime | Verb::ProcessingTime) || own.is_some_and(has_timers) {
            return refuse(format!("{node} follows time, which stands still meanwhile; {second_spout}"));
        }
        if let Some(StateDef { name, .. }) = used {
            return refuse(format!("{node} would use state \"{name}\" as it is now; {second_spout}"));
        }
        let Some(StateDef { name, storage, .. }) = own else { continue };
        if matches!(storage, Storage::Custom(_)) {
            return refuse(format!("\"{name}\" is a custom `State`; {second_spout}"));
        }
        if matches!(storage, Storage::Engine(_)) && is_old(name)
            || is_upstream && !paths.downstream.contains(&id)
        {
            return refuse(format!(
                "the input would pass through state \"{name}\" again; give the new state a copy of that step under \
                 another name, and declare `fill_state` for both"
            ));
        }
    }
    // Dead letters of the new states are new rows, so a sink that is there already may get those.
    let mut fed: BTreeSet<NodeId> =
        plan.states.iter().filter(|state| states.contains(&state.name)).map(|state| state.node).collect();
    for (id, node) in plan.nodes.iter().enumerate() {
        let inputs = node.inputs.iter().map(|&stream| &plan.streams[stream]).filter(|it| !it.is_side_output);
        if inputs.map(|it| it.source).chain(node.inbound.map(|it| it.sender)).any(|it| fed.contains(&it)) {
            fed.insert(id);
        }
    }
    match plan.sinks.iter().find(|sink| old_sinks.contains(&sink.name) && fed.contains(&sink.node)) {
        Some(sink) => refuse(format!("sink \"{}\" would get the history too; give it a new name", sink.name)),
        None => Ok(()),
    }
}

/// Makes the log list the states to fill. If the fill is a new one or none, it forgets how far an earlier one got.
pub(super) fn note(states: &BTreeSet<String>, contents: &mut LogContents, entries: &mut Entries) {
    let before = contents.positions.remove(FILL).as_ref().map(names).unwrap_or_default();
    before.difference(states).for_each(|state| entries.position(FILL, state, None));
    if before.is_disjoint(states) {
        for (name, positions) in contents.positions.extract_if(.., |name, _| name.starts_with(FILL)) {
            positions.iter().for_each(|(partition, _)| entries.position(&name, partition, None));
        }
    }
    for state in states {
        entries.position(FILL, state, Some("true"));
        contents.positions.entry(FILL.to_owned()).or_default().set_json(state, Some("true".to_owned()));
    }
}

/// A fill, as one attempt's spouts see it.
pub(super) struct Fill {
    marks: Positions,
    /// The spouts that read history, each with its positions there.
    pub cursors: BTreeMap<SpoutId, Positions>,
    /// By spout, where the job is.
    pub ends: Vec<Positions>,
    /// It stands still, so that no partition of the paused spouts counts as idle.
    pub clock: Option<i64>,
    pub is_done: bool,
}

impl Fill {
    pub(super) fn of(plan: &Plan, contents: &LogContents) -> Option<Self> {
        let marks = contents.positions.get(FILL)?.clone();
        let stored = |name: &str| contents.positions.get(name).cloned().unwrap_or_default();
        let spouts = Paths::to(plan, &names(&marks)).spouts(plan);
        let cursors = spouts.into_iter().map(|id| (id, stored(&cursor(&plan.spouts[id].name)))).collect();
        let ends = plan.spouts.iter().map(|spout| stored(&spout.name)).collect();
        tracing::info!("filling {:?} from history", names(&marks));
        Some(Self { marks, cursors, ends, clock: None, is_done: false })
    }

    /// Makes `input` a batch of history. The last one forgets the fill.
    pub(super) fn mark(&mut self, plan: &Plan, input: &mut Prepared, is_last: bool) {
        let forget = |positions: &Positions| {
            let mut moves = Positions::new();
            positions.iter().for_each(|(partition, _)| moves.set_json(partition, None));
            moves
        };
        for (&id, positions) in &mut self.cursors {
            let name = &plan.spouts[id].name;
            let moves = input.moves.remove(name).unwrap_or_default();
            positions.follow_with(&moves);
            input.moves.insert(cursor(name), if is_last { forget(positions) } else { moves });
        }
        input.moves.insert(FILL.to_owned(), if is_last { forget(&self.marks) } else { self.marks.clone() });
        self.is_done = is_last;
        if is_last {
            tracing::info!("all history is read for {:?}", names(&self.marks));
        }
    }
}
