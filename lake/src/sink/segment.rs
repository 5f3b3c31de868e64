//! One worker's rows of one batch, as one object: the pieces in the order of their partitions, an index of them in
//! MessagePack, and then the index's hash and length.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use leister_core::{Error, ErrorKind};
use leister_formats::Encoded;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::calls::{WIDTH, retry, side_by_side};
use super::layout::{Layout, SegmentId};
use super::partition::Group;
use crate::storage::Object;

const TRAILER: u64 = 16;

/// So much of a segment's end is read in the hope that it holds the index.
const TAIL: u64 = 16 << 10;

/// Two pieces are read together if they are this near, and this small together.
const GAP: u64 = 32 << 10;
const SPAN: u64 = 4 << 20;

/// What a file with some rows starts with.
pub(super) type Header = Arc<Vec<u8>>;

/// A segment's rows of one partition.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub segment: SegmentId,
    pub header: Header,
    offset: u64,
    pub len: u64,
    hash: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    headers: Vec<Header>,
    /// Each with the number of its header, its length and its hash.
    pieces: Vec<(Group, usize, u64, u64)>,
}

#[derive(Default)]
pub(super) struct Builder {
    bytes: Vec<u8>,
    index: Index,
}

impl Index {
    fn into_pieces(self, segment: SegmentId) -> Option<Vec<(Group, Piece)>> {
        let mut end = 0;
        let pieces = self.pieces.into_iter().map(|(group, header, len, hash)| {
            end += len;
            Some((
                group,
                Piece { segment, header: self.headers.get(header)?.clone(), offset: end - len, len, hash },
            ))
        });
        pieces.collect()
    }
}

impl Builder {
    pub fn push(&mut self, group: Group, Encoded { header, rows, .. }: Encoded) {
        let Index { headers, pieces } = &mut self.index;
        if headers.last().is_none_or(|last| **last != header) {
            headers.push(Arc::new(header));
        }
        pieces.push((group, headers.len() - 1, rows.len() as u64, xxh3_64(&rows)));
        if self.bytes.is_empty() {
            self.bytes = rows;
        } else {
            self.bytes.extend(rows);
        }
    }

    pub fn store(mut self, layout: &Layout, run: u64, id: SegmentId) -> Result<Vec<(Group, Piece)>, Error> {
        let index = rmp_serde::to_vec(&self.index).map_err(|cause| Error::new(ErrorKind::Failed, cause))?;
        self.bytes.extend(&index);
        self.bytes.extend([xxh3_64(&index), index.len() as u64].map(u64::to_le_bytes).as_flattened());
        let key = layout.segment_key(run, id);
        // No other writer has this name, so if it is taken, that was an earlier try.
        retry(|| layout.storage.create(&key, self.bytes.clone()))?;
        self.index.into_pieces(id).ok_or_else(|| layout.damaged(&key))
    }
}

/// The segments of a run, as they were listed.
pub(super) struct Segments<'a> {
    layout: &'a Layout,
    run: u64,
    pub listed: BTreeMap<SegmentId, Object>,
}

impl<'a> Segments<'a> {
    pub fn list(layout: &'a Layout, run: u64, worker: Option<usize>) -> Result<Self, Error> {
        Ok(Self { layout, run, listed: layout.segments(run, worker)?.into_iter().collect() })
    }

    pub fn pieces_of(&self, id: SegmentId) -> Result<Vec<(Group, Piece)>, Error> {
        let size = self.listed.get(&id).map_or(0, |object| object.size);
        let damaged = || self.damaged(id);
        let end = size.checked_sub(TRAILER).ok_or_else(damaged)?;
        let mut index = self.read(id, size.saturating_sub(TAIL)..size)?;
        let trailer = index.split_off(index.len() - TRAILER as usize);
        let [hash, len] = [0, 1].map(|field| u64::from_le_bytes(trailer.as_chunks().0[field]));
        match index.len().checked_sub(len as usize) {
            Some(start) => drop(index.drain(..start)),
            None => index = self.read(id, end.checked_sub(len).ok_or_else(damaged)?..end)?,
        }
        let index = (xxh3_64(&index) == hash).then(|| rmp_serde::from_slice::<Index>(&index).ok());
        index.flatten().and_then(|index| index.into_pieces(id)).ok_or_else(damaged)
    }

    /// The bytes of each piece, in as few reads as is cheap.
    pub fn fetch(&self, pieces: &[&Piece]) -> Result<Vec<Vec<u8>>, Error> {
        let mut order = Vec::from_iter(pieces.iter().copied().enumerate());
        order.sort_unstable_by_key(|(_, piece)| (piece.segment, piece.offset));
        let mut start = order.first().map_or(0, |(_, piece)| piece.offset);
        let reads = Vec::from_iter(order.chunk_by(|(_, last), (_, next)| {
            let is_near = last.segment == next.segment && next.offset <= last.offset + last.len + GAP;
            let joins = is_near && next.offset + next.len - start <= SPAN;
            if !joins {
                start = next.offset;
            }
            joins
        }));
        let mut bodies = vec![Vec::new(); pieces.len()];
        let fetched = side_by_side(&reads, WIDTH, |neighbours| self.fetch_together(neighbours))?;
        order.iter().zip(fetched.into_iter().flatten()).for_each(|((place, _), body)| bodies[*place] = body);
        Ok(bodies)
    }

    fn fetch_together(&self, neighbours: &[(usize, &Piece)]) -> Result<Vec<Vec<u8>>, Error> {
        let (first, last) = (neighbours[0].1, neighbours[neighbours.len() - 1].1);
        let all = self.read(first.segment, first.offset..last.offset + last.len)?;
        let cut =
            |piece: &Piece| all[(piece.offset - first.offset) as usize..][..piece.len as usize].to_vec();
        let bodies = if neighbours.len() > 1 {
            neighbours.iter().map(|(_, piece)| cut(piece)).collect()
        } else {
            vec![all]
        };
        let is_sound = neighbours.iter().zip(&bodies).all(|((_, piece), body)| xxh3_64(body) == piece.hash);
        if is_sound { Ok(bodies) } else { Err(self.damaged(first.segment)) }
    }

    fn read(&self, id: SegmentId, range: Range<u64>) -> Result<Vec<u8>, Error> {
        let object = self.listed.get(&id).filter(|object| range.end <= object.size);
        let object = object.ok_or_else(|| self.damaged(id))?;
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let bytes = retry(|| self.layout.storage.read(object, range.clone()))?;
        bytes.filter(|bytes| bytes.len() as u64 == range.end - range.start).ok_or_else(|| self.damaged(id))
    }

    fn damaged(&self, id: SegmentId) -> Error {
        self.layout.damaged(&self.layout.segment_key(self.run, id))
    }
}
