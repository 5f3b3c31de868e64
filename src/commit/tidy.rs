//! Brings the log's entries in line with a migration.

use leister_dsl::__private::view_progress;

use super::head::Head;
use super::history;
use super::log::{Entries, LogContents};
use super::migration::{Migration, spout_renames};
use super::views::states_of;
use crate::compile::Job;

/// Moves the log's entries of what was renamed, and forgets those of states and sinks that are gone.
pub(super) fn tidy_entries(
    job: &Job,
    migration: &Migration,
    head: &mut Head,
    contents: &mut LogContents,
) -> Entries {
    let mut entries = Entries::default();
    history::note(&migration.filled, contents, &mut entries);
    let before = std::mem::take(&mut contents.saved);
    for (name, json) in before.iter() {
        let is_dropped = migration.dropped.iter().any(|dropped| {
            let view = head.states[dropped].view.as_deref();
            dropped == name || view.is_some_and(|view| name.starts_with(&view_progress(view)))
        });
        // A view with no state of its own has lost what it read.
        let is_lost = job.plan.view_sources.iter().any(|(view, _)| {
            name.starts_with(&view_progress(view)) && states_of(view, &head.states).is_empty()
        });
        if !is_dropped && !is_lost {
            contents.saved.set_json(name, json.map(str::to_owned));
            continue;
        }
        entries.saved(name, None);
        if let Some(successor) = migration.successor(name) {
            entries.saved(successor, json);
            contents.saved.set_json(successor, json.map(str::to_owned));
        }
    }
    for (old, new) in spout_renames(job, head) {
        head.spouts.remove(old);
        let positions = contents.positions.remove(old).unwrap_or_default();
        for (partition, json) in positions.iter() {
            entries.position(old, partition, None);
            entries.position(new, partition, json);
        }
        contents.positions.insert(new.clone(), positions);
    }
    for sink in contents.outboxes.keys().filter(|sink| !job.plan.sinks.iter().any(|kept| kept.name == **sink))
    {
        entries.outbox(sink, &[]);
    }
    entries
}
