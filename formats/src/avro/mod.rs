//! Avro: container files, and single records whose schema is kept apart.

pub(crate) mod container;
mod types;
pub(crate) mod writer;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use leister_core::Rejected;

use self::container::{Header, MARKER_BYTES};
use self::types::Types;
use crate::blocks::{BlockFormat, Blocks, Opening, ReadDatum, Rows};
use crate::options::{RecordOptions, Signature};
use crate::plan::Plan;
use crate::progress::BlockPosition;
use crate::ranged::{RangeRead, Sequential, damaged};
use crate::schema::Schema;
use crate::seed::{Place, Seed};
use crate::splitter::PIECE_BYTES;

const PIECE_RECORDS: usize = 2048;

/// Nulls take no bytes but take time. A block may have so many values, and so many more for each byte or record.
const SPARE_VALUES: u64 = 1 << 16;
const VALUES_PER_BYTE: u64 = 64;

pub(crate) struct Avro<S>(pub S);

/// Reads the records of one schema.
struct Decoder<S> {
    format: Arc<Avro<S>>,
    types: Types,
    plan: Plan,
}

impl<S> Decoder<S> {
    fn new<T>(format: Arc<Avro<S>>, types: Types, options: &RecordOptions) -> Self
    where
        S: Seed<T>,
    {
        let plan = Plan::new(&format.0, options, types.root, &|at| types.parts(at));
        Self { format, types, plan }
    }

    /// The next record, or its text and what is wrong with it.
    fn read<'a, T>(&'a self, input: &mut &'a [u8], place: Place<'_>) -> Result<T, (String, String)>
    where
        S: Seed<T>,
    {
        let mut again = *input;
        let value = self.types.read(input, &self.plan).map_err(|e| (String::new(), e.to_string()))?;
        self.format.0.read(&value, place).map_err(|cause| {
            let whole = self.types.read(&mut again, &Plan::Whole).unwrap_or(value);
            (whole.sample(), cause.to_string())
        })
    }
}

impl<T, S: Seed<T>> BlockFormat<T> for Avro<S> {
    fn signature(&self) -> Signature {
        |start| {
            let mut rest = start;
            match Header::read(&mut rest) {
                Ok(_) => Some(start.len() - rest.len()),
                Err(error) => {
                    (error.kind() != io::ErrorKind::UnexpectedEof).then_some(container::MAGIC.len())
                }
            }
        }
    }

    fn open(self: Arc<Self>, Opening { file, part, options }: Opening<'_>) -> io::Result<Box<dyn Blocks<T>>> {
        let size = file.size();
        let mut input = Sequential::new(file, 0);
        let header = Header::read(&mut input)?;
        let decoder = Decoder::new(self, Types::parse(&header.schema).map_err(damaged)?, options);
        decoder.plan.check(&decoder.format.0, decoder.types.columns())?;
        let first = input.offset();
        let part = part.start..part.end.min(size);
        Ok(Box::new(Reader { decoder: Arc::new(decoder), header, input, first, part, block: None }))
    }

    fn has_datums(&self) -> bool {
        true
    }

    fn datums(self: Arc<Self>, schemas: &[String], options: &RecordOptions) -> Result<ReadDatum<T>, String> {
        let decoder = Decoder::new(self, Types::parse_last(schemas)?, options);
        Ok(Box::new(move |bytes, place| {
            let mut rest = bytes;
            match decoder.read(&mut rest, place)? {
                record if rest.is_empty() => Ok(record),
                _ => Err((String::new(), "the message is longer than its schema says".to_owned())),
            }
        }))
    }
}

struct Reader<S> {
    decoder: Arc<Decoder<S>>,
    header: Header,
    input: Sequential,
    /// Where the file's first block starts.
    first: u64,
    part: Range<u64>,
    block: Option<Block>,
}

struct Block {
    bytes: Arc<Vec<u8>>,
    /// Where each record ends. Finding that out shows any damage before a record of the block is given out.
    ends: Vec<u32>,
    /// Where the next block starts in the file.
    next: u64,
}

impl<S> Reader<S> {
    fn read_block(&mut self) -> io::Result<Block> {
        let (count, bytes) = self.header.read_block(&mut self.input)?;
        let mut rest = &bytes[..];
        let mut ends = Vec::new();
        let (mut values, most) = (0, SPARE_VALUES + VALUES_PER_BYTE * count.max(bytes.len() as u64));
        for _ in 0..count {
            values += self.decoder.types.pass(&mut rest)? as u64;
            if values > most {
                let message = format!("a block of {} bytes has over {most} values", bytes.len());
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
            }
            ends.push((bytes.len() - rest.len()) as u32);
        }
        if !rest.is_empty() {
            return Err(damaged("a block is longer than its records"));
        }
        Ok(Block { bytes: Arc::new(bytes), ends, next: self.input.offset() })
    }
}

impl<T, S: Seed<T>> Blocks<T> for Reader<S> {
    fn fill(&mut self, at: &mut BlockPosition, _: bool) -> io::Result<bool> {
        if at.block == 0 {
            self.input.seek(self.part.start.max(self.first) - MARKER_BYTES as u64);
            self.header.pass_marker(&mut self.input)?;
            at.block = self.input.offset();
        }
        while self.block.is_none() && at.block < self.part.end {
            self.input.seek(at.block);
            let block = self.read_block()?;
            match block.ends.len() as u64 {
                count if at.row < count => self.block = Some(block),
                0 => (at.block, at.row) = (block.next, 0),
                _ => return Err(damaged("a block has fewer records than were read of it")),
            }
        }
        Ok(self.block.is_some())
    }

    fn take(&mut self, at: &mut BlockPosition, most: usize) -> io::Result<Rows<T>> {
        let block = self.block.as_ref().ok_or(io::ErrorKind::UnexpectedEof)?;
        let (before, ends) = block.ends.split_at(at.row as usize);
        let start = before.last().map_or(0, |&end| end as usize);
        let fitting = ends.partition_point(|&end| end as usize <= start + PIECE_BYTES);
        let count = fitting.clamp(1, most.min(PIECE_RECORDS));
        let range = start..ends[count - 1] as usize;
        let (decoder, bytes) = (self.decoder.clone(), block.bytes.clone());
        at.row += count as u64;
        if count == ends.len() {
            (at.block, at.row) = (block.next, 0);
            self.block = None;
        }
        Ok(Rows {
            count,
            bytes: range.len(),
            emit: Box::new(move |first, out| {
                let mut input = &bytes[range];
                for line in (first.line..).take(count) {
                    match decoder.read(&mut input, Place::new(first.source, line)) {
                        Ok(record) => out.emit(record),
                        Err((text, cause)) => {
                            out.reject(Rejected::new(text, cause).at(&**first.source, line))
                        }
                    }
                }
                Ok(())
            }),
        })
    }

    fn rows_before(&self) -> Option<u64> {
        (self.part.start <= self.first).then_some(0)
    }

    fn bytes_left(&self, at: &BlockPosition) -> u64 {
        self.part.end.saturating_sub(at.block.max(self.part.start))
    }

    fn extent(&self, at: &BlockPosition) -> u64 {
        self.block.as_ref().filter(|_| at.row > 0).map_or(at.block, |block| block.next - 1)
    }
}

pub(crate) fn schema(file: Arc<dyn RangeRead>) -> io::Result<Schema> {
    let header = Header::read(&mut Sequential::new(file, 0))?;
    Ok(Types::parse(&header.schema).map_err(damaged)?.schema())
}
