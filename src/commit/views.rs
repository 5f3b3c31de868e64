//! Refuses a change to a job that would leave a durable view, or what it feeds, silently wrong.

use std::collections::BTreeMap;

use leister_dsl::__private::{NodeId, Plan, STREAM_VIEW, Storage, Verb};

use super::head::{Head, StateEntry};
use crate::{Error, ErrorKind};

type States = BTreeMap<String, StateEntry>;

pub(super) fn states_of<'a>(view: &str, states: &'a States) -> Vec<(&'a String, bool, &'a Option<String>)> {
    let own = states.iter().filter(|(_, entry)| entry.view.as_deref() == Some(view));
    own.map(|(name, entry)| (name, entry.rows, &entry.step)).collect()
}

/// The name by which a state is added and dropped. A view of a state needs no declaration, since it can be rebuilt.
pub(super) fn declared_as<'a>(state: &'a str, view: Option<&'a str>) -> Option<&'a str> {
    view.map_or(Some(state), |view| view.strip_suffix(STREAM_VIEW))
}

/// `states` are the job's, and `is_new` says whether one of them has no stored data.
pub(super) fn check(
    plan: &Plan,
    head: &Head,
    states: &States,
    is_new: &dyn Fn(&str) -> bool,
) -> Result<(), Error> {
    let refuse = |message: String| Err(Error::new(ErrorKind::Mismatch, message));
    let differs = |view: &str| states_of(view, &head.states) != states_of(view, states);
    // A state in memory is neither stored nor new.
    let is_new = |name: &str| states.contains_key(name) && is_new(name);
    let is_stored = |view: &str| !states_of(view, &head.states).is_empty();
    for (view, source) in &plan.view_sources {
        if is_stored(view) && (differs(view) || is_new(&plan.states[*source].name)) {
            return refuse(format!(
                "the durable view \"{view}\" was stored with other steps or from another state; raise its version"
            ));
        }
    }
    for state in &plan.states {
        let Some(entry) = states.get(&state.name) else { continue };
        let Some(view) = &entry.view else { continue };
        if let Some(name) = view.strip_suffix(STREAM_VIEW) {
            if is_stored(view) && differs(view) {
                return refuse(format!(
                    "the view \"{name}\" was stored with other steps, and cannot be rebuilt from its stream; give it a \
                     new name, and declare `fill_state` for that and `drop_state(\"{name}\")`"
                ));
            }
            if is_new(&state.name)
                && let Some(source) = unseen_rows(plan, state.node, &|name| is_new(name) || head.is_blank())
            {
                return refuse(format!(
                    "the view \"{name}\" would lack the rows that state \"{source}\" starts with; use that state's \
                     `durable_view`"
                ));
            }
        }
        if plan.nodes[state.node].verb != Verb::RetractStream || !is_new(&state.name) || head.is_blank() {
            continue;
        }
        let is_fed = |node: NodeId| plan.ancestors(node).contains(&state.node);
        let sinks = plan.sinks.iter().filter(|sink| head.sinks.contains(&sink.name) && is_fed(sink.node));
        let old = plan.states.iter().filter(|it| states.contains_key(&it.name) && !is_new(&it.name));
        let fed = old.filter(|it| is_fed(it.node)).map(|it| &it.name);
        if let Some(name) = sinks.map(|sink| &sink.name).chain(fed).next() {
            return refuse(format!(
                "the new view \"{view}\" would insert all its rows into \"{name}\", and retract none of the earlier ones; \
                 give \"{name}\" a new name, and empty its table if it has one"
            ));
        }
    }
    Ok(())
}

/// A state whose `retract_stream` feeds `node`, and can retract rows that `node` has not seen.
fn unseen_rows<'a>(plan: &'a Plan, node: NodeId, is_empty: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    let ancestors = plan.ancestors(node).into_iter().map(|node| &plan.nodes[node]);
    let sources = ancestors.filter(|node| node.verb == Verb::RetractStream).filter_map(|node| node.uses);
    let mut sources = sources.map(|state| &plan.states[state]);
    let source = sources.find(|state| match &state.storage {
        Storage::Engine(stored) => stored.seed.is_some() || !is_empty(&state.name),
        _ => !is_empty(&state.name),
    });
    source.map(|state| &*state.name)
}
