//! The spout for standard input and other streams that can be read only once.

mod typed;

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use leister_core::spout::{Batch, Committed, Next, Open, PartitionStatus, Piece, Spout};
use leister_core::{Error, ErrorKind, Guarantee, Rejected, Txid, threads};
use leister_formats::{
    Chunk, Format, HEADER_BYTES, Layout, Line, NoHeader, ProgressTracker, RecordDecoder, RecordOptions,
    Segment, Splitter,
};
use parking_lot::{Condvar, Mutex};
pub use typed::TypedStdinSpout;

const SOURCE: &str = "stdin";

/// Reading pauses while this much waits for its commit.
const KEPT_BYTES: usize = 32 << 20;

/// What keeping a run costs beside its text, which counts when lines trickle in one by one.
const RUN_OVERHEAD: usize = 256;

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

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Run>,
    kept_bytes: usize,
    end: Option<Result<(), Error>>,
    waker: Option<Waker>,
    dropped: bool,
}

#[derive(Clone)]
enum Run {
    Lines { block: Arc<[u8]>, range: Range<usize>, records: usize, chunk: Chunk },
    Refused(Rejected<String>),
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

impl Shared {
    fn read_all<T: 'static>(
        &self,
        mut input: impl Read,
        format: &Format<T>,
        decoder: &OnceLock<RecordDecoder<T>>,
    ) -> io::Result<()> {
        // Waits for more than one byte only if that byte could begin a byte order mark.
        let mut start = Vec::new();
        if input.by_ref().take(1).read_to_end(&mut start)? == 0 {
            return Ok(());
        }
        if start[0] >= 0xef {
            input.by_ref().take(2).read_to_end(&mut start)?;
        }
        let options = Arc::new(format.options());
        let longest = options.max_line_bytes;
        let layout = if format.has_layout() { read_layout(&mut input, &mut start, &options)? } else { None };
        if format.has_layout() && layout.is_none() {
            return Ok(());
        }
        let framing = options.framing().map_err(io::Error::other)?.for_start(&start);
        let (made, framing) = format.decoder(options, framing, layout);
        decoder.get_or_init(|| made);
        let mut splitter =
            Splitter::new(start.chain(input), framing, longest, true, ProgressTracker::default());
        let source: Arc<str> = SOURCE.into();
        while let Some(segment) = splitter.next(usize::MAX, usize::MAX)? {
            let run = match segment {
                Segment::Filler => continue,
                Segment::Refused { sample, line, cause } => {
                    Run::Refused(framing.reject(&sample, SOURCE, line, cause))
                }
                Segment::Records { bytes, records, first_line, continued } => {
                    let chunk = Chunk { framing, source: source.clone(), first_line, continued };
                    Run::Lines { block: bytes.into(), range: 0..bytes.len(), records, chunk }
                }
            };
            self.change(|state| {
                state.kept_bytes += run.cost();
                state.waiting.push_back(run);
            });
            let mut state = self.state.lock();
            self.has_room.wait_while(&mut state, |state| state.kept_bytes >= KEPT_BYTES && !state.dropped);
            if state.dropped {
                break;
            }
        }
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let waker = state.waker.clone();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}

/// Reads on into `start` until the header of CSV is there. None if the input has no rows.
fn read_layout(
    input: &mut impl Read,
    start: &mut Vec<u8>,
    options: &RecordOptions,
) -> io::Result<Option<Layout>> {
    let framing = options.framing().map_err(io::Error::other)?.for_start(start);
    let mut buffer = vec![0; HEADER_BYTES / 16];
    loop {
        let count = match input.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            count => count?,
        };
        start.extend_from_slice(&buffer[..count]);
        let is_all = count == 0 || start.len() >= HEADER_BYTES;
        match Layout::find(start, is_all, framing, options) {
            Ok(layout) => return Ok(Some(layout)),
            Err(NoHeader::Empty | NoHeader::NotYet(_)) if !is_all => {}
            Err(NoHeader::Empty) if count == 0 => return Ok(None),
            Err(NoHeader::Empty) => return Err(io::Error::other("its first MiB has no header")),
            Err(NoHeader::NotYet(cause) | NoHeader::Never(cause)) => return Err(io::Error::other(cause)),
        }
    }
}

impl Run {
    fn cost(&self) -> usize {
        RUN_OVERHEAD
            + match self {
                Self::Lines { range, .. } => range.len(),
                Self::Refused(rejected) => rejected.tuple.len(),
            }
    }

    /// Keeps the first `room` records and returns the others.
    fn split_off(&mut self, room: usize) -> Option<Self> {
        let Self::Lines { block, range, records, chunk } = self else { return None };
        let others = records.checked_sub(room).filter(|&others| others > 0)?;
        let span = chunk.framing.span(&block[range.clone()], room, usize::MAX, usize::MAX);
        let cut = range.start + span.bytes;
        let chunk = Chunk { first_line: chunk.first_line + span.lines, ..chunk.clone() };
        let rest = Self::Lines { block: block.clone(), range: cut..range.end, records: others, chunk };
        range.end = cut;
        *records = room;
        Some(rest)
    }

    fn into_piece<T: 'static>(self, partition: Arc<str>, decoder: RecordDecoder<T>) -> Piece<T> {
        match self {
            Self::Lines { block, range, records, chunk } => {
                let bytes = range.len();
                let source = chunk.source.clone();
                let line = chunk.first_line;
                let piece = Piece::new(partition, records, move |out| {
                    chunk.decode(&block[range], &decoder, out);
                    Ok(())
                });
                piece.bytes(bytes).at(source, line)
            }
            Self::Refused(rejected) => Piece::rejected(partition, rejected),
        }
    }
}
