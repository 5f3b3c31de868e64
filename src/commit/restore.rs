//! The operator's statement, kept in the batch log, that the log has been restored and its sinks may repeat rows.

use super::Head;
use super::log::{BatchLog, Entries, Ownership};
use crate::store::{Fence, MapSpec, Store};
use crate::{Error, ErrorKind};

/// Raises the log's epoch to at least `epoch`, and notes the restore. `run` is random.
pub(crate) fn note_restore(store: &dyn Store, topology: &str, epoch: u64, run: u64) -> Result<Head, Error> {
    let mut ownership = Ownership::new(run);
    let map = store.open(&MapSpec::log(topology))?;
    map.raise_fence(Fence::new(epoch.max(map.fence()?.epoch + 1), ownership.run))?;
    let (mut log, _) = BatchLog::take_over(store, topology, &mut ownership)?;
    log.head.restored = log.fence.epoch;
    log.write(Entries::default())?;
    Ok(log.head)
}

/// Adds the way out to a sink's refusal. A sink that is ahead of a restored log sees it as wrong, or as an older run.
pub(super) fn advise(error: Error, head: &Head) -> Error {
    if head.is_restored() || !matches!(error.kind(), ErrorKind::Mismatch | ErrorKind::Fenced) {
        return error;
    }
    let message = format!(
        "{error}. If the log is from a backup, `leister restore --repeat-rows` lets the sinks go on from batch {}",
        head.committed.txid
    );
    Error::new(error.kind(), message)
}
