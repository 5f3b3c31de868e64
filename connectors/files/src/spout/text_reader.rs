//! Reads one file of text into pieces.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use leister_core::spout::Piece;
use leister_formats::{
    Chunk, Format, Framing, HEADER_BYTES, Layout, NoHeader, Progress, RecordDecoder, Segment, Splitter,
};
use xxhash_rust::xxh3::xxh3_64;

use super::content::{Content, START_BYTES, Stream, Window};
use super::open_files::OpenFiles;
use super::options::Settings;
use super::range::{Range, Request, Room};
use super::unclosed::Unclosed;

struct OpenFile {
    file: Arc<File>,
    _counted: OpenFiles,
}

pub(super) struct TextReader<T> {
    pub content: Arc<Content>,
    splitter: Splitter<io::Take<Stream>>,
    framing: Framing,
    decoder: RecordDecoder<T>,
    partition: Arc<str>,
    source: Arc<str>,
    held: Option<Arc<OpenFile>>,
    follow: bool,
    unclosed: Unclosed,
}

impl<T: Send + 'static> TextReader<T> {
    /// None if the file is no longer what it was when it was listed.
    pub fn open(
        request: Request<'_>,
        format: &Format<T>,
        settings: &Settings,
        open_files: &OpenFiles,
    ) -> io::Result<Option<Self>> {
        let Request { partition, entry, from, up_to, finishes } = request;
        let mut up_to = up_to.map_or(u64::MAX, |end| end.offset);
        let Some(content) = Content::open(entry)? else { return Ok(None) };
        let Some((stream, tracker)) = content.resume(from)? else { return Ok(None) };
        let layout = if format.has_layout() { layout(&content, settings, finishes)? } else { None };
        // Nothing is read until the header has come.
        if format.has_layout() && layout.is_none() {
            up_to = from.offset;
        }
        let (decoder, framing) = format.decoder(settings.records.clone(), settings.framing(&content), layout);
        let held = open_files.hold(content.left_after(from.offset));
        let held = held.map(|counted| Arc::new(OpenFile { file: content.file.clone(), _counted: counted }));
        let longest = settings.records.max_line_bytes;
        let content = Arc::new(content);
        let unclosed = settings.unclosed.clone();
        let reopen = {
            let content = content.clone();
            move |at: &Progress| Ok(content.resume(at)?.map(|(stream, _)| stream.take(up_to - at.offset)))
        };
        let splitter = Splitter::new(stream.take(up_to - from.offset), framing, longest, finishes, tracker)
            .reopening(Box::new(reopen))
            .overdue(unclosed.overdue(partition, settings.options.rotation_wait));
        let partition = partition.clone();
        let source = entry.path.to_string_lossy().into();
        let follow = settings.options.follow;
        Ok(Some(Self { content, splitter, framing, decoder, partition, source, held, follow, unclosed }))
    }

    /// Has the pieces carry their bytes, so that they do not keep the file open.
    pub fn carry_bytes(&mut self) {
        self.held = None;
    }

    /// The next range, which uses up `room`. None if the file was truncated meanwhile.
    pub fn read(&mut self, room: &mut Room) -> io::Result<Option<Range<T>>> {
        let start = self.splitter.progress();
        let mut pieces = Vec::new();
        let mut complete = true;
        let drained = loop {
            let fits = room.is_left();
            let more = if fits {
                self.next_piece(room, &mut pieces)
            } else {
                self.splitter.is_drained().map(|drained| !drained)
            };
            match more {
                Ok(true) if fits => {}
                Ok(true) => break false,
                Ok(false) => break true,
                // A compressed file that is still being written.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && self.follow => {
                    complete = false;
                    break true;
                }
                Err(error) => return Err(error),
            }
        };
        let end = self.splitter.progress();
        if self.splitter.is_unclosed() {
            self.unclosed.note(&self.partition, &self.source, &end);
        } else if end.offset > start.offset {
            self.unclosed.clear(&self.partition);
        }
        let intact = self.content.still_holds(&start)? && self.content.still_holds(&end)?;
        Ok(intact.then(|| Range { pieces, end, checksum: self.splitter.take_checksum(), drained, complete }))
    }

    fn next_piece(&mut self, room: &mut Room, pieces: &mut Vec<Piece<T>>) -> io::Result<bool> {
        let offset = self.splitter.offset();
        let partition = self.partition.clone();
        let source = self.source.clone();
        let (piece, line, records, bytes) = match self.splitter.next(room.records, room.bytes)? {
            None => return Ok(false),
            Some(Segment::Filler) => return Ok(true),
            Some(Segment::Refused { sample, line, cause }) => {
                let rejected = self.framing.reject(&sample, &source, line, cause);
                let piece = Piece::rejected(partition, rejected);
                (piece, line, 1, sample.len())
            }
            Some(Segment::Records { bytes, records, first_line, continued }) => {
                let payload = match &self.held {
                    Some(held) => Payload::InFile {
                        held: held.clone(),
                        offset,
                        len: bytes.len(),
                        checksum: xxh3_64(bytes),
                    },
                    None => Payload::Carried(bytes.to_vec()),
                };
                let chunk = Chunk { framing: self.framing, source, first_line, continued };
                let decoder = self.decoder.clone();
                let piece = Piece::new(partition, records, move |out| {
                    let bytes = payload.load(&chunk.source)?;
                    chunk.decode(&bytes, &decoder, out);
                    Ok(())
                });
                (piece, first_line, records, bytes.len())
            }
        };
        room.records -= records;
        room.bytes = room.bytes.saturating_sub(bytes);
        pieces.push(piece.bytes(bytes).at(self.source.clone(), line));
        Ok(true)
    }
}

enum Payload {
    Carried(Vec<u8>),
    InFile { held: Arc<OpenFile>, offset: u64, len: usize, checksum: u64 },
}

impl Payload {
    /// A failure here fails the batch, and the retry looks at the file afresh.
    fn load(self, source: &str) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Carried(bytes) => Ok(bytes),
            Self::InFile { held, offset, len, checksum } => {
                let mut bytes = vec![0; len];
                match Window::new(held.file.clone(), offset, len).read_exact(&mut bytes) {
                    Ok(()) if xxh3_64(&bytes) == checksum => Ok(bytes),
                    Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                        anyhow::bail!("cannot read {source}: {error}")
                    }
                    _ => anyhow::bail!("{source} was truncated or overwritten while it was being read"),
                }
            }
        }
    }
}

/// The separator and header of a CSV file; none while its header is still to come.
fn layout(content: &Content, settings: &Settings, finishes: bool) -> io::Result<Option<Layout>> {
    let framing = settings.framing(content);
    let find = |start: &[u8], is_all| Layout::find(start, is_all, framing, &settings.records);
    let mut found = find(&content.start, finishes && content.start.len() < START_BYTES);
    let mut more_may_come = !finishes;
    if found.is_err() && content.start.len() == START_BYTES {
        let start = content.first(HEADER_BYTES)?;
        found = find(&start, finishes || start.len() == HEADER_BYTES);
        more_may_come &= start.len() < HEADER_BYTES;
    }
    match found {
        Ok(layout) => Ok(Some(layout)),
        Err(NoHeader::Empty) => Ok(None),
        Err(NoHeader::NotYet(_)) if more_may_come => Ok(None),
        Err(NoHeader::NotYet(cause) | NoHeader::Never(cause)) => {
            Err(io::Error::new(io::ErrorKind::Unsupported, cause))
        }
    }
}
