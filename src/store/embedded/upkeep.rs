//! Background work: folding journals into runs, merging runs, and sweeping garbage.
//!
//! Folding and merging have a thread each, so that a long merge does not hold up the commits that wait for a
//! fold. Every step is a transaction, so work can be abandoned at any point.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::catalog::{Catalog, Extent, Map, Name};
use super::database::Database;
use super::journal::View;
use super::merge::{Cursor, merge};
use super::run::RunWriter;
use super::{Result, damaged};
use crate::{Error, ErrorKind};

/// A database and its threads. Dropping it closes the database.
pub struct Upkeep {
    pub database: Arc<Database>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Clone, Copy)]
enum Job {
    Fold,
    Merge,
}

impl Upkeep {
    pub fn start(database: Database) -> Result<Self> {
        let mut upkeep = Self { database: Arc::new(database), threads: Vec::new() };
        if upkeep.database.policy.in_background {
            for (name, job) in [("leister-fold", Job::Fold), ("leister-merge", Job::Merge)] {
                let database = upkeep.database.clone();
                let thread = thread::Builder::new().name(name.into()).spawn(move || job.serve(&database));
                let message = |cause| format!("cannot start a thread for the embedded store: {cause}");
                upkeep.threads.push(thread.map_err(|cause| Error::new(ErrorKind::Config, message(cause)))?);
            }
        }
        Ok(upkeep)
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.database.stop();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
        self.database.close();
    }
}

impl Job {
    fn is_due(self, database: &Database, catalog: &Catalog) -> bool {
        match self {
            Self::Fold => database.policy.fold(catalog).is_some(),
            Self::Merge => database.policy.merge(catalog).is_some() || has_garbage(catalog, None),
        }
    }

    fn serve(self, database: &Database) {
        let work = || loop {
            let due = database.wait_for(|catalog| self.is_due(database, catalog).then_some(()));
            if let Err(error) = due.and_then(|()| self.run(database)) {
                break error;
            }
        };
        // Commits may be waiting for this thread, so it must not end unnoticed.
        database
            .fail(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| damaged("it cannot be merged")));
    }

    fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Fold => {
                let _alone = database.folding.lock();
                let due = database.policy.fold(&database.version()?.catalog);
                due.map_or(Ok(()), |name| fold(database, &name))
            }
            Self::Merge => {
                let _alone = database.merging.lock();
                sweep(database, None)?;
                let due = database.policy.merge(&database.version()?.catalog);
                due.map_or(Ok(()), |(name, first)| merge_runs(database, &name, first))
            }
        }
    }
}

fn due_job(database: &Database) -> Option<Job> {
    let version = database.version().ok()?;
    [Job::Merge, Job::Fold].into_iter().find(|job| job.is_due(database, &version.catalog))
}

/// To be called after a commit, and after a read, which may have been the last to pin some garbage.
pub fn nudge(database: &Database) {
    if database.policy.in_background && due_job(database).is_some() {
        database.wake();
    }
}

/// To be called before a commit that appends. Returns when folding is not too far behind.
pub fn make_room(database: &Database) -> Result<()> {
    if database.policy.in_background {
        return database.wait_for(|catalog| (!database.policy.holds_back(catalog)).then_some(()));
    }
    while let Some(job) = due_job(database) {
        job.run(database).map_err(|error| database.fail(error))?;
    }
    Ok(())
}

/// Leaves each map as one run, apart from what is committed meanwhile.
pub fn compact(database: &Database) -> Result<()> {
    let weigh = |(name, map): (&Name, &Map)| (name.clone(), map.journal.weight());
    let maps: Vec<_> = database.version()?.catalog.maps.iter().map(weigh).collect();
    for (name, weight) in maps {
        for _ in 0..weight.div_ceil(database.policy.most_fold) {
            let _alone = database.folding.lock();
            fold(database, &name)?;
        }
        let _alone = database.merging.lock();
        merge_runs(database, &name, 0)?;
    }
    sweep(database, None)?;
    database.shrink()
}

