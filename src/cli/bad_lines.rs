//! Reports what was skipped.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sink::{CommitId, Delivery, Publish, Recover, Sink, Stage};

use super::output::Stderr;

/// Prints each message once its batch has committed, so that a replay does not repeat it. The messages wait in the
/// batch log, and so a crash cannot lose one. Clones share the count.
#[derive(Clone, Default)]
pub struct BadLines {
    count: Arc<AtomicU64>,
    printed: CommitId,
}

impl BadLines {
    pub fn count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    fn print(&mut self, id: CommitId, messages: &[u8]) -> anyhow::Result<()> {
        if std::mem::replace(&mut self.printed, id) != id && !messages.is_empty() {
            self.count.fetch_add(memchr::memchr_iter(b'\n', messages).count() as u64, Ordering::Relaxed);
            // If nobody reads them, the exit code still tells.
            let _ = Stderr.write_all(messages);
        }
        Ok(())
    }
}

impl Sink<String> for BadLines {
    fn delivery(&self) -> Delivery {
        Delivery::AtLeastOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.print(context.committed, context.outbox)
    }

    fn stage(&mut self, messages: Vec<String>, context: &mut Stage) -> anyhow::Result<()> {
        for message in messages {
            // A file's name could otherwise forge a line, or command the terminal.
            writeln!(context.outbox, "{}", message.replace(char::is_control, "\u{fffd}"))?;
        }
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.print(context.id, context.outbox)
    }
}
