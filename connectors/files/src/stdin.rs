//! The spout for standard input and other streams that can be read only once.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use leister_core::spout::{Batch, Committed, Next, Open, PartitionStatus, Piece, Spout};
use leister_core::{Error, ErrorKind, Guarantee, Rejected, Txid};
use leister_formats::{
    Chunk, Format, Framing, Line, MAX_RECORD_BYTES, ProgressTracker, RecordDecoder, RecordOptions, Segment,
    Splitter,
};
use parking_lot::{Condvar, Mutex};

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
    options: RecordOptions,
    max_line_bytes: usize,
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
            options: Format::lines().options(),
            max_line_bytes: MAX_RECORD_BYTES,
            partition: SOURCE.into(),
            shared: Arc::default(),
            uncommitted: VecDeque::new(),
        }
    }

    /// The encoding of input without a byte order mark, such as `windows-1252`. The default is UTF-8.
    #[must_use]
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        self.options.encoding = name.into();
        self
    }

    /// Rejects a line that is longer than this. The default is 16 MiB.
    #[must_use]
    pub fn max_line_bytes(mut self, bytes: usize) -> Self {
        self.max_line_bytes = bytes;
        self
    }

    /// Keeps a CR that has no LF after it in its line, as in the progress bars of a container's log.
    #[must_use]
    pub fn keep_bare_cr(mut self) -> Self {
        self.options.keeps_cr = true;
        self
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
        let framing = self.options.framing()?;
        if context.processes > 1 {
            self.partition = format!("{SOURCE}-{}", context.process).into();
        }
        self.release(context.committed);
        let mut state = self.shared.state.lock();
        self.uncommitted.drain(..).rev().for_each(|(_, run)| state.waiting.push_front(run));
        state.waker = Some(context.waker.clone());
        if let Some(input) = self.input.take() {
            let shared = self.shared.clone();
            let longest = self.max_line_bytes;
            std::thread::Builder::new().name("leister-stdin".to_owned()).spawn(move || {
                let end = shared.read_all(input, framing, longest);
                let end =
                    end.map_err(|e| Error::new(ErrorKind::Input, format_args!("cannot read {SOURCE}: {e}")));
                shared.change(|state| state.end = Some(end));
            })?;
        }
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<Line>) -> anyhow::Result<Next> {
        let mut state = self.shared.state.lock();
        // What came before a failure is counted first.
        if let (true, Some(Err(error))) =
            (state.waiting.is_empty() && self.uncommitted.is_empty(), &state.end)
        {
            return Err(error.clone().into());
        }
        while batch.room() > 0
            && let Some(mut run) = state.waiting.pop_front()
        {
            if let Some(rest) = run.split_off(batch.room()) {
                state.waiting.push_front(rest);
                state.kept_bytes += RUN_OVERHEAD;
            }
            batch.add(run.clone().into_piece(self.partition.clone()));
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
        f.debug_struct("StdinSpout").field("encoding", &self.options.encoding).finish_non_exhaustive()
    }
}

impl Shared {
    fn read_all(&self, mut input: impl Read, framing: Framing, longest: usize) -> io::Result<()> {
        // Waits for more than one byte only if that byte could begin a byte order mark.
        let mut start = Vec::new();
        if input.by_ref().take(1).read_to_end(&mut start)? == 0 {
            return Ok(());
        }
        if start[0] >= 0xef {
            input.by_ref().take(2).read_to_end(&mut start)?;
        }
        let framing = framing.for_start(&start);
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

impl Run {
    fn cost(&self) -> usize {
        RUN_OVERHEAD
            + match self {
                Self::Lines { range, .. } => range.len(),
                Self::Refused(rejected) => rejected.tuple.len(),
            }
    }

    /// Keeps the first `room` lines and returns the others.
    fn split_off(&mut self, room: usize) -> Option<Self> {
        let Self::Lines { block, range, records, chunk } = self else { return None };
        let others = records.checked_sub(room).filter(|&others| others > 0)?;
        let cut = range.start + chunk.framing.span(&block[range.clone()], room, usize::MAX, usize::MAX).bytes;
        let chunk = Chunk { first_line: chunk.first_line + room as u64, ..chunk.clone() };
        let rest = Self::Lines { block: block.clone(), range: cut..range.end, records: others, chunk };
        range.end = cut;
        *records = room;
        Some(rest)
    }

    fn into_piece(self, partition: Arc<str>) -> Piece<Line> {
        match self {
            Self::Lines { block, range, records, chunk } => {
                let bytes = range.len();
                let source = chunk.source.clone();
                let line = chunk.first_line;
                let piece = Piece::new(partition, records, move |out| {
                    chunk.decode(&block[range], &RecordDecoder::lines(), out);
                    Ok(())
                });
                piece.bytes(bytes).at(source, line)
            }
            Self::Refused(rejected) => Piece::new(partition, 1, move |out| {
                out.reject(rejected);
                Ok(())
            }),
        }
    }
}
