//! Bytes of any length, saved outside a transaction. They count once a lane names them.

use leister_core::journal::PART;
use mongodb::bson::{RawArrayBuf, RawBsonRef, RawDocumentBuf, rawdoc};
use serde::Deserialize;

use crate::client::Client;
use crate::document::binary;
use crate::error::Failure;
use crate::names::{PARTS, below};

const PARTS_PER_COMMAND: usize = 16;

#[derive(Clone, Deserialize)]
pub(crate) struct Parts {
    /// The folder, the lane's sequence, and a random number that tells racing writers apart.
    pub path: String,
    pub length: usize,
}

/// Where a lane keeps its journals, or its notes.
pub(crate) struct Folder(String);

impl Folder {
    pub fn journals(lane: &str) -> Self {
        Self(format!("{lane}/journal"))
    }

    pub fn notes(lane: &str) -> Self {
        Self(format!("{lane}/note"))
    }

    pub fn save(&self, client: &Client, sequence: u64, bytes: &[u8]) -> Result<Parts, Failure> {
        let path = format!("{}/{sequence:016x}/{:016x}", self.0, fastrand::u64(..));
        let parts: Vec<_> = bytes.chunks(PART).enumerate().collect();
        for parts in parts.chunks(PARTS_PER_COMMAND) {
            let upserts = parts.iter().map(|(index, part)| {
                let id = format!("{path}/{index:08x}");
                rawdoc! { "q": { "_id": id }, "u": { "bytes": RawBsonRef::from(binary(part)) }, "upsert": true }
            });
            client.write(rawdoc! { "update": PARTS, "updates": RawArrayBuf::from_iter(upserts) })?;
        }
        Ok(Parts { path, length: bytes.len() })
    }

    /// Deletes what was saved for writes before this one, whether they committed or not.
    pub fn clear_before(&self, client: &Client, sequence: u64) -> Result<(), Failure> {
        let (start, end) = (format!("{}/", self.0), format!("{}/{sequence:016x}", self.0));
        client.delete(PARTS, rawdoc! { "_id": { "$gt": start, "$lt": end } })
    }
}

impl Parts {
    pub fn to_document(&self) -> RawDocumentBuf {
        rawdoc! { "path": self.path.as_str(), "length": self.length as i64 }
    }

    /// The bytes, unless they have been deleted.
    pub fn load(&self, client: &Client) -> Result<Option<Vec<u8>>, Failure> {
        let mut bytes = Vec::new();
        client.each(PARTS, &below(&self.path), |part| {
            bytes.extend_from_slice(part.get_binary("bytes")?.bytes);
            Ok(())
        })?;
        Ok((bytes.len() == self.length).then_some(bytes))
    }
}
