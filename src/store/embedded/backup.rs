//! Copying one version of a store to a new file.

use std::path::Path;

use super::blobs::Blobs;
use super::catalog::{Catalog, Map};
use super::database::Database;
use super::disk::Disk;
use super::error::Result;
use super::folder::{BACKUP, Folder};
use super::volume::Volume;
use crate::Error;

/// The bytes of one commit to the copy.
const STEP: usize = 32 << 20;

pub fn copy(source: &Database, dest_dir: &Path) -> Result<()> {
    let folder = Folder::lock_empty(dest_dir)?;
    let version = source.version()?;
    let read = |object, part| {
        let mut bytes = Vec::new();
        version.snapshot.read(object, part..part + 1, &mut bytes).map_err(|error| source.fail(error))?;
        Ok(bytes)
    };
    folder
        .create(BACKUP, |disk| fill(disk, &version.catalog, read, |error| error.at(folder.location())))
        .map(drop)
}

/// Makes a store on an empty disk from a catalog and the blobs of its maps. `place` gets the errors of that disk.
pub fn fill(
    disk: Disk,
    catalog: &Catalog,
    read: impl Fn(u64, u64) -> Result<Vec<u8>>,
    place: impl Fn(Error) -> Error,
) -> Result<()> {
    let extents = catalog.maps.values().flat_map(Map::extents);
    let mut parts = extents.flat_map(|extent| extent.parts.map(move |part| (extent.object, part))).peekable();
    let volume = Volume::new(disk);
    let mut blobs = Blobs::create(volume.clone()).map_err(&place)?;
    while parts.peek().is_some() {
        let mut unread = None;
        let written = blobs.write(|writer| {
            let mut size = 0;
            while size < STEP
                && let Some((object, part)) = parts.next()
            {
                let bytes = read(object, part).inspect_err(|error| unread = Some(error.clone()))?;
                size += bytes.len().max(64);
                writer.put(object, part, &bytes)?;
            }
            Ok(Vec::new())
        });
        written.map_err(|error| unread.unwrap_or_else(|| place(error)))?;
    }
    let mut catalog = catalog.clone();
    catalog.loose.clear();
    // The second sync is for the header, without which damage to the last commit would pass for a torn write.
    blobs.write(|_| catalog.encode()).and_then(|()| volume.sync()).map_err(&place)
}
