//! Decides how each state survives a replay, and refuses a topology that could not be exact.

use leister_dsl::__private::{Dues, Flow, Plan, StateId};

use super::job::{Job, Replay, Stored};
use crate::store::KEY_GROUPS;
use crate::{Error, ErrorKind, Guarantee};

/// How a state survives a replay on the general path.
///
/// Skipping is right only if the replay gives every key the same tuples in the same order, and nothing needs the
/// value from before the batch. A transactional state that cannot count on that keeps an undo record instead.
pub(super) fn replay(plan: &Plan, state: &Stored) -> Replay {
    let repeatable = plan.ancestors(plan.states[state.id].node).iter().all(|&node| {
        let node = &plan.nodes[node];
        node.traits.repeatable || node.sends_to.is_some()
    });
    let skips = state.def.replayable
        && repeatable
        // History is not cut the same way twice.
        && !plan.declarations.filled_states.contains(&state.name)
        && !used_by_batches(plan, state.id)
        && !plan.is_read(state.def.rejected);
    match state.def.kind {
        // A state must go back with its time index.
        _ if state.def.has_rows || state.def.dues != Dues::Unused => Replay::Undo,
        Guarantee::NonTransactional => Replay::ApplyAgain,
        Guarantee::Transactional if skips => Replay::Skip,
        _ => Replay::Undo,
    }
}

pub(super) fn check(job: &Job) -> Result<(), Error> {
    let log = job.log_store.capabilities();
    let mut stores = job.stored.iter().map(|state| &state.store).chain([&job.log_store]);
    if let Some(store) = stores.find(|store| job.settings.processes > 1 && !store.capabilities().shared) {
        return Err(crate::config::not_for_clusters(&store.location()));
    }
    if let Some(state) = job.custom.first().filter(|_| job.settings.joins) {
        let message = "a `State` of your own has fixed partitions, so it needs `cluster` instead of `join`";
        return Err(
            Error::new(ErrorKind::Topology, message).at(&job.plan.nodes[job.plan.states[state.id].node])
        );
    }
    if job.checkpoints.is_some() && job.settings.total_workers() > KEY_GROUPS as usize {
        let message = format!("with checkpoints, a job has at most {KEY_GROUPS} workers in all");
        return Err(Error::new(ErrorKind::Config, message));
    }
    if !log.fencing {
        inexact(
            job,
            format_args!("the batch log is in {}, which cannot fence an older run", job.log_store.location()),
        )?;
    }
    for state in job.stored.iter().filter(|state| state.map.name != state.name) {
        if job.plan.states.iter().any(|other| other.name == state.map.name) {
            let message = format!("it needs the name \"{}\" too; rename the other state", state.map.name);
            return Err(
                Error::new(ErrorKind::Topology, message).at(&job.plan.nodes[job.plan.states[state.id].node])
            );
        }
    }
    for state in job.stored_states() {
        let store = state.store.capabilities();
        let kind = if state.def.has_rows { Guarantee::Opaque } else { state.def.kind };
        check_state(job, state.id, kind, store.durable)?;
        if !store.fencing {
            let name = &state.name;
            let location = state.store.location();
            inexact(job, format_args!("state \"{name}\" is in {location}, which cannot fence an older run"))?;
        }
    }
    for state in &job.custom {
        check_state(job, state.id, state.traits.guarantee, state.traits.durable)?;
        if state.traits.guarantee == Guarantee::Transactional && used_by_batches(&job.plan, state.id) {
            let name = &job.plan.states[state.id].name;
            let cause = "so a replay would read what the failed attempt wrote; make the state opaque";
            inexact(
                job,
                format_args!("batches read the transactional state \"{name}\", which cannot undo, {cause}"),
            )?;
        }
    }
    Ok(())
}

fn used_by_batches(plan: &Plan, state: StateId) -> bool {
    plan.nodes.iter().any(|node| node.flow == Flow::Batches && node.uses == Some(state))
}

fn check_state(job: &Job, state: StateId, kind: Guarantee, durable: bool) -> Result<(), Error> {
    let plan = &job.plan;
    let def = &job.plan.states[state];
    let at = |error: Error| error.at(&plan.nodes[def.node]);
    if durable != job.log_store.capabilities().durable {
        let (state, log) = if durable { ("is durable", "is not") } else { ("is lost at exit", "is not") };
        let message = format!(
            "the state {state} and the batch log in {} {log}, so a restart would miss or repeat input; \
             keep both durable, or neither",
            job.log_store.location()
        );
        return Err(at(Error::new(ErrorKind::Topology, message)));
    }

    let ancestors = plan.ancestors(def.node);
    for (spout, &guarantee) in
        plan.spouts.iter().zip(&job.spouts).filter(|(spout, _)| ancestors.contains(&spout.node))
    {
        let pair =
            format!("the {guarantee} spout \"{}\" feeds the {kind} state \"{}\"", spout.name, def.name);
        match (guarantee, kind) {
            (Guarantee::NonTransactional, _) => inexact(
                job,
                format_args!("{pair}, and cannot replay a batch; use a transactional or opaque spout"),
            ),
            _ if job.fast_path => Ok(()),
            (_, Guarantee::NonTransactional) => inexact(
                job,
                format_args!("{pair}, which would count a replayed batch twice; make the state opaque"),
            ),
            (Guarantee::Opaque, Guarantee::Transactional) => {
                let message =
                    format!("{pair}, which would miss tuples when a replay differs; make the state opaque");
                Err(Error::new(ErrorKind::Topology, message))
            }
            _ => Ok(()),
        }
        .map_err(at)?;
    }
    Ok(())
}

fn inexact(job: &Job, cause: std::fmt::Arguments<'_>) -> Result<(), Error> {
    if job.plan.declarations.inexact {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Topology,
        format_args!("{cause}, or accept inexact results with `Topology::accept_inexact`"),
    ))
}
