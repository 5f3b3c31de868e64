//! Converting a file of format 1, which holds the same blobs and catalog in a redb table behind the header.

mod overlay;
mod progress;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use redb::{ReadableDatabase, ReadableTable, TableDefinition};

use self::overlay::Overlay;
use self::progress::Progress;
use super::backup::fill;
use super::blobs::unseal;
use super::catalog::Catalog;
use super::disk::Disk;
use super::error::{Result, damaged, disk_failed, lost_commit};
use super::header::{FORMAT, Header};
use super::volume::Volume;
use crate::Error;

/// A key has the object in its upper half, and the part in its lower.
const BLOBS: TableDefinition<u128, &[u8]> = TableDefinition::new("blobs");
const CATALOG: u64 = 0;
const CACHE: usize = 2 << 20;

pub fn holds(disk: &Disk) -> bool {
    Header::read(&Volume::new(disk.clone())).is_ok_and(|header| header.format == 1)
}

/// Copies the store on `old`, which does not change, to the empty `new`.
pub fn convert(old: Disk, new: Disk, location: &str) -> Result<()> {
    tracing::info!("{location}: converting the data from format 1 to format {FORMAT}");
    // redb may panic on damage that no checksum has caught.
    catch_unwind(AssertUnwindSafe(|| copy(old, new, location)))
        .unwrap_or_else(|_| Err(damaged("a page makes no sense")))
        .map_err(|error| error.at("converting it from format 1 to a second file, with the first unchanged"))
        .map_err(|error| error.at(location))
}

fn copy(old: Disk, new: Disk, location: &str) -> Result<()> {
    let acknowledged = Header::read(&Volume::new(old.clone()))?.acknowledged;
    let mut builder = redb::Builder::new();
    // redb trusts the pages of a cleanly closed file unless asked to check.
    builder.set_cache_size(CACHE).set_check_integrity_on_open(true);
    let database =
        builder.create_with_backend(Overlay::new(old, Progress::new(location))).map_err(translate)?;
    let table = database.begin_read().map_err(translate)?.open_table(BLOBS).map_err(translate)?;
    let read = |object: u64, part: u64| {
        let blob = table.get(u128::from(object) << 64 | u128::from(part)).map_err(translate)?;
        unseal(object, part, blob.as_ref().map(|blob| blob.value())).map(<[u8]>::to_vec)
    };
    let catalog = Catalog::decode(&read(CATALOG, 0)?)?;
    if catalog.commit < acknowledged {
        return Err(lost_commit(acknowledged));
    }
    fill(new, &catalog, read, |error| error)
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
