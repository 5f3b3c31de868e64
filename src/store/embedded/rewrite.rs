//! Writing one run in place of the start of a journal, some runs, or both.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::catalog::Name;
use super::database::Database;
use super::error::Result;
use super::journal::Position;
use super::merge::merge;
use super::run::Run;
use super::run_writer::RunWriter;
use super::sorted::Sorted;
use super::view::View;

struct Rewrite<'a> {
    name: &'a Name,
    /// The object of the map's journal, which differs if the map is deleted and made again meanwhile.
    identity: u64,
    /// The journal's tables, newest first, and the position at which they end.
    tables: Vec<Arc<Sorted>>,
    end: Option<Position>,
    /// Some of the map's runs, and how many older ones it has.
    runs: Vec<Arc<Run>>,
    older: usize,
}

/// Folds a journal, or about `limit` bytes of it. The caller holds the folding lock, and the merging lock too
/// if all the map's runs are to be taken in.
pub fn fold(database: &Database, name: &Name, limit: Option<u64>, with_runs: bool) -> Result<()> {
    let Some(View { version, tables, end }) = View::of(database, name, limit)? else { return Ok(()) };
    let map = &version.catalog.maps[name];
    let identity = map.journal.object;
    let tail = map.tail.clone();
    let (runs, older) = if with_runs { (map.runs.clone(), 0) } else { (Vec::new(), map.runs.len()) };
    drop(version);
    Rewrite { name, identity, tables, end: Some(end), runs, older }.run(database)?;
    let journal = database.version()?.catalog.maps.get(name).map(|map| map.journal.clone());
    if let Some(journal) = journal.filter(|journal| journal.object == identity) {
        tail.forget_folded(&journal);
    }
    Ok(())
}

/// Merges all but a map's `older` runs. The caller holds the merging lock.
pub fn merge_runs(database: &Database, name: &Name, older: usize) -> Result<()> {
    let rewrite = database.version()?.catalog.maps.get(name).and_then(|map| {
        let runs = map.runs.get(older..)?.to_vec();
        Some(Rewrite { name, identity: map.journal.object, tables: Vec::new(), end: None, runs, older })
    });
    rewrite.map_or(Ok(()), |rewrite| rewrite.run(database))
}

impl Rewrite<'_> {
    fn run(self, database: &Database) -> Result<()> {
        let Self { name, identity, tables, end, runs, older } = self;
        if tables.is_empty() && runs.len() < 2 {
            return Ok(());
        }
        let keys = tables.iter().map(|table| table.keys()).chain(runs.iter().map(|run| run.keys));
        let mut writer = RunWriter::new(database, keys.sum());
        let tables = tables.into_iter().map(|table| table.cursor(0));
        let cursors = tables.chain(runs.iter().rev().map(|run| run.clone().cursor(database, 0)));
        // A removal matters only while an older run may hold its key.
        merge(cursors, 0..=u64::MAX, older > 0, |hash, change| {
            writer.push(hash, change).map(ControlFlow::Continue)
        })?;

        writer.finish(move |catalog, new| {
            let Some(map) = catalog.maps.get_mut(name).filter(|map| map.journal.object == identity) else {
                return new.iter().for_each(|run| catalog.retire(run));
            };
            // Without the merging lock, the older runs may have become fewer.
            let first = if runs.is_empty() { map.runs.len() } else { older };
            map.runs.splice(first..first + runs.len(), new);
            if let Some(folded) = end.map(|end| map.journal.cut(end)) {
                catalog.discard(folded);
            }
            runs.iter().for_each(|run| catalog.retire(run));
        })
    }
}
