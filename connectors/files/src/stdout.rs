use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use leister_core::sink::{CommitId, Delivery, Publish, Recover, Sink, Stage};
use leister_core::{Error, ErrorKind};
use serde::Serialize;

static MADE: AtomicBool = AtomicBool::new(false);

/// Whether this process has made a [`StdoutSink`], whose rows would run into a progress bar. No part of the API.
#[doc(hidden)]
pub fn has_stdout_sink() -> bool {
    MADE.load(Ordering::Relaxed)
}

/// Prints each row on a line of standard output, once its batch has committed.
///
/// A crash while printing prints that commit's rows again, so delivery is at least once. If the reader closes
/// the pipe, the topology stops with [`ErrorKind::Stopped`].
///
/// ```
/// use leister::sink::{Delivery, Sink, StdoutSink};
///
/// assert_eq!(StdoutSink::<(String, u64)>::json_lines().delivery(), Delivery::AtLeastOnce);
/// ```
pub struct StdoutSink<T> {
    format: fn(&T, &mut Vec<u8>) -> io::Result<()>,
    printed: Option<(u64, CommitId)>,
    log_id: u64,
}

impl<T> StdoutSink<T> {
    /// Prints rows as [`Display`] shows them.
    pub fn lines() -> Self
    where
        T: Display,
    {
        Self::new(|row, out| write!(out, "{row}"))
    }

    /// Prints rows as JSON.
    pub fn json_lines() -> Self
    where
        T: Serialize,
    {
        Self::new(|row, out| Ok(serde_json::to_writer(out, row)?))
    }

    fn new(format: fn(&T, &mut Vec<u8>) -> io::Result<()>) -> Self {
        MADE.store(true, Ordering::Relaxed);
        Self { format, printed: None, log_id: 0 }
    }

    fn print(&mut self, id: CommitId, lines: &[u8]) -> anyhow::Result<()> {
        if lines.is_empty() || self.printed == Some((self.log_id, id)) {
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        stdout.write_all(lines).and_then(|()| stdout.flush()).map_err(|cause| match cause.kind() {
            io::ErrorKind::BrokenPipe => Error::new(ErrorKind::Stopped, "standard output was closed"),
            _ => Error::new(ErrorKind::Failed, format_args!("cannot write to standard output: {cause}")),
        })?;
        self.printed = Some((self.log_id, id));
        Ok(())
    }
}

impl<T: 'static> Sink<T> for StdoutSink<T> {
    fn delivery(&self) -> Delivery {
        Delivery::AtLeastOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.log_id = context.log_id;
        self.print(context.committed, context.outbox)
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        for row in &rows {
            (self.format)(row, &mut context.outbox).map_err(|cause| {
                Error::new(ErrorKind::Input, format_args!("a row cannot be printed: {cause}"))
            })?;
            context.outbox.push(b'\n');
        }
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.print(context.id, context.outbox)
    }
}

impl<T> fmt::Debug for StdoutSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StdoutSink").finish_non_exhaustive()
    }
}
