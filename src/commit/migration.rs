//! Compares a topology with its log. Every difference is either harmless, declared, or refused.

use std::collections::{BTreeMap, BTreeSet};

use super::head::{Head, StateEntry};
use super::history;
use super::log::LogContents;
use super::views::{self, declared_as, states_of};
use crate::compile::{Job, Stored, stored_word};
use crate::{Error, ErrorKind};

/// Where a stored state's data comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Existing,
    New,
    /// Its records are copied from the state of this name, which is its own if they only change their form.
    From(String),
}

pub(super) struct Migration {
    /// By the name of each stored state.
    pub origins: BTreeMap<String, Origin>,
    /// The log's states once the job has taken over.
    pub states: BTreeMap<String, StateEntry>,
    /// The states that the log has and the job does not.
    pub dropped: Vec<String>,
    /// Those of them whose data goes on under a new name.
    moved: Vec<String>,
    /// The states that history is yet to fill.
    pub filled: BTreeSet<String>,
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::Mismatch, message)
}

impl Migration {
    pub(super) fn of(job: &Job, head: &Head, contents: &LogContents) -> Result<Self, Error> {
        check_whole(job, head)?;
        check_spouts(job, head, contents)?;
        let declared = &job.plan.declarations;
        let mut migration = Self {
            origins: BTreeMap::new(),
            states: BTreeMap::new(),
            dropped: Vec::new(),
            moved: Vec::new(),
            filled: BTreeSet::new(),
        };

        for state in job.stored_states() {
            let elsewhere =
                Some(state.store.location()).filter(|location| *location != job.log_store.location());
            let verb = job.plan.nodes[job.plan.states[state.id].node].verb;
            let entry = StateEntry {
                rows: state.def.has_rows,
                view: state.def.view.clone(),
                step: state.def.view.as_ref().map(|_| stored_word(verb).to_owned()),
                ..StateEntry::new(state.def.kind, false, elsewhere)
            };
            let origin = migration.admit(job, head, &state.name, entry)?;
            let origin = check_form(state, head, origin)?;
            migration.origins.insert(state.name.clone(), origin);
        }
        for state in &job.custom {
            let name = &job.plan.states[state.id].name;
            let entry = StateEntry::new(state.traits.guarantee, true, None);
            let was = head.workers;
            let is = job.settings.total_workers();
            if migration.admit(job, head, name, entry)? != Origin::New
                && was != is
                && !state.traits.survives_rescaling
            {
                return Err(mismatch(format!(
                    "state \"{name}\" was written by {was} workers, and its partitions would not fit {is}; \
                     use {was}, or have the state say that it `survives_rescaling`"
                )));
            }
        }

        let is_new = |name: &str| {
            migration.origins.get(name).map_or(!head.states.contains_key(name), |it| *it == Origin::New)
        };
        views::check(&job.plan, head, &migration.states, &is_new)?;
        migration.filled = history::admit(job, head, contents, &is_new)?;

        for name in head.states.keys().filter(|name| !migration.states.contains_key(*name)) {
            if !migration.moved.contains(name)
                && let Some(name) = declared_as(name, head.states[name].view.as_deref())
                && !declared.dropped_states.contains(name)
                && !has_nothing(head)
            {
                return Err(mismatch(format!(
                    "it has a state \"{name}\" that the topology lacks; if that is meant, declare it with \
                     `drop_state(\"{name}\")` or `rename_state(\"{name}\", ..)`"
                )));
            }
            migration.dropped.push(name.clone());
        }
        Ok(migration)
    }

    fn admit(&mut self, job: &Job, head: &Head, name: &str, mut entry: StateEntry) -> Result<Origin, Error> {
        let declared = &job.plan.declarations;
        let is_used = |name: &String| job.plan.states.iter().any(|state| state.name == *name);
        let renamed = declared
            .renamed_states
            .iter()
            .find(|(old, new)| new == name && !is_used(old) && head.states.contains_key(old));
        let undeclared =
            declared_as(name, entry.view.as_deref()).filter(|name| !declared.added_states.contains(*name));
        let (origin, before) = match (head.states.get(name), renamed) {
            (Some(before), None) if (before.kind, before.custom) == (entry.kind, entry.custom) => {
                (Origin::Existing, Some(before))
            }
            (None, Some((old, _))) if head.states[old].custom == entry.custom => {
                self.moved.push(old.clone());
                (Origin::From(old.clone()), head.states.get(old))
            }
            (None, None) if has_nothing(head) || undeclared.is_none() => (Origin::New, None),
            (Some(_), None) if has_nothing(head) => (Origin::New, None),
            (Some(before), None) => {
                return Err(mismatch(format!(
                    "state \"{name}\" is stored as {}, and is now {}; keep its kind, or give it a new name and \
                     declare `rename_state(\"{name}\", ..)`",
                    describe(before),
                    describe(&entry)
                )));
            }
            (Some(_), Some((old, _))) => {
                return Err(mismatch(format!(
                    "state \"{old}\" cannot become \"{name}\", which exists; choose another name, or remove that \
                     `rename_state`"
                )));
            }
            (None, Some((old, _))) => {
                return Err(mismatch(format!(
                    "state \"{old}\" cannot become \"{name}\", since only one of them is a custom `State`; declare \
                     `drop_state(\"{old}\")` and `add_state(\"{name}\")` instead"
                )));
            }
            (None, None)
                if let Some((old, _)) =
                    declared.renamed_states.iter().find(|(old, new)| new == name && is_used(old)) =>
            {
                return Err(mismatch(format!(
                    "state \"{old}\" cannot become \"{name}\" while the topology has a state \"{old}\"; rename it \
                     first, and reuse the name at a later start"
                )));
            }
            // If its view is stored, that has other steps, which is refused later.
            (None, None)
                if entry.view.as_ref().is_some_and(|view| !states_of(view, &head.states).is_empty()) =>
            {
                (Origin::New, None)
            }
            (None, None) => {
                let name = undeclared.unwrap_or(name);
                let known: Vec<_> = head.states.keys().collect();
                return Err(mismatch(format!(
                    "it has the states {known:?} but no \"{name}\"; if that is no typo, declare it with \
                     `add_state(\"{name}\")` or `rename_state(.., \"{name}\")`"
                )));
            }
        };
        if let Some(before) = before {
            entry =
                StateEntry { keys: before.keys, normalized: before.normalized, wide: before.wide, ..entry };
        }
        self.states.insert(name.to_owned(), entry);
        Ok(origin)
    }

