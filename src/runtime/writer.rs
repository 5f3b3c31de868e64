//! The thread that writes to the stores and sinks, so that the workers go on during a commit.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use leister_dsl::__private::AnySink;

use super::Shared;
use super::events::EventSender;
use crate::commit::{Event, Writer, WriterTask};
use crate::metrics::Status;
use crate::{Error, Txid};

const TICK: Duration = Duration::from_secs(1);
/// The least time between two measurements of the states' sizes.
const SIZE_INTERVAL: Duration = Duration::from_secs(5);

/// Runs until `tasks` is disconnected, or the log is released.
pub(super) fn run(
    mut writer: Writer,
    sinks: &mut [Box<dyn AnySink>],
    tasks: &Receiver<WriterTask>,
    events: &EventSender,
    shared: &Shared,
    tell_drained: &dyn Fn(Txid),
) -> Result<(), Error> {
    // When the sizes were last measured, and the txid then.
    let mut measured: Option<(Instant, Txid)> = None;
    loop {
        let is_stale = measured.is_none_or(|(_, txid)| txid != writer.committed());
        if is_stale && tasks.is_empty() && measured.is_none_or(|(at, _)| at.elapsed() >= SIZE_INTERVAL) {
            shared.recorder.set_writing(true);
            shared.recorder.set_disk_bytes(writer.disk_bytes());
            shared.recorder.set_writing(false);
            measured = Some((Instant::now(), writer.committed()));
        }
        let received = if is_stale || writer.wants_ticks(sinks) {
            tasks.recv_timeout(TICK)
        } else {
            tasks.recv().map_err(Into::into)
        };
        let task = match received {
            Ok(task) => task,
            Err(RecvTimeoutError::Timeout) => WriterTask::Tick,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        let began = Instant::now();
        let mut span = tracing::Span::none();
        match &task {
            WriterTask::Commit(batches) => {
                let txid = writer.committed() + batches.len() as u64;
                span = tracing::debug_span!("commit", txid, batches = batches.len());
                shared.recorder.commit_began(txid);
            }
            WriterTask::Drained => {
                tell_drained(writer.committed());
                shared.recorder.set_status(Status::Finished);
                shared.drained.set(Ok(writer.committed()));
            }
            _ => {}
        }
        let is_last = matches!(task, WriterTask::Release | WriterTask::Handover);
        shared.recorder.set_writing(true);
        let performed = span.in_scope(|| writer.perform(task, sinks, || began.elapsed()));
        shared.recorder.set_writing(false);
        if let Some(event) = performed? {
            if let Event::Committed(took) = event {
                shared.recorder.committed(writer.committed(), took);
            }
            events.send(event);
        }
        if is_last {
            return Ok(());
        }
    }
}
