//! The thread that writes to the stores and sinks, so that the workers go on during a commit.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use leister_dsl::__private::AnySink;

use super::Shared;
use super::attempt::Notice;
use crate::Error;
use crate::commit::{Committer, Event, Prepared, Sealed};
use crate::metrics::Status;

const TICK: Duration = Duration::from_secs(1);

pub(super) enum Task {
    Prepare(Prepared),
    Commit(Vec<Sealed>),
    Publish,
    /// Says that the input is drained, once all before has been published.
    Drained,
    Release,
}

/// Runs until `tasks` is disconnected.
pub(super) fn run(
    mut committer: Committer,
    sinks: &mut [Box<dyn AnySink>],
    tasks: &Receiver<Task>,
    notices: &Sender<Notice>,
    shared: &Shared,
) -> Result<(), Error> {
    let tell = |event| drop(notices.send(Notice::Event(event)));
    // Between a commit and its publication, a sink must be left alone.
    let mut unpublished = false;
    loop {
        let ticks = !unpublished && committer.wants_ticks(sinks);
        let task = if ticks { tasks.recv_timeout(TICK) } else { tasks.recv().map_err(Into::into) };
        match task {
            Ok(Task::Prepare(input)) => {
                committer.prepare(&input)?;
                tell(Event::Prepared);
            }
            Ok(Task::Commit(batches)) => {
                let began = Instant::now();
                let txid = committer.head().committed.txid + batches.len() as u64;
                let _span = tracing::debug_span!("commit", txid, batches = batches.len()).entered();
                shared.recorder.commit_began(txid);
                committer
                    .commit(batches, sinks)
                    .map_err(|error| error.at(format_args!("committing batch {txid}")))?;
                shared.recorder.committed(txid, began.elapsed());
                unpublished = true;
                tell(Event::Committed(began.elapsed()));
            }
            Ok(Task::Publish) => {
                let began = Instant::now();
                committer.publish(sinks)?;
                unpublished = false;
                tell(Event::Published(began.elapsed()));
            }
            Ok(Task::Drained) => {
                shared.recorder.set_status(Status::Finished);
                shared.drained.set(Ok(committer.head().committed.txid));
            }
            Ok(Task::Release) => return committer.release(sinks),
            Err(RecvTimeoutError::Timeout) => committer.tick(sinks)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
