//! Background work: folding journals into runs, merging runs, and sweeping garbage.
//!
//! Folding and merging have a thread each, so that a long merge does not hold up the commits that wait for a
//! fold. Every step is a transaction, so work can be abandoned at any point.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

use leister_core::threads;

use super::catalog::Catalog;
use super::database::Database;
use super::error::{Result, damaged};
use super::rewrite::{fold, merge_runs};
use crate::{Error, ErrorKind};

/// A database and its threads. Dropping it closes the database.
pub struct Compactor {
    pub database: Arc<Database>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Clone, Copy)]
enum Job {
    Fold,
    Merge,
}

impl Compactor {
    pub fn start(database: Database) -> Result<Self> {
        let mut compactor = Self { database: Arc::new(database), threads: Vec::new() };
        if compactor.database.policy.in_background {
            for (name, job) in [("fold", Job::Fold), ("merge", Job::Merge)] {
                let database = compactor.database.clone();
                let thread = threads::thread(name).spawn(move || job.serve(&database));
                let message = |cause| format!("cannot start a thread for the embedded store: {cause}");
                compactor
                    .threads
                    .push(thread.map_err(|cause| Error::new(ErrorKind::Config, message(cause)))?);
            }
        }
        Ok(compactor)
    }
}

impl Drop for Compactor {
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
            Self::Merge => database.policy.merge(catalog).is_some() || catalog.has_garbage(),
        }
    }

    fn serve(self, database: &Database) {
        let work = || loop {
            let due = database.wait_for(|catalog| self.is_due(database, catalog).then_some(()));
            if let Err(error) = due.and_then(|()| self.run(database)) {
                break error;
            }
            database.wake();
        };
        // Commits may be waiting for this thread, so it must not end unnoticed.
        database
            .fail(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| damaged("it cannot be merged")));
    }

    fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Fold => {
                let _alone = database.folding.lock();
                let version = database.version()?;
                let Some(name) = database.policy.fold(&version.catalog) else { return Ok(()) };
                let map = &version.catalog.maps[&name];
                if !database.policy.fold_pays(&version.catalog, &version.snapshot, map)? {
                    return Ok(());
                }
                // Runs that are smaller than the new one would be merged with it at once anyway.
                let is_small = map.folded_bytes() <= map.journal.weight().min(database.policy.most_fold);
                drop(version);
                let merging = is_small.then(|| database.merging.try_lock()).flatten();
                fold(database, &name, Some(database.policy.most_fold), merging.is_some())
            }
            Self::Merge => {
                let _alone = database.merging.lock();
                sweep(database)?;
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
pub fn wake(database: &Database) {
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
    let names: Vec<_> = database.version()?.catalog.maps.keys().cloned().collect();
    for name in names {
        // In this order, so that folding goes on until the merge that is under way has ended.
        let _alone = (database.merging.lock(), database.folding.lock());
        fold(database, &name, None, true)?;
        sweep(database)?;
        database.wake();
    }
    sweep(database)?;
    database.shrink()
}

/// Every commit removes the garbage, so this is for a store that is idle.
fn sweep(database: &Database) -> Result<()> {
    let has_garbage = database.version()?.catalog.has_garbage();
    if has_garbage { database.commit(|_, _| Ok(())) } else { Ok(()) }
}
