//! The documents that stand for refused rows in the dead letter index.

use leister_core::time::Timestamp;
use leister_core::{Error, Txid};
use serde_json::json;

use crate::cluster::Cluster;
use crate::index::{self, Indices};
use crate::outbox::{Header, push_create};

/// A longer record is cut into parts, so that a row which was refused for its size fits too.
const PART_BYTES: usize = 256 << 10;

pub(crate) struct DeadLetters {
    pub index: String,
    pub topology: String,
    pub sink: String,
}

impl DeadLetters {
    /// Creates the index if it is missing.
    pub fn prepare(&self, cluster: &Cluster) -> Result<Indices, Error> {
        let indices = Indices::inspect(cluster, &self.index)?;
        if !indices.exist() {
            let [keyword, long, text, date] =
                ["keyword", "long", "text", "date"].map(|it| json!({ "type": it }));
            let properties = json!({ "topology": keyword, "sink": keyword, "txid": long, "cause": text, "@timestamp": date });
            index::create(cluster, &self.index, &properties)?;
        }
        Ok(indices)
    }

    /// The body of a bulk. Each refusal is a number that is its own within the commit, the record and the cause.
    pub fn body<'a>(
        &self,
        txid: Txid,
        header: &Header,
        refusals: impl Iterator<Item = (usize, &'a str, &'a str)>,
    ) -> String {
        let (mut body, now) = (String::new(), Timestamp::from_millis((header.version / 1000) as i64));
        for (number, mut record, cause) in refusals {
            let mut parts = Vec::new();
            while !record.is_empty() {
                let (part, rest) = record.split_at(record.floor_char_boundary(PART_BYTES));
                parts.push(part);
                record = rest;
            }
            for (part, record) in (1..).zip(&parts) {
                let letter = json!({
                    "@timestamp": now, "topology": self.topology, "sink": self.sink, "txid": txid,
                    "cause": cause, "record": record, "part": part, "parts": parts.len(),
                });
                push_create(
                    &mut body,
                    format_args!("{}-{number}-{part:03}", header.prefix),
                    &letter.to_string(),
                );
            }
        }
        body
    }

    pub fn placed(&self, error: Error) -> Error {
        error.at(format_args!("its dead letter index {:?}", self.index))
    }
}
