//! The thread that reads the stream, and the runs of records that it hands to the spout.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use leister_core::spout::Piece;
use leister_core::{Error, Rejected};
use leister_formats::{
    Chunk, Format, HEADER_BYTES, Layout, NoHeader, ProgressTracker, RecordDecoder, RecordOptions, Segment,
    Splitter,
};
use parking_lot::{Condvar, Mutex};

pub(super) const SOURCE: &str = "stdin";

/// Reading pauses while this much waits for its commit.
const KEPT_BYTES: usize = 32 << 20;

/// What keeping a run costs beside its text, which counts when lines trickle in one by one.
pub(super) const RUN_OVERHEAD: usize = 256;

#[derive(Default)]
pub(super) struct Shared {
    pub state: Mutex<State>,
    pub has_room: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub waiting: VecDeque<Run>,
    pub kept_bytes: usize,
    pub end: Option<Result<(), Error>>,
    pub waker: Option<Waker>,
    pub dropped: bool,
}

#[derive(Clone)]
pub(super) enum Run {
    Lines { block: Arc<[u8]>, range: Range<usize>, records: usize, chunk: Chunk },
    Refused(Rejected<String>),
}

impl Shared {
    pub fn read_all<T: 'static>(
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

    pub fn change(&self, change: impl FnOnce(&mut State)) {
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
    pub fn cost(&self) -> usize {
        RUN_OVERHEAD
            + match self {
                Self::Lines { range, .. } => range.len(),
                Self::Refused(rejected) => rejected.tuple.len(),
            }
    }

    /// Keeps the first `room` records and returns the others.
    pub fn split_off(&mut self, room: usize) -> Option<Self> {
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

    pub fn into_piece<T: 'static>(self, partition: Arc<str>, decoder: RecordDecoder<T>) -> Piece<T> {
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
