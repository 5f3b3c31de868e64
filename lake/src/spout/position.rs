//! The parts of an object, and their positions in the batch log. Both are part of the stored format.

use std::ops::Range;
use std::sync::Arc;

use leister_core::spout::Positions;
use leister_core::time::Timestamp;
use leister_core::{Error, ErrorKind};
use leister_formats::{BlockPosition, Ending};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::storage::Object;

/// The records that start in one range of an object. It is a partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    pub url: Arc<str>,
    pub index: u64,
}

impl Part {
    pub fn partition(&self) -> Arc<str> {
        let has_scheme = self.url.starts_with(char::is_alphabetic) && self.url.contains("://");
        match self.index {
            // A bare path could be taken for the partition of a local file, or for a numbered one.
            index if !has_scheme => format!("{index}://{}", self.url).into(),
            0 => self.url.clone(),
            index => format!("{index}:{}", self.url).into(),
        }
    }

    /// None for the partition of a local file, which a job may have read under the same spout.
    pub fn named(partition: &str) -> Option<Self> {
        let numbered = partition.split_once(':').and_then(|(index, url)| Some((index.parse().ok()?, url)));
        let (index, url) = numbered.unwrap_or((0, partition));
        let path = numbered.and_then(|(_, rest)| rest.strip_prefix("//"));
        path.or(url.contains("://").then_some(url)).map(|url| Self { url: url.into(), index })
    }

    /// It does not depend on the object's size, so processes that see different versions still agree.
    pub fn range(&self, stride: Option<u64>) -> Range<u64> {
        let stride = stride.unwrap_or(u64::MAX);
        self.index.saturating_mul(stride)..self.index.saturating_add(1).saturating_mul(stride)
    }

    /// How many of an object's bytes lie in its range.
    pub fn bytes(&self, size: u64, stride: Option<u64>) -> u64 {
        let range = self.range(stride);
        range.end.min(size).saturating_sub(range.start)
    }
}

/// Which parts this process reads.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub process: u64,
    pub processes: u64,
    /// The size of the parts of an object that has not been begun. None leaves it whole.
    pub stride: Option<u64>,
}

impl Share {
    pub fn owns(&self, part: &Part) -> bool {
        self.processes <= 1
            || xxh3_64(part.url.as_bytes()).wrapping_add(part.index) % self.processes == self.process
    }

    pub fn parts(self, url: &Arc<str>, size: u64, stride: Option<u64>) -> impl Iterator<Item = Part> {
        let all =
            (0..size.div_ceil(stride.unwrap_or(u64::MAX))).map(|index| Part { url: url.clone(), index });
        all.filter(move |part| self.owns(part))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    pub version: String,
    pub size: u64,
    /// The size of the object's parts, which it keeps for good. None if it is whole.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stride: Option<u64>,
    pub read: Read,
    /// About how many bytes are unread. It is 0 only at the end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left: u64,
    /// How often other content has made it start over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: u64,
    /// Why the rest of this version was rejected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refused: Option<String>,
    /// The batch clock when the object was first missed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing_since: Option<i64>,
    /// Its turn in the last batch that read from it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: usize,
}

impl Position {
    pub fn is_of(&self, object: &Object) -> bool {
        self.version == object.version && self.size == object.size
    }

    pub fn object(&self, key: &str) -> Object {
        let modified = Timestamp::from_millis(0);
        Object { key: key.to_owned(), size: self.size, version: self.version.clone(), modified }
    }
}

/// How far a part has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Read {
    pub records: u64,
    /// In text: from the part's start, after decompression.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offset: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lines: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ending: Ending,
    /// In Parquet and Avro: a place at the last record, or a little before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub block: BlockPosition,
    pub seen: Seen,
    /// In text: other parts have some of the object, so `seen` does not tell all that was read of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub divided: bool,
}

/// A CRC-32 of the first bytes, which tells whether another version goes on from this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Seen {
    pub bytes: u64,
    pub crc: u32,
}

impl Seen {
    pub fn add(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(bytes);
        *self = Self { bytes: self.bytes + bytes.len() as u64, crc: hasher.finalize() };
    }
}

/// Each part with its position. Among the moves of a batch, `None` forgets one.
pub(super) fn parse(positions: &Positions) -> impl Iterator<Item = Result<(Part, Option<Position>), Error>> {
    positions.iter().filter_map(|(partition, _)| {
        let part = Part::named(partition)?;
        Some(positions.get::<Position>(partition).and_then(|position| match position {
            Some(Position { stride: Some(0), .. }) => Err(Error::new(
                ErrorKind::Corrupt,
                format_args!("the saved position of {partition} is damaged"),
            )),
            position => Ok((part, position)),
        }))
    })
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_positions_are_read_and_written() {
        let least = r#"{"version":"v","size":1,"read":{"records":2,"seen":{"bytes":3,"crc":4}}}"#;
        let most = concat!(
            r#"{"version":"v","size":1,"stride":5,"read":{"records":2,"offset":6,"lines":7,"ending":"cr","#,
            r#""block":{"block":8,"row":9,"rows":10},"seen":{"bytes":3,"crc":4},"divided":true},"#,
            r#""left":11,"restarts":12,"refused":"torn","missing_since":13,"order":14}"#,
        );
        for stored in [least, most] {
            let position: Position = serde_json::from_str(stored).unwrap();
            assert_eq!((position.size, position.read.records), (1, 2));
            assert_eq!(serde_json::to_string(&position).unwrap(), stored);
        }
    }

    #[test]
    fn the_checksum_of_what_was_seen_is_crc_32() {
        let mut seen = Seen::default();
        seen.add(b"1234");
        seen.add(b"56789");
        assert_eq!(seen, Seen { bytes: 9, crc: 0xcbf4_3926 });
    }

    /// Under another name, a part would be read again.
    #[test]
    fn partitions_keep_their_names() {
        for (name, url, index) in [
            ("s3://bucket/a", "s3://bucket/a", 0),
            ("2:hdfs://host:8020/a", "hdfs://host:8020/a", 2),
            ("0:///in/a", "/in/a", 0),
            ("3://in/a", "in/a", 3),
        ] {
            let part = Part { url: url.into(), index };
            assert_eq!(&*part.partition(), name);
            assert_eq!(Part::named(name), Some(part));
        }
    }
}
