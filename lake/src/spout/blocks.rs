//! Takes the pieces of Parquet and Avro, which a thread fetches and decompresses ahead.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use leister_core::spout::Piece;
use leister_core::{Error, Rejected};
use leister_formats::{BlockPosition, BlockReader, Format};

use super::ahead::Ahead;
use super::failure::Failure;
use super::position::{Read, Seen};
use super::remote::Remote;
use super::task::{Opened, Records, Room, Start, Step, Task};

const PIECE_RECORDS: usize = 1024;
/// Pieces are handed over in groups of up to so many, and about so many bytes.
const GROUP_PIECES: usize = 256;
const GROUP_BYTES: usize = 8 << 20;

const AVRO_MAGIC: &[u8] = b"Obj\x01";

/// A piece, with the place after it and the bytes that are left there.
struct Cut<T> {
    piece: Piece<T>,
    after: BlockPosition,
    left: u64,
}

/// It blocks, so it runs ahead of the feeder.
pub(super) fn open<T: Send + 'static>(
    format: &Format<T>,
    remote: &Arc<Remote>,
    task: &Task,
    start: Start,
    waker: &Waker,
) -> Result<Opened<T>, Failure> {
    let is_anew = start.earlier.is_some_and(|(read, size)| !continues(remote, read.seen, size));
    let mut read = if is_anew { Read::default() } else { start.from };
    read.seen = seen(&remote.head);
    let reader =
        format.blocks(remote.clone(), task.part.url.clone(), task.part.range(task.stride), read.block);
    let mut reader = reader.map_err(|error| remote.blame(&error))?;
    while let behind @ 1.. = read.records.saturating_sub(reader.position().rows) {
        let skipped = reader.next(&task.partition, behind.min(PIECE_RECORDS as u64) as usize);
        if skipped.map_err(|error| remote.blame(&error))?.is_none() {
            break;
        }
    }
    let left = reader.bytes_left();
    let pieces = if start.eager { GROUP_PIECES / 16 } else { 1 };
    let (remote, partition) = (remote.clone(), task.partition.clone());
    let mut fetcher = Fetcher { reader, partition: partition.clone(), pieces, stop: None };
    let mut near = Some(start.near);
    let groups = Ahead::start(waker, move || match near.take().map(|near| near.recv()) {
        // The part was closed before its turn.
        Some(Err(_)) => Ok(None),
        _ => fetcher.group().map_err(|error| remote.blame(&error)),
    })?;
    let limit = task.until.as_ref().map_or(u64::MAX, |until| until.read.records);
    let blocks = Blocks { groups, cuts: VecDeque::new(), decoded: None, partition, read, left, limit };
    Ok(Opened { records: Some(Box::new(blocks)), is_anew })
}

fn seen(bytes: &[u8]) -> Seen {
    let mut seen = Seen::default();
    seen.add(bytes);
    seen
}

/// An Avro header holds a random marker, so its start tells a file that has grown. Any other must have been seen whole.
fn continues(remote: &Remote, earlier: Seen, earlier_size: u64) -> bool {
    let (head, size) = (&remote.head, remote.object.size);
    let fits = match head.starts_with(AVRO_MAGIC) {
        true => size >= earlier_size,
        false => size == earlier_size && size == earlier.bytes,
    };
    fits && head.get(..earlier.bytes as usize).is_some_and(|start| seen(start) == earlier)
}

struct Fetcher<T> {
    reader: BlockReader<T>,
    partition: Arc<str>,
    /// The size of the next group. It starts small, since a probe wants one record.
    pieces: usize,
    /// What follows the last group.
    stop: Option<io::Result<()>>,
}

impl<T: Send + 'static> Fetcher<T> {
    fn group(&mut self) -> io::Result<Option<VecDeque<Cut<T>>>> {
        let (mut group, mut bytes) = (VecDeque::new(), 0);
        while self.stop.is_none() && group.len() < self.pieces && bytes < GROUP_BYTES {
            match self.reader.next(&self.partition, PIECE_RECORDS) {
                Ok(Some(piece)) => {
                    bytes += piece.size();
                    group.push_back(Cut {
                        piece,
                        after: self.reader.position(),
                        left: self.reader.bytes_left(),
                    });
                }
                stop => self.stop = Some(stop.map(drop)),
            }
        }
        self.pieces = GROUP_PIECES.min(2 * self.pieces);
        if group.is_empty() { self.stop.take().unwrap_or(Ok(())).map(|()| None) } else { Ok(Some(group)) }
    }
}

/// What is left of a piece that was too large for its batch.
struct Decoded<T> {
    rows: VecDeque<Result<T, Rejected<String>>>,
    records: usize,
    record_bytes: usize,
    after: BlockPosition,
}

struct Blocks<T> {
    groups: Ahead<VecDeque<Cut<T>>>,
    cuts: VecDeque<Cut<T>>,
    decoded: Option<Decoded<T>>,
    partition: Arc<str>,
    read: Read,
    left: u64,
    /// The count of records at which the part is taken to end.
    limit: u64,
}

impl<T: Send + 'static> Decoded<T> {
    fn new(Cut { piece, after, .. }: Cut<T>) -> Result<Self, Error> {
        let (records, record_bytes) = (piece.records(), piece.size() / piece.records());
        let rows = RefCell::new(VecDeque::new());
        let add = |row| rows.borrow_mut().push_back(row);
        piece.read(&mut |tuple| add(Ok(tuple)), &mut |rejected| add(Err(rejected)))?;
        Ok(Self { rows: rows.into_inner(), records, record_bytes, after })
    }

    fn take(&mut self, partition: &Arc<str>, room: usize) -> Piece<T> {
        let records = room.min(self.records);
        self.records -= records;
        let rows: Vec<_> = self.rows.drain(..records.min(self.rows.len())).collect();
        let piece = Piece::new(partition.clone(), records, move |out| {
            for row in rows {
                match row {
                    Ok(tuple) => out.emit(tuple),
                    Err(rejected) => out.reject(rejected),
                }
            }
            Ok(())
        });
        piece.bytes(records * self.record_bytes)
    }
}

impl<T: Send + 'static> Records<T> for Blocks<T> {
    fn next(&mut self, room: Room, wait: Duration) -> Result<Step<T>, Failure> {
        if self.read.records >= self.limit {
            return Ok(Step::End);
        }
        if self.decoded.is_none() && self.cuts.is_empty() {
            match self.groups.poll(wait)? {
                Poll::Pending => return Ok(Step::Waiting),
                Poll::Ready(None) => return Ok(Step::End),
                Poll::Ready(Some(cuts)) => self.cuts = cuts,
            }
        }
        let room = (self.limit - self.read.records).min(room.records as u64) as usize;
        if room == 0 {
            return Ok(Step::Full);
        }
        if self.decoded.is_none()
            && let Some(cut) = self.cuts.pop_front()
        {
            self.left = cut.left;
            if cut.piece.records() <= room {
                self.read.records += cut.piece.records() as u64;
                self.read.block = cut.after;
                return Ok(Step::Piece(cut.piece));
            }
            self.decoded = Some(Decoded::new(cut)?);
        }
        let Some(decoded) = &mut self.decoded else { return Ok(Step::Passed) };
        let piece = decoded.take(&self.partition, room);
        self.read.records += piece.records() as u64;
        if let Some(decoded) = self.decoded.take_if(|decoded| decoded.records == 0) {
            self.read.block = decoded.after;
        }
        Ok(Step::Piece(piece))
    }

    fn read(&self) -> Read {
        self.read
    }

    fn left(&self) -> u64 {
        self.left
    }
}