    /// The state that goes on from this one.
    pub(super) fn successor(&self, name: &str) -> Option<&str> {
        let is_from = |origin: &Origin| matches!(origin, Origin::From(old) if old == name);
        self.origins.iter().find(|(_, origin)| is_from(origin)).map(|(successor, _)| &**successor)
    }
}

/// Records become rows only where format 1 kept those as one value.
fn check_form(state: &Stored, head: &Head, origin: Origin) -> Result<Origin, Error> {
    let old = match &origin {
        Origin::New => return Ok(origin),
        Origin::Existing => &state.name,
        Origin::From(old) => old,
    };
    // A view with other steps is refused with its own remedy.
    if head.states[old].rows == state.def.has_rows
        || state.def.view.is_some() && head.states[old].view.is_some()
    {
        return Ok(origin);
    }
    if state.def.upgrade.is_some() && head.format == 1 {
        return Ok(Origin::From(old.clone()));
    }
    Err(mismatch(format!(
        "state \"{}\" was stored by another verb; change it back, or drop it and add another state",
        state.name
    )))
}

/// There is neither a batch nor a seed that a changed topology could lose.
fn has_nothing(head: &Head) -> bool {
    head.is_blank() && head.states.values().all(|state| state.keys == 0)
}

fn describe(state: &StateEntry) -> String {
    format!("{}{}", state.kind, if state.custom { " (a custom `State`)" } else { "" })
}

fn check_whole(job: &Job, head: &Head) -> Result<(), Error> {
    if head.topology != job.plan.name {
        let theirs = &head.topology;
        let ours = &job.plan.name;
        return Err(mismatch(format!(
            "it belongs to topology \"{theirs}\", not \"{ours}\"; use another store or that name"
        )));
    }
    let declared = &job.plan.declarations;
    if head.description.is_some()
        && ![&declared.description, &declared.replaced_description].contains(&&head.description)
    {
        let message = "it has a description that this topology has not taken into account; start again, once no other \
                       run is changing the job";
        return Err(mismatch(message.to_owned()));
    }
    if let Some(prepared) = head.prepared.as_ref().filter(|prepared| prepared.exact_shape.is_some())
        && prepared.exact_shape != job.exact_shape
    {
        return Err(mismatch(format!(
            "batch {} is half applied to a transactional state, and must be repeated by the same topology with the \
             same {} workers; run that once more before changing anything",
            prepared.txid, head.workers
        )));
    }
    let is_gone = |sink: &&String| {
        !job.plan.sinks.iter().any(|kept| kept.name == **sink)
            && !job.plan.declarations.dropped_sinks.contains(*sink)
    };
    match head.sinks.iter().find(is_gone).filter(|_| head.released.is_none() && !head.is_blank()) {
        Some(sink) => Err(mismatch(format!(
            "sink \"{sink}\" is gone, and may have rows to publish; run with it once more and stop cleanly, or \
             declare `drop_sink(\"{sink}\")`"
        ))),
        None => Ok(()),
    }
}

fn has_spout(job: &Job, name: &str) -> bool {
    job.plan.spouts.iter().any(|spout| spout.name == name)
}

/// The declared renames that apply now. One that is already done, or has a typo in either name, is left out.
pub(super) fn spout_renames<'a>(job: &'a Job, head: &Head) -> Vec<&'a (String, String)> {
    let mut renames = Vec::<&(String, String)>::new();
    for rename @ (old, new) in &job.plan.declarations.renamed_spouts {
        let goes = head.spouts.contains_key(old) && !has_spout(job, old);
        let comes = !head.spouts.contains_key(new) && has_spout(job, new);
        if goes && comes && !renames.iter().any(|(from, to)| from == old || to == new) {
            renames.push(rename);
        }
    }
    renames
}

/// A spout that appears while another one goes may be the same one, and would read its input again.
fn check_spouts(job: &Job, head: &Head, contents: &LogContents) -> Result<(), Error> {
    let renames = spout_renames(job, head);
    let gone = contents
        .positions
        .keys()
        .filter(|name| !name.starts_with(history::FILL))
        .find(|name| !has_spout(job, name) && !renames.iter().any(|(old, _)| old == *name));
    let new = job.plan.spouts.iter().map(|spout| &spout.name).find(|name| {
        !head.spouts.contains_key(*name)
            && !job.plan.declarations.added_spouts.contains(*name)
            && !renames.iter().any(|(_, new)| new == *name)
    });
    match (gone, new) {
        (Some(gone), Some(new)) => Err(mismatch(format!(
            "it has positions for spout \"{gone}\" and none for \"{new}\", which would read from the beginning; \
             declare `rename_spout(\"{gone}\", \"{new}\")` or `add_spout(\"{new}\")`"
        ))),
        _ => Ok(()),
    }
}
