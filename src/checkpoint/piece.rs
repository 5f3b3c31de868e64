//! Changes to one map, sorted by key group so that a range of groups can be read alone.
//!
//! A piece is an index and then a section for each group that has changes. The index gives each section's group and
//! length in LEB128, and its checksum.

use std::fmt::Display;
use std::ops::Range;

use leister_core::leb128::{put_number, take_number};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{Groups, Routing, overlap};
use super::names::Object;
use crate::objects::Objects;
use crate::store::{Changes, KEY_GROUPS};
use crate::{Error, ErrorKind};

/// A piece up to this size is read whole, since a second request would cost more.
pub(super) const SMALL: u64 = 64 << 10;

/// S3 takes 5 GB in one put.
const LARGEST_OBJECT: usize = 4_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Piece {
    pub object: Object,
    /// Within the object.
    pub bytes: Range<u64>,
    index_length: u64,
    index_checksum: u64,
    /// From the first group that it has to the last.
    pub groups: Groups,
}

pub(super) fn damaged(objects: &dyn Objects, name: impl Display, problem: impl Display) -> Error {
    let location = objects.location();
    let message = format!("the checkpoint object {name} in {location} {problem}; put it back from a copy");
    Error::new(ErrorKind::Corrupt, message)
}

/// Reads a part of an object that must exist.
pub(super) fn read_part(objects: &dyn Objects, object: Object, part: Range<u64>) -> Result<Vec<u8>, Error> {
    match objects.get(&object.to_string(), Some(part.clone()))? {
        Some(bytes) if bytes.len() as u64 == part.end - part.start => Ok(bytes),
        Some(_) => Err(damaged(objects, object, "is cut short")),
        None => Err(damaged(objects, object, "is missing")),
    }
}

impl Piece {
    /// Appends a piece to the bytes of `object`, unless there are no changes. Those of one key keep their order.
    pub(super) fn write(
        object: Object,
        out: &mut Vec<u8>,
        routing: &Routing,
        lists: &[Changes],
    ) -> Result<Option<Self>, Error> {
        let total: usize = lists.iter().map(|list| list.as_bytes().len()).sum();
        if total == 0 {
            return Ok(None);
        }
        if out.len() + total > LARGEST_OBJECT {
            let message = "one process's changes in a commit are over the limit of 4 GB; cut smaller batches";
            return Err(Error::new(ErrorKind::Input, message));
        }
        let mut router = routing.router();
        let mut lengths = vec![0_usize; KEY_GROUPS as usize];
        let mut changes = Vec::with_capacity(lists.iter().map(Changes::len).sum());
        for list in lists {
            let mut rest = list.as_bytes();
            let mut left = rest.len();
            while let Some((key, _)) = Changes::read_one(&mut rest) {
                let group = router(key)? % KEY_GROUPS;
                let length = std::mem::replace(&mut left, rest.len()) - rest.len();
                lengths[group as usize] += length;
                changes.push((group as u16, length as u32));
            }
        }

        let sections = || lengths.iter().copied().enumerate().filter(|&(_, length)| length > 0);
        let start = out.len();
        let mut checksums_at = Vec::new();
        for (group, length) in sections() {
            put_number(group as u64, |byte| out.push(byte));
            put_number(length as u64, |byte| out.push(byte));
            checksums_at.push(out.len());
            out.extend([0; 8]);
        }
        let index_end = out.len();
        let mut end = index_end;
        let mut next = vec![0; lengths.len()];
        for (group, length) in sections() {
            next[group] = end;
            end += length;
        }
        out.resize(end, 0);
        let mut changes = changes.into_iter();
        for list in lists {
            let mut rest = list.as_bytes();
            for (group, length) in changes.by_ref().take(list.len()) {
                let (change, after) = rest.split_at(length as usize);
                let at = &mut next[usize::from(group)];
                out[*at..][..change.len()].copy_from_slice(change);
                *at += change.len();
                rest = after;
            }
        }
        for ((group, length), at) in sections().zip(checksums_at) {
            let checksum = xxh3_64(&out[next[group] - length..next[group]]);
            out[at..][..8].copy_from_slice(&checksum.to_le_bytes());
        }

        let group = |section: Option<(usize, usize)>| section.map_or(0, |(group, _)| group as u32);
        Ok(Some(Self {
            object,
            bytes: start as u64..end as u64,
            index_length: (index_end - start) as u64,
            index_checksum: xxh3_64(&out[start..index_end]),
            groups: group(sections().next())..group(sections().next_back()) + 1,
        }))
    }

    pub(super) fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// About how much of it these groups take.
    pub(super) fn size_of(&self, groups: &Groups) -> u64 {
        self.size() * overlap(&self.groups, groups).len() as u64 / self.groups.len().max(1) as u64
    }

    /// The changes of these groups.
    pub(super) fn read(&self, objects: &dyn Objects, groups: &Groups) -> Result<Changes, Error> {
        let mismatch = || damaged(objects, self.object, "does not match its checksum");
        let at = |part: Range<u64>| self.bytes.start + part.start..self.bytes.start + part.end;
        let is_whole = self.size() <= SMALL || overlap(&self.groups, groups) == self.groups;
        let mut first =
            read_part(objects, self.object, at(0..if is_whole { self.size() } else { self.index_length }))?;
        let index = first.get(..self.index_length as usize).filter(|it| xxh3_64(it) == self.index_checksum);
        let sections = index.and_then(|index| sections_in(index, groups)).ok_or_else(mismatch)?;
        let (Some((low, _)), Some((high, _))) = (sections.first(), sections.last()) else {
            return Ok(Changes::new());
        };
        let bytes = if is_whole {
            first.truncate(high.end as usize);
            first.drain(..first.len().min(low.start as usize));
            first
        } else {
            read_part(objects, self.object, at(low.start..high.end))?
        };
        for (part, checksum) in &sections {
            let section = bytes.get((part.start - low.start) as usize..(part.end - low.start) as usize);
            section.filter(|section| xxh3_64(section) == *checksum).ok_or_else(mismatch)?;
        }
        Changes::from_bytes(bytes)
    }
}

/// Where the sections of these groups are in their piece, with their checksums.
fn sections_in(mut index: &[u8], groups: &Groups) -> Option<Vec<(Range<u64>, u64)>> {
    let mut end = index.len() as u64;
    let mut sections = Vec::new();
    while !index.is_empty() {
        let group = u32::try_from(take_number(&mut index)?).ok()?;
        let start = end;
        end = end.checked_add(take_number(&mut index)?)?;
        let checksum = u64::from_le_bytes(index.split_off(..8)?.try_into().ok()?);
        if groups.contains(&group) {
            sections.push((start..end, checksum));
        }
    }
    Some(sections)
}
