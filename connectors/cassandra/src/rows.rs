//! A map's rows, which only plain, stamped writes change.
//!
//! Cassandra fails a read that meets 100,000 tombstones, and windows and timers remove keys all day. So nothing here
//! makes one: a missing value is empty and not null, and a removed key is an empty row that expires.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leister_core::journal::{Page, row_key};
use leister_core::remote::chunks;
use leister_core::store::{Changes, Record, key_hash};
use scylla::deserialize::value::DeserializeValue;
use scylla::deserialize::{DeserializationError, FrameSlice, TypeCheckError};
use scylla::frame::response::result::ColumnType;
use scylla::serialize::SerializationError;
use scylla::serialize::value::SerializeValue;
use scylla::serialize::writers::{CellWriter, WrittenCellProof};
use scylla::value::MaybeEmpty;

use crate::client::{Client, Found};
use crate::error::Failure;

/// Keys are dealt into so many partitions, since only a batch within one partition is cheap. Part of the stored format.
const BUCKETS: u64 = 256;

/// The default `gc_grace_seconds`, so that the row can be purged as soon as it expires.
const REMOVED_SECONDS: i32 = 10 * 24 * 60 * 60;

const BATCH_ROWS: usize = 512;
const BATCH_BYTES: usize = 256 << 10;
const KEYS_PER_SELECT: usize = 100;
const REPLY_BYTES: usize = 8 << 20;

/// The bytes of a `text` or a `blob`.
struct Cell<'a>(&'a [u8]);

impl SerializeValue for Cell<'_> {
    fn serialize<'b>(
        &self,
        _: &ColumnType,
        writer: CellWriter<'b>,
    ) -> Result<WrittenCellProof<'b>, SerializationError> {
        writer.set_value(self.0).map_err(SerializationError::new)
    }
}

impl<'frame, 'metadata> DeserializeValue<'frame, 'metadata> for Cell<'frame> {
    fn type_check(_: &ColumnType) -> Result<(), TypeCheckError> {
        Ok(())
    }

    fn deserialize(
        _: &'metadata ColumnType<'metadata>,
        cell: Option<FrameSlice<'frame>>,
    ) -> Result<Self, DeserializationError> {
        Ok(Self(cell.map_or(&[][..], |cell| cell.as_slice())))
    }
}

fn bucket(key: &str) -> i32 {
    (key_hash(key.as_bytes()) % BUCKETS) as i32
}

fn or_empty(number: Option<i64>) -> MaybeEmpty<i64> {
    number.map_or(MaybeEmpty::Empty, MaybeEmpty::Value)
}

pub(crate) struct Rows {
    client: Arc<Client>,
    table: String,
    /// As last seen. The server limits a reply only by its rows.
    row_bytes: AtomicUsize,
}

impl Rows {
    pub fn new(client: &Arc<Client>, name: &str) -> Self {
        Self { client: client.clone(), table: client.table(name), row_bytes: (REPLY_BYTES / 32).into() }
    }

    fn select(&self, rest: &str) -> String {
        format!("SELECT key, value, txid, due FROM {} {rest}", self.table)
    }

    fn rows_per_reply(&self) -> usize {
        (REPLY_BYTES / self.row_bytes.load(Relaxed).max(1)).max(1)
    }

    /// Adds the keys that are present to `rows`. Gives how many rows there were in all, and the key of the last.
    fn gather(&self, found: &Found, rows: &mut Changes) -> Result<(usize, Option<String>), Failure> {
        found.bytes_per_row().into_iter().for_each(|bytes| self.row_bytes.store(bytes, Relaxed));
        let found = found.rows::<(&str, Cell<'_>, Option<MaybeEmpty<i64>>, Option<MaybeEmpty<i64>>)>()?;
        for (key, value, txid, due) in &found {
            let Some(MaybeEmpty::Value(txid)) = txid else { continue };
            let due = if let Some(MaybeEmpty::Value(due)) = due { Some(*due) } else { None };
            rows.push(key.as_bytes(), Some(Record::new(*txid as u64, value.0).with_due(due)));
        }
        Ok((found.len(), found.last().map(|row| row.0.to_owned())))
    }

    pub fn get(&self, keys: &[&str]) -> Result<Changes, Failure> {
        let mut keys: Vec<_> = keys.iter().map(|&key| (bucket(key), key)).collect();
        keys.sort_unstable();
        let most = self.rows_per_reply().min(KEYS_PER_SELECT);
        let groups = keys.chunk_by(|a, b| a.0 == b.0).flat_map(|keys| keys.chunks(most));
        let values: Vec<_> =
            groups.map(|keys| (keys[0].0, Vec::from_iter(keys.iter().map(|it| it.1)))).collect();
        let mut rows = Changes::new();
        for found in self.client.run_each(&self.select("WHERE bucket = ? AND key IN ?"), &values)? {
            self.gather(&found, &mut rows)?;
        }
        Ok(rows)
    }

    pub fn page(&self, after: Option<&str>, limit: usize) -> Result<Page, Failure> {
        let limit = limit.min(self.rows_per_reply());
        let mut rows = Changes::new();
        let mut room = limit;
        let found = match after {
            None => self.client.select(&self.select("LIMIT ?"), (room as i32,))?,
            Some(key) => {
                let rest = self.select("WHERE bucket = ? AND key > ? LIMIT ?");
                let (count, next) =
                    self.gather(&self.client.select(&rest, (bucket(key), key, room as i32))?, &mut rows)?;
                room = room.saturating_sub(count);
                if room == 0 {
                    return Ok(Page { rows, next });
                }
                let later = self.select("WHERE token(bucket) > token(?) LIMIT ?");
                self.client.select(&later, (bucket(key), room as i32))?
            }
        };
        let (count, last) = self.gather(&found, &mut rows)?;
        Ok(Page { rows, next: last.filter(|_| count >= room) })
    }

    pub fn apply(&self, changes: &Changes, stamp: i64) -> Result<(), Failure> {
        let cql = format!(
            "INSERT INTO {} (bucket, key, value, previous, txid, due) VALUES (?, ?, ?, ?, ?, ?) \
             USING TIMESTAMP ? AND TTL ?",
            self.table
        );
        let mut values = Vec::with_capacity(changes.len());
        for (key, record) in changes.iter() {
            let key = row_key(key)?;
            values.push((
                bucket(key),
                key,
                Cell(record.map_or(&[][..], |record| record.value)),
                Cell(record.and_then(|record| record.previous).unwrap_or_default()),
                or_empty(record.map(|record| record.txid as i64)),
                or_empty(record.and_then(|record| record.due)),
                stamp,
                if record.is_some() { 0 } else { REMOVED_SECONDS },
            ));
        }
        values.sort_by_key(|row| row.0);
        let batches = values.chunk_by(|a, b| a.0 == b.0).flat_map(|rows| {
            chunks(rows, BATCH_ROWS, BATCH_BYTES, |(_, key, value, previous, ..)| {
                key.len() + value.0.len() + previous.0.len()
            })
        });
        self.client.run_batches(&cql, &Vec::from_iter(batches))
    }

    /// Deletes every row with this stamp or a lower one, also those that are still on their way.
    pub fn clear(&self, stamp: i64) -> Result<(), Failure> {
        let cql = format!("DELETE FROM {} USING TIMESTAMP ? WHERE bucket IN ?", self.table);
        let buckets = Vec::from_iter(0..BUCKETS as i32);
        let values = buckets.chunks(16).map(|buckets| (stamp, buckets.to_vec()));
        self.client.run_each(&cql, &Vec::from_iter(values)).map(drop)
    }
}
