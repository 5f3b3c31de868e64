//! Decides, before anything is built, which outputs go on and which begin.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::description::Description;
use crate::mistake::{Mistake, Result};
use crate::script::{Output, Script, Target};
use crate::stream::Placement;
use crate::syntax::{Edit, Name};
use crate::table::{DEAD_LETTERS, Table};

pub(crate) struct Placements {
    pub(super) outputs: BTreeMap<String, Placed>,
    pub(super) edits: u32,
}

pub(super) struct Placed {
    pub placement: Placement,
    pub version: u32,
    pub change: Change,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Its states must be as they were.
    None,
    /// They may have other inputs.
    FromNowOn,
    /// It has new ones.
    Begins,
}

/// The start of a declaration about it.
pub(super) fn alter(output: &Output, version: u32) -> String {
    let kind = if matches!(output.target, Target::Table(_)) { "TABLE" } else { "VIEW" };
    format!("ALTER {kind} {} VERSION {version}", output.name)
}

impl Placements {
    pub(crate) fn new(script: &Script, stored: Option<&Description>) -> Result<Self> {
        let is_output = |name: &str| script.outputs.iter().any(|output| output.name == name);
        if let Some((name, ..)) = script.edits.iter().find(|(name, ..)| !is_output(&name.name)) {
            let message =
                format!("'{}' is no materialized view, nor a table that the job inserts into", name.spelled);
            return Err(Mistake::new(message).at(name.span));
        }
        if let Some(name) = script.drops.iter().find(|name| is_output(&name.name)) {
            let mistake = Mistake::new(format_args!("'{}' is dropped, and still in the job", name.spelled));
            return Err(mistake
                .help("remove one of the two; to start it anew, write ALTER … VERSION … REBUILD")
                .at(name.span));
        }
        let place = |output: &Output| {
            Ok((output.name.clone(), place(script, output, stored).map_err(|it| it.at(output.span))?))
        };
        let outputs: BTreeMap<_, Placed> = script.outputs.iter().map(place).collect::<Result<_>>()?;
        let edits = outputs
            .values()
            .map(|it| it.placement.since)
            .chain(stored.map(|stored| stored.edits))
            .max()
            .unwrap_or(0);
        Ok(Self { outputs, edits })
    }

    pub(crate) fn of(&self, output: &str) -> Placement {
        self.outputs.get(output).map(|placed| placed.placement).unwrap_or_default()
    }
}

fn place(script: &Script, output: &Output, stored: Option<&Description>) -> Result<Placed> {
    let declared = script
        .edits
        .iter()
        .filter(|(name, ..)| name.name == output.name)
        .max_by_key(|(_, version, _)| *version);
    let version = declared.map_or(0, |(_, version, _)| *version);
    let Some(stored) = stored else {
        return Ok(Placed { placement: Placement::default(), version, change: Change::Begins });
    };
    let old = stored.outputs.get(&output.name);
    let edit = declared.filter(|_| old.is_none_or(|old| version > old.version)).map(|(.., edit)| *edit);
    let version = version.max(old.map_or(0, |old| old.version));
    // A bare SELECT has no name to be declared by, and may read a view that is being rebuilt.
    let is_rebuilt = |(name, version, edit): &(Name, u32, Edit)| {
        *edit == Edit::Rebuild && stored.outputs.get(&name.name).is_some_and(|old| *version > old.version)
    };
    let follows_rebuild = matches!(output.target, Target::Select) && script.edits.iter().any(is_rebuilt);
    let (edit, version) = if follows_rebuild { (Some(Edit::Rebuild), version + 1) } else { (edit, version) };
    if let Some(old) = old.filter(|_| edit != Some(Edit::Rebuild)) {
        let placement = Placement { version: old.rebuilt, reading: old.reading, since: old.since };
        return Ok(Placed {
            placement,
            version,
            change: if edit.is_some() { Change::FromNowOn } else { Change::None },
        });
    }
    let (since, tables) = (stored.edits + 1, output.query.plan.tables());
    let is_read =
        |table: &&Arc<Table>| stored.outputs.values().any(|old| old.reads.contains(&table.name.name));
    let read = Vec::from_iter(tables.values().filter(is_read));
    let reading = if edit == Some(Edit::FromNowOn) {
        if let Some(table) = read.iter().find(|table| !table.connector.appends()) {
            return Err(Mistake::new(format_args!(
                "rows of '{}' can go that '{}' would never have seen",
                table.name.spelled, output.name
            ))
            .help("leave out FROM NOW ON"));
        }
        let has = |reading: u32, table: &Table| {
            stored.outputs.values().any(|old| old.reading == reading && old.reads.contains(&table.name.name))
        };
        let has_all =
            |&reading: &u32| read.iter().all(|table| !table.connector.reads_again() || has(reading, table));
        stored.outputs.values().map(|old| old.reading).chain([since]).find(has_all).ok_or_else(|| {
            Mistake::new(
                "its tables are read by views that began at different times, so it has no one place to begin",
            )
            .help("leave out FROM NOW ON")
        })?
    } else {
        let is_lost =
            |table: &&&Arc<Table>| !table.connector.reads_again() && table.name.name != DEAD_LETTERS;
        if let Some(table) = read.iter().find(is_lost) {
            let help = match output.target {
                Target::Select => "make it a materialized view, which can begin FROM NOW ON".to_owned(),
                _ if old.is_some() => {
                    "give it a new name, declare that FROM NOW ON, and DROP the old one".to_owned()
                }
                _ => format!(
                    "to begin without those rows, add `{} FROM NOW ON;`",
                    alter(output, version.max(1))
                ),
            };
            return Err(Mistake::new(format_args!(
                "what was read from '{}' cannot be read again",
                table.name.spelled
            ))
            .help(help));
        }
        since
    };
    let rebuilt = if old.is_some() { version } else { 0 };
    Ok(Placed { placement: Placement { version: rebuilt, reading, since }, version, change: Change::Begins })
}
