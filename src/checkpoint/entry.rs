//! One step of the log, and the frame that entries and roots are stored in. Both are part of the stored format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{Groups, RoutedBy};
use super::names::Root;
use super::piece::{Piece, damaged};
use crate::objects::Objects;
use crate::{Error, ErrorKind};

const MAGIC: &[u8; 8] = b"leister\n";
const FORMAT: u64 = 2;

/// The magic, the length of the record, and a checksum of the rest of the frame.
const PREFIX: usize = 24;

/// Most records fit in this, so that one request reads them without the pieces behind.
const FIRST_READ: u64 = 16 << 10;

/// A point in a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// The id of the term that wrote the entry, which tells it from its number in another history.
    pub(super) term: u64,
    /// Entries count from 1.
    pub(super) entry: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub position: Position,
    /// The checksum of the entry before.
    pub previous: u64,
    /// In milliseconds since 1970. Only retention goes by it.
    pub time: u64,
    pub steps: Vec<Step>,
}

/// The offsets of pieces in the entry's own object count from the end of its frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Step {
    /// A run takes the log over, under the claim of this number.
    Term(u64),
    /// An attempt begins.
    Fence {
        epoch: u64,
        run: u64,
    },
    /// Makes an empty map, in place of any of that name.
    Create {
        map: String,
        routed_by: RoutedBy,
    },
    Delete {
        map: String,
    },
    Lane {
        map: String,
        sequence: u64,
        note: Option<ByteBuf>,
    },
    Changes {
        map: String,
        piece: Piece,
    },
    /// Counts only if the map is still the one that entry `created` made.
    Snapshot {
        map: String,
        created: u64,
        segment: Segment,
    },
    /// The maps came from a job with this digest.
    Imported(u64),
    /// The maps have gone back to an earlier commit.
    WentBack,
    /// What only earlier entries than this root's need may be deleted.
    Floor(Root),
}

/// A snapshot of some groups of a map.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Segment {
    pub groups: Groups,
    /// It has every change up to this entry. It may have later ones, which the tail then repeats.
    pub through: u64,
    pub pieces: Vec<Piece>,
}

/// What a process has put in the object store for the coordinator to commit.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Uploaded(pub(super) Vec<Step>);

/// A record as it was found in an object.
pub(super) struct Framed<T> {
    pub record: T,
    pub checksum: u64,
    pub length: u64,
}

impl<T: Serialize + DeserializeOwned> Framed<T> {
    /// Also gives the bytes, which end with `body`.
    pub(super) fn encode(record: T, body: &[u8]) -> Result<(Self, Vec<u8>), Error> {
        let mut checked = FORMAT.to_le_bytes().to_vec();
        rmp_serde::encode::write(&mut checked, &record).map_err(anyhow::Error::from)?;
        let checksum = xxh3_64(&checked);
        let length = (PREFIX + checked.len()) as u64;
        let bytes = [MAGIC, &length.to_le_bytes()[..], &checksum.to_le_bytes(), &checked, body].concat();
        Ok((Self { record, checksum, length }, bytes))
    }

    pub(super) fn read(objects: &dyn Objects, name: &str) -> Result<Option<Self>, Error> {
        let Some(mut bytes) = objects.get(name, Some(0..FIRST_READ))? else { return Ok(None) };
        let mismatch = || damaged(objects, name, "does not match its checksum");
        let Some((&[magic, length, checksum], _)) = bytes.get(..PREFIX).map(<[u8]>::as_chunks) else {
            return Err(mismatch());
        };
        let (length, checksum) = (u64::from_le_bytes(length), u64::from_le_bytes(checksum));
        if magic != *MAGIC || length > u64::from(u32::MAX) {
            return Err(mismatch());
        }
        if length > FIRST_READ {
            let Some(rest) = objects.get(name, Some(FIRST_READ..length))? else { return Ok(None) };
            bytes.extend(rest);
        }
        let checked = bytes.get(PREFIX..length as usize).filter(|checked| xxh3_64(checked) == checksum);
        let (format, record) = checked.and_then(<[u8]>::split_first_chunk).ok_or_else(mismatch)?;
        let format = u64::from_le_bytes(*format);
        if format > FORMAT {
            let message = format!(
                "{name} has format {format}, and this version of Leister reads up to {FORMAT}; upgrade"
            );
            return Err(Error::new(ErrorKind::Mismatch, message).at(objects.location()));
        }
        let unreadable = |cause| damaged(objects, name, format_args!("cannot be read ({cause})"));
        Ok(Some(Self { record: rmp_serde::from_slice(record).map_err(unreadable)?, checksum, length }))
    }
}
