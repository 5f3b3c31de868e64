//! Going on from a backup whose sinks have published since.

use crate::clock::unsigned_now;
use crate::commit::note_restore;
use crate::inspect::Reader;
use crate::store::Store;
use crate::{Answer, Error};

/// Lets the sinks of a restored batch log go on from its last commit, so that the rows which they have published since
/// then show again. Gives their names, and that commit's txid. `leister restore --repeat-rows` calls this.
///
/// The choice is kept in the log, and holds until the next commit. Stop the job first: this fences any run of the log.
///
/// ```
/// use leister::prelude::*;
/// use leister::{sink::CollectSink, store::MemoryStore};
///
/// let (store, topology) = (MemoryStore::new(), Topology::new("copy"));
/// topology.new_stream("numbers", FixedBatchSpout::new(1, [1])).sink("seen", CollectSink::new());
/// topology.start(Config::new().store(store.clone()))?.wait()?;
///
/// assert_eq!(leister::restore::repeat_rows(store, "copy")?.value, ["seen"]);
/// # Ok::<(), leister::Error>(())
/// ```
pub fn repeat_rows(store: impl Store, topology: &str) -> Result<Answer<Vec<String>>, Error> {
    let store = std::sync::Arc::new(store);
    // A wrong name must not make a log.
    Reader::open(store.clone(), topology)?;
    // The sinks know epochs that the backup does not. No job makes an attempt a millisecond, so the clock is past them.
    let epoch = unsigned_now();
    let head = note_restore(&*store, topology, epoch, fastrand::u64(..))?;
    Ok(Answer { value: head.sinks.into_iter().collect(), txid: head.committed.txid })
}
