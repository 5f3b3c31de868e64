//! The unit in which a stream stores and delivers messages.

use std::io::Read;
use std::ops::Range;

use leister_core::{Error, ErrorKind};
use leister_formats::decompress::Decoder;
use serde::{Deserialize, Serialize};

use super::connection::MAX_FRAME;
use super::fields::{Fields, Malformed};
use crate::broker::outage;

const USER_CHUNK: u8 = 0;
/// Set in the first byte of an entry that holds several messages.
const SUB_BATCH: u8 = 0x80;
const COMPRESSION: u8 = 0x70;
/// No chunk within the limit on bytes can hold more.
const MAX_MESSAGES: u32 = (MAX_FRAME / 8) as u32;

/// Tells a chunk from any other that has had its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ChunkId {
    pub first: u64,
    /// When it was stored.
    pub millis: i64,
    pub crc: u32,
}

pub(crate) struct Chunk {
    pub id: ChunkId,
    /// The offset that follows it.
    pub end: u64,
    /// Its frame, and then whatever has been decompressed.
    bytes: Vec<u8>,
    /// None in the broker's own chunks. The range of one that could not be unpacked is `0..0`.
    messages: Vec<Range<u32>>,
}

impl Chunk {
    /// Reads the chunk that starts at this index.
    pub fn read(mut bytes: Vec<u8>, start: usize) -> Result<Self, Error> {
        let mut fields = Fields(&bytes[start..]);
        let (_version, kind, entries, count) = (fields.u8()?, fields.u8()?, fields.u16()?, fields.u32()?);
        let (millis, _epoch, first) = (fields.u64()?.cast_signed(), fields.u64()?, fields.u64()?);
        let (crc, length, _trailer) = (fields.u32()?, fields.u32()?, fields.u64()?);
        let (id, end) = (ChunkId { first, millis, crc }, first.checked_add(count.into()).ok_or(Malformed)?);
        let data_start = bytes.len() - fields.0.len();
        let data = fields.take(length as usize)?;
        if crc32fast::hash(data) != crc {
            return Err(outage(format_args!("the chunk at offset {first} does not match its checksum")));
        }
        if kind != USER_CHUNK {
            return Ok(Self { id, end, bytes: Vec::new(), messages: Vec::new() });
        }
        if count > MAX_MESSAGES {
            let problem = format!("the chunk at offset {first} has over {MAX_MESSAGES} messages");
            return Err(Error::new(ErrorKind::Input, problem));
        }

        let mut index = Index { messages: Vec::with_capacity(entries.into()), unpacked: Vec::new() };
        let (mut data, data_end) = (Fields(data), data_start + data.len());
        for _ in 0..entries {
            if data.0.first().is_some_and(|first| first & SUB_BATCH == 0) {
                index.messages.push(next_message(&mut data, data_end)?);
                continue;
            }
            let (flags, count, _size, batch) = (data.u8()?, data.u16()?, data.u32()?, data.bytes()?);
            let before = index.messages.len();
            let added = match flags & COMPRESSION {
                0 => index.add(batch, count, data_end - data.0.len()),
                _ => index.unpack(batch, count, bytes.len()),
            };
            if added.is_err() {
                index.messages.truncate(before);
                index.messages.resize(before + usize::from(count), 0..0);
            }
            if index.messages.len() as u64 > end - first {
                return Err(Malformed.into());
            }
        }
        if index.messages.len() as u64 != end - first {
            return Err(Malformed.into());
        }
        bytes.reserve_exact(index.unpacked.len());
        bytes.append(&mut index.unpacked);
        Ok(Self { id, end, bytes, messages: index.messages })
    }

    pub fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    /// The message at an offset of this chunk, unless its sub-batch could not be unpacked.
    pub fn message(&self, offset: u64) -> Option<&[u8]> {
        let range = &self.messages[(offset - self.id.first) as usize];
        (range.end > 0).then(|| &self.bytes[range.start as usize..range.end as usize])
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&self.messages[..])
    }
}

struct Index {
    messages: Vec<Range<u32>>,
    unpacked: Vec<u8>,
}

impl Index {
    /// `end` is where the batch ends in the chunk's bytes.
    fn add(&mut self, batch: &[u8], count: u16, end: usize) -> Result<(), Malformed> {
        let mut batch = Fields(batch);
        (0..count).try_for_each(|_| next_message(&mut batch, end).map(|range| self.messages.push(range)))
    }

    /// What is unpacked will follow `base` bytes.
    fn unpack(&mut self, packed: &[u8], count: u16, base: usize) -> Result<(), Malformed> {
        let mut batch = Vec::new();
        let room = (MAX_FRAME - self.unpacked.len()) as u64;
        Decoder::new(packed).take(room).read_to_end(&mut batch).map_err(|_| Malformed)?;
        self.add(&batch, count, base + self.unpacked.len() + batch.len())?;
        self.unpacked.append(&mut batch);
        Ok(())
    }
}

/// `end` is where `data` ends in the chunk's bytes.
fn next_message(data: &mut Fields<'_>, end: usize) -> Result<Range<u32>, Malformed> {
    let length = data.bytes()?.len();
    let end = end - data.0.len();
    Ok((end - length) as u32..end as u32)
}

#[cfg(test)]
mod tests {
    use super::super::fields::Content;
    use super::*;

    fn chunk(entries: u16, count: u32, data: &[u8]) -> Vec<u8> {
        let head = Content::default().u8(0x50).u8(0).u16(entries).u32(count).u64(7).u64(1).u64(100);
        head.u32(crc32fast::hash(data)).u32(data.len() as u32).u64(0).raw(data).0
    }

    const DATA: &[u8] = b"\0\0\0\x01a\x80\0\x02\0\0\0\x09\0\0\0\x09\0\0\0\x01b\0\0\0\0";

    #[test]
    fn a_chunk_that_does_not_match_its_checksum_is_refused() {
        let mut bytes = chunk(2, 3, DATA);
        let whole = Chunk::read(bytes.clone(), 0).unwrap();
        assert_eq!([100, 101, 102].map(|at| whole.message(at).unwrap()), [&b"a"[..], b"b", b""]);
        bytes[52] ^= 1;
        assert!(Chunk::read(bytes, 0).is_err_and(|error| error.to_string().contains("checksum")));
    }

    #[test]
    fn a_damaged_chunk_is_refused_or_has_all_its_offsets() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut data = DATA.to_vec();
            data[random.usize(..DATA.len())] = random.u8(..);
            if let Ok(chunk) = Chunk::read(chunk(random.u16(1..4), random.u32(1..5), &data), 0) {
                let sizes = (100..chunk.end).filter_map(|offset| chunk.message(offset)).map(<[u8]>::len);
                assert!(sizes.sum::<usize>() < DATA.len());
            }
        }
    }
}