fn fold(database: &Database, name: &Name) -> Result<()> {
    let Some(View { version, tables, end }) = View::of(database, name, Some(database.policy.most_fold))?
    else {
        return Ok(());
    };
    let map = &version.catalog.maps[name];
    let (object, tail, with_removals) = (map.journal.object, map.tail.clone(), !map.runs.is_empty());
    drop(version);
    if tables.is_empty() {
        return Ok(());
    }
    let keys = tables.iter().map(|table| table.keys()).sum();
    let cursors = tables.into_iter().map(|table| table.cursor(0));
    let mut folded = None;
    write_run(database, cursors, keys, with_removals)?.finish(|catalog, run| {
        match catalog.maps.get_mut(name).filter(|map| map.journal.object == object) {
            Some(map) => {
                map.runs.extend(run);
                let cut = map.journal.cut(end);
                folded = Some(map.journal.clone());
                catalog.discard(cut);
            }
            None => run.iter().for_each(|run| catalog.retire(run)),
        }
    })?;
    folded.iter().for_each(|journal| tail.lock().forget_folded(journal));
    database.wake();
    // The other thread may be in a long merge.
    sweep(database, Some(object))
}

/// Merges a map's runs from `first` to the newest into one.
fn merge_runs(database: &Database, name: &Name, first: usize) -> Result<()> {
    let runs =
        database.version()?.catalog.maps.get(name).and_then(|map| Some(map.runs.get(first..)?.to_vec()));
    let Some(runs) = runs.filter(|runs| runs.len() > 1) else { return Ok(()) };
    let keys = runs.iter().map(|run| run.keys).sum();
    let cursors = runs.iter().rev().map(|run| run.clone().cursor(database, 0));
    write_run(database, cursors, keys, first > 0)?.finish(move |catalog, merged| {
        let is_same = |map: &&mut Map| map.runs.get(first).is_some_and(|run| Arc::ptr_eq(run, &runs[0]));
        match catalog.maps.get_mut(name).filter(is_same) {
            Some(map) => {
                map.runs.splice(first..first + runs.len(), merged);
                runs.iter().for_each(|run| catalog.retire(run));
            }
            None => merged.iter().for_each(|run| catalog.retire(run)),
        }
    })?;
    database.wake();
    Ok(())
}

/// Removals matter only while an older run may hold their keys.
fn write_run<'a, 'b>(
    database: &'a Database,
    cursors: impl Iterator<Item = Cursor<'b>>,
    most_keys: u64,
    with_removals: bool,
) -> Result<RunWriter<'a>> {
    let mut writer = RunWriter::new(database, most_keys);
    merge(cursors, 0..=u64::MAX, with_removals, |hash, change| {
        writer.push(hash, change).map(ControlFlow::Continue)
    })?;
    Ok(writer)
}

fn is_garbage(extent: &Extent, object: Option<u64>) -> bool {
    !extent.is_pinned() && object.is_none_or(|object| object == extent.object)
}

fn has_garbage(catalog: &Catalog, object: Option<u64>) -> bool {
    catalog.loose.iter().any(|extent| is_garbage(extent, object))
}

/// Removes the garbage of one object, or of all.
fn sweep(database: &Database, object: Option<u64>) -> Result<()> {
    while has_garbage(&database.version()?.catalog, object) {
        database.commit(|catalog, writer| {
            let mut work = 0;
            for extent in catalog.loose.iter_mut().filter(|extent| is_garbage(extent, object)) {
                while work < 4 * database.policy.step
                    && let Some(part) = extent.parts.next()
                {
                    work += writer.remove(extent.object, part)?.max(4096);
                }
            }
            catalog.loose.retain(|extent| !extent.parts.is_empty());
            Ok(())
        })?;
    }
    Ok(())
}
