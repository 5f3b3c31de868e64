//! The commits that [checkpoints](crate::Config::checkpoints) retain, and going back to one.
//!
//! ```
//! use std::time::Duration;
//!
//! use leister::checkpoints::Retained;
//! use leister::prelude::*;
//!
//! let dir = tempfile::tempdir()?;
//! let url = dir.path().display().to_string();
//! let topology = Topology::new("copy");
//! let numbers = topology.new_stream("numbers", FixedBatchSpout::new(1, [1, 2, 3]));
//! numbers.persistent_aggregate("sum", Opaque::with_log(), Sum);
//! topology.start(Config::new().checkpoints(&url).checkpoint_retention(Duration::from_secs(3600)))?.wait()?;
//!
//! let retained = Retained::open(&url)?;
//! let first = retained.commits()?[0].txid;
//! retained.go_back(first)?;
//! assert_eq!(retained.commits()?.last().map(|commit| commit.txid), Some(first));
//! # anyhow::Ok(())
//! ```

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::checkpoint::{CheckpointStore, Checkpoints, Policy};
use crate::commit::{Head, note_restore};
use crate::store::MemoryStore;
use crate::time::Timestamp;
use crate::{Error, ErrorKind, Txid};

/// The checkpoints of one job, seen from outside it.
pub struct Retained {
    checkpoints: Arc<Checkpoints>,
    repeat_rows: bool,
}

/// A commit that can be gone back to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// Its last batch.
    pub txid: Txid,
    /// When it was made, by the clock of the process that made it.
    pub time: Timestamp,
}

impl Retained {
    /// Takes what [`Config::checkpoints`](crate::Config::checkpoints) takes.
    pub fn open(url: &str) -> Result<Self, Error> {
        let policy = Policy::keeping(Duration::MAX);
        let checkpoints =
            Checkpoints::new(crate::objects::open(url)?, policy, Arc::new(MemoryStore::new()), None);
        Ok(Self { checkpoints: Arc::new(checkpoints), repeat_rows: false })
    }

    /// Lets the sinks show again the rows that they have published since the commit that is gone back to. Without this,
    /// such a sink refuses to start.
    #[must_use]
    pub fn repeat_rows(self, repeat_rows: bool) -> Self {
        Self { repeat_rows, ..self }
    }

    /// The commits in the order in which they were made, so txids fall where the job has gone back. It changes
    /// nothing, and the job may be running.
    pub fn commits(&self) -> Result<Vec<Commit>, Error> {
        self.read().map(|(commits, _)| commits)
    }

    /// Makes the job's states and positions those of the last commit with this txid. Stop the job first: this fences
    /// any run of it.
    pub fn go_back(&self, txid: Txid) -> Result<(), Error> {
        let (commits, topology) = self.read()?;
        let is_wanted = |head: &[u8]| Head::decode(head).is_ok_and(|head| head.committed.txid == txid);
        let run = fastrand::u64(1..1 << 53);
        if !commits.iter().any(|commit| commit.txid == txid) || !self.checkpoints.go_back(run, is_wanted)? {
            let nearest = commits.iter().map(|commit| commit.txid).min_by_key(|other| other.abs_diff(txid));
            let nearest = nearest.map(|txid| format!("; the nearest is {txid}")).unwrap_or_default();
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("no retained commit has txid {txid}{nearest}"),
            ));
        }
        if self.repeat_rows {
            note_restore(&CheckpointStore(self.checkpoints.clone()), &topology, 0, run)?;
        }
        Ok(())
    }

    /// Also gives the topology's name.
    fn read(&self) -> Result<(Vec<Commit>, String), Error> {
        let (commits, topology) =
            self.checkpoints.history(|(commits, topology): &mut (Vec<Commit>, _), time, head| {
                let head = Head::decode(head)?;
                let txid = head.committed.txid;
                if commits.last().map_or(0, |last| last.txid) != txid {
                    commits.push(Commit { txid, time: Timestamp::from_millis(time as i64) });
                }
                *topology = Some(head.topology);
                Ok(())
            })?;
        let none =
            || Error::new(ErrorKind::NotFound, format!("{} has no checkpoints", self.checkpoints.location()));
        Ok((commits, topology.ok_or_else(none)?))
    }
}

impl fmt::Debug for Retained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Retained").field(&self.checkpoints.location()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Once;

    use super::Retained;
    use crate::prelude::*;

    /// Makes enough commits for those before them to be collected.
    fn run(url: &str) {
        let topology = Topology::new("count");
        let (spout, pusher) = PushSpout::<u8>::bounded(1);
        let numbers = topology.new_stream("numbers", spout).group_by(|number| *number);
        numbers.persistent_aggregate("counts", Opaque::with_log(), Count);
        let running = topology.start(Config::new().checkpoints(url).workers(1)).unwrap();
        for _ in 0..400 {
            pusher.send(0).wait().unwrap();
        }
        running.shutdown().unwrap();
    }

    #[test]
    fn a_listing_begins_again_if_a_job_collects_what_it_reads() {
        let folder = tempfile::tempdir().unwrap();
        let url = folder.path().to_str().unwrap();
        run(url);
        let (retained, overtake) = (Retained::open(url).unwrap(), Once::new());
        let times = || {
            retained.checkpoints.history(|times: &mut Vec<u64>, time, _| {
                overtake.call_once(|| run(url));
                times.push(time);
                Ok(())
            })
        };
        assert_eq!(times().unwrap(), times().unwrap());
    }
}
