//! Checksummed blobs in one redb table. Every call into redb is here, with its panics contained.
//!
//! A blob is addressed by an object and a part. Callers know which blobs exist, so a missing one is damage.

use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use redb::{CompactionMode, ReadOnlyTable, ReadableDatabase, ReadableTable, Table, TableDefinition};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::error::{Result, damaged, disk_failed};
use super::volume::Volume;
use crate::Error;

const BLOBS: TableDefinition<u128, &[u8]> = TableDefinition::new("blobs");

/// redb rounds a leaf up to a power of two. This leaves room for its header, the address and the checksum.
const OVERHEAD: usize = 40;
/// The largest blob that fits one page.
pub const BLOCK: usize = 4096 - OVERHEAD;
/// The size of the parts that long byte strings are cut into. A multiple of 8.
pub const PART: usize = 65536 - OVERHEAD;

pub struct Blobs(Contained<redb::Database>);

impl Blobs {
    /// Opens or creates the database. redb trusts the pages of a cleanly closed file unless asked to check.
    pub fn open(volume: Volume, cache: usize) -> Result<Self> {
        let mut builder = redb::Builder::new();
        builder.set_cache_size(cache).set_check_integrity_on_open(true);
        contain(|| builder.create_with_backend(volume).map_err(translate)).map(Contained::new).map(Self)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        contain(|| self.0.get().begin_read().map_err(translate)?.open_table(BLOBS).map_err(translate))
            .map(|table| Snapshot(Contained::new(table)))
    }

    /// Applies a change atomically, and syncs it.
    pub fn write(&self, change: impl FnOnce(&mut Writer<'_>) -> Result<()>) -> Result<()> {
        contain(|| {
            let transaction = self.0.get().begin_write().map_err(translate)?;
            change(&mut Writer {
                table: transaction.open_table(BLOBS).map_err(translate)?,
                sealed: Vec::new(),
            })?;
            transaction.commit().map_err(translate)
        })
    }

    /// Gives free pages back to the file system. No snapshot may be alive.
    pub fn shrink(&mut self) -> Result<()> {
        let Some(database) = &mut self.0.0 else { return Ok(()) };
        contain(|| database.compact(CompactionMode::Balanced).map(drop).map_err(translate))
    }
}

/// The blobs as of one commit. While it lives, redb reuses no page that later commits free.
pub struct Snapshot(Contained<ReadOnlyTable<u128, &'static [u8]>>);

impl Snapshot {
    /// Appends these parts of an object to `out`.
    pub fn read(&self, object: u64, parts: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        contain(|| {
            for part in parts {
                let blob = self.0.get().get(address(object, part)).map_err(translate)?;
                match blob.as_ref().and_then(|blob| blob.value().split_last_chunk()) {
                    Some((bytes, sum)) if *sum == checksum(object, part, bytes) => {
                        out.extend_from_slice(bytes)
                    }
                    Some(_) => return Err(damaged(format_args!("blob {object}.{part} fails its checksum"))),
                    None => return Err(damaged(format_args!("blob {object}.{part} is missing"))),
                }
            }
            Ok(())
        })
    }
}

pub struct Writer<'a> {
    table: Table<'a, u128, &'static [u8]>,
    sealed: Vec<u8>,
}

impl Writer<'_> {
    pub fn put(&mut self, object: u64, part: u64, bytes: &[u8]) -> Result<()> {
        self.sealed.clear();
        self.sealed.reserve(bytes.len() + 8);
        self.sealed.extend_from_slice(bytes);
        self.sealed.extend(checksum(object, part, bytes));
        self.table.insert(address(object, part), &self.sealed[..]).map(drop).map_err(translate)
    }

    /// Writes a byte string from part `first` on, and gives the number of the next part. All its parts are
    /// [`PART`] long except the last, which is shorter.
    pub fn put_string(&mut self, object: u64, first: u64, bytes: &[u8]) -> Result<u64> {
        let (whole, last) = bytes.split_at(bytes.len() / PART * PART);
        whole.chunks(PART).chain([last]).try_fold(first, |part, bytes| {
            self.put(object, part, bytes)?;
            Ok(part + 1)
        })
    }

    /// Removes a blob, and gives its size.
    pub fn remove(&mut self, object: u64, part: u64) -> Result<usize> {
        let removed = self.table.remove(address(object, part)).map_err(translate)?;
        Ok(removed.map_or(0, |blob| blob.value().len()))
    }

    #[cfg(test)]
    pub fn count(&self) -> u64 {
        redb::ReadableTableMetadata::len(&self.table).unwrap()
    }
}

fn address(object: u64, part: u64) -> u128 {
    u128::from(object) << 64 | u128::from(part)
}

/// Covers the address too, so that a blob that is found under the wrong one fails.
fn checksum(object: u64, part: u64, bytes: &[u8]) -> [u8; 8] {
    let address = xxh3_64_with_seed(&part.to_le_bytes(), object);
    (xxh3_64_with_seed(bytes, 0) ^ address).to_le_bytes()
}

fn translate(error: impl Into<redb::Error>) -> Error {
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    match error.into() {
        redb::Error::Io(cause) if matches!(cause.kind(), InvalidData | UnexpectedEof) => damaged(cause),
        redb::Error::Io(cause) => disk_failed(cause),
        cause @ (redb::Error::PreviousIo | redb::Error::Backend(_)) => disk_failed(cause),
        cause => damaged(cause),
    }
}

/// The last line of defence: redb may panic on damage that no checksum has caught.
fn contain<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(damaged("a page makes no sense")))
}

/// A value of redb's whose `drop` is contained too.
struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    fn new(value: T) -> Self {
        Self(Some(value))
    }

    fn get(&self) -> &T {
        self.0.as_ref().expect("taken only by `drop`")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.0 = None));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use redb::backends::InMemoryBackend;

    use super::*;
    use crate::ErrorKind;

    #[test]
    fn an_altered_misplaced_or_missing_blob_and_a_panic_are_damage() {
        let blobs = Blobs::open(Volume::new(Arc::new(InMemoryBackend::new())), 1 << 20).unwrap();
        let fill = |writer: &mut Writer<'_>| {
            writer.put(1, 0, b"value")?;
            writer.table.insert(address(1, 1), &writer.sealed[..]).unwrap();
            writer.put(1, 2, b"value")?;
            writer.sealed[0] ^= 1;
            writer.table.insert(address(1, 2), &writer.sealed[..]).unwrap();
            Ok(())
        };
        blobs.write(fill).unwrap();
        let snapshot = blobs.snapshot().unwrap();
        let mut read = Vec::new();
        let kinds =
            [0, 1, 2, 3].map(|part| snapshot.read(1, part..part + 1, &mut read).err().map(|e| e.kind()));
        let corrupt = Some(ErrorKind::Corrupt);
        assert_eq!((kinds, &read[..]), ([None, corrupt, corrupt, corrupt], &b"value"[..]));
        assert_eq!(blobs.write(|_| panic!("in a transaction")).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}
