//! The spout for standard input and other streams that can be read only once.

mod reader;
mod typed;

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use leister_core::spout::{Batch, Committed, Next, Open, PartitionStatus, Spout};
use leister_core::{Error, ErrorKind, Guarantee, Txid, threads};
use leister_formats::{Format, Line, RecordDecoder};
pub use typed::TypedStdinSpout;

use self::reader::{RUN_OVERHEAD, Run, SOURCE, Shared, State};

/// Reads lines from standard input.
///
/// It keeps each line until its batch commits, so it is opaque while the process lives. It stores no
/// position: a new process reads whatever it is sent. Use it in one process of a cluster, or give each its own
/// input.
///
/// ```
/// use leister::Guarantee;
/// use leister::spout::{Spout, StdinSpout};
///
/// assert_eq!(StdinSpout::lines().encoding("windows-1252").guarantee(), Guarantee::Opaque);
/// ```
pub struct StdinSpout {
    /// Until the first `open` hands it to the reading thread.
    input: Option<Box<dyn Read + Send>>,
    lines: Format<Line>,
    partition: Arc<str>,
    shared: Arc<Shared>,
    uncommitted: VecDeque<(Txid, Run)>,
}

impl StdinSpout {
    /// The lines of standard input, up to its end.
    pub fn lines() -> Self {
        Self::from_reader(io::stdin())
    }

    /// The lines of any other stream, such as a pipe from a child process.
    pub fn from_reader(input: impl Read + Send + 'static) -> Self {
        Self {
            input: Some(Box::new(input)),
            lines: Format::lines(),
            partition: SOURCE.into(),
            shared: Arc::default(),
            uncommitted: VecDeque::new(),
        }
    }

    /// The encoding of input without a byte order mark, such as `windows-1252`. The default is UTF-8.
    #[must_use]
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        self.lines = self.lines.clone().encoding(name);
        self
    }

    /// Rejects a line that is longer than this. The default is 16 MiB.
    #[must_use]
    pub fn max_line_bytes(mut self, bytes: usize) -> Self {
        self.lines = self.lines.clone().max_line_bytes(bytes);
        self
    }

    /// Keeps a CR that has no LF after it in its line, as in the progress bars of a container's log.
    #[must_use]
    pub fn keep_bare_cr(mut self) -> Self {
        self.lines = self.lines.clone().keep_bare_cr();
        self
    }

    fn start<T: 'static>(
        &mut self,
        context: &Open<'_>,
        format: Format<T>,
        decoder: Arc<OnceLock<RecordDecoder<T>>>,
    ) -> anyhow::Result<()> {
        format.options().framing()?;
        if context.processes > 1 {
            self.partition = format!("{SOURCE}-{}", context.process).into();
        }
        self.release(context.committed);
        let mut state = self.shared.state.lock();
        self.uncommitted.drain(..).rev().for_each(|(_, run)| state.waiting.push_front(run));
        state.waker = Some(context.waker.clone());
        if let Some(input) = self.input.take() {
            let shared = self.shared.clone();
            threads::thread("stdin").spawn(move || {
                let end = shared.read_all(input, &format, &decoder);
                let end =
                    end.map_err(|e| Error::new(ErrorKind::Input, format_args!("cannot read {SOURCE}: {e}")));
                shared.change(|state| state.end = Some(end));
            })?;
        }
        Ok(())
    }

    /// `decoder` gives none before there is a record.
    fn fill<T: Send + 'static>(
        &mut self,
        batch: &mut Batch<T>,
        decoder: impl Fn() -> Option<RecordDecoder<T>>,
    ) -> anyhow::Result<Next> {
        let mut state = self.shared.state.lock();
        // What came before a failure is counted first.
        if let (true, Some(Err(error))) =
            (state.waiting.is_empty() && self.uncommitted.is_empty(), &state.end)
        {
            return Err(error.clone().into());
        }
        while batch.room() > 0
            && let Some(decoder) = decoder()
            && let Some(mut run) = state.waiting.pop_front()
        {
            if let Some(rest) = run.split_off(batch.room()) {
                state.waiting.push_front(rest);
                state.kept_bytes += RUN_OVERHEAD;
            }
            batch.add(run.clone().into_piece(self.partition.clone(), decoder));
            self.uncommitted.push_back((batch.txid(), run));
        }
        let (status, next) = match state.end {
            _ if !state.waiting.is_empty() => (PartitionStatus::Behind, Next::Now),
            Some(Ok(())) => (PartitionStatus::Ended, Next::Done),
            _ => (PartitionStatus::CaughtUp, Next::WhenWoken),
        };
        batch.set_status(self.partition.clone(), status);
        Ok(next)
    }

    fn release(&mut self, committed: Txid) {
        let count = self.uncommitted.partition_point(|(txid, _)| *txid <= committed);
        let freed: usize = self.uncommitted.drain(..count).map(|(_, run)| run.cost()).sum();
        self.shared.state.lock().kept_bytes -= freed;
        self.shared.has_room.notify_one();
    }
}

impl Spout for StdinSpout {
    type Item = Line;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.start(context, self.lines.clone(), Arc::default())
    }

    fn next_batch(&mut self, batch: &mut Batch<Line>) -> anyhow::Result<Next> {
        self.fill(batch, || Some(RecordDecoder::lines()))
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        self.release(context.txid);
        if matches!(self.shared.state.lock().end, Some(Err(_))) {
            self.shared.change(|_| {});
        }
        Ok(())
    }
}

impl Drop for StdinSpout {
    /// A blocked read cannot be interrupted, so the thread ends when that read returns.
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        *state = State { dropped: true, ..State::default() };
        self.shared.has_room.notify_one();
    }
}

impl fmt::Debug for StdinSpout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StdinSpout").field("encoding", &self.lines.options().encoding).finish_non_exhaustive()
    }
}
