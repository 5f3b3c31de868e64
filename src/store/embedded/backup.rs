//! Copying one version of a store to a new folder.

use std::path::Path;

use super::catalog::{Catalog, Map};
use super::database::Database;
use super::error::Result;
use super::folder::{BACKUP, Folder};

const STEP: usize = 8 << 20;

pub fn copy(source: &Database, dest_dir: &Path) -> Result<()> {
    let folder = Folder::lock_empty(dest_dir)?;
    let version = source.version()?;
    let extents = version.catalog.maps.values().flat_map(Map::extents);
    let mut blobs = extents.flat_map(|extent| extent.parts.map(move |part| (extent.object, part))).peekable();
    let fill = |disk| {
        let copy = Database::create(disk, folder.location(), source.policy)?;
        while blobs.peek().is_some() {
            let mut step = Vec::new();
            let mut size = 0;
            while size < STEP
                && let Some((object, part)) = blobs.next()
            {
                let mut bytes = Vec::new();
                version
                    .snapshot
                    .read(object, part..part + 1, &mut bytes)
                    .map_err(|error| source.fail(error))?;
                size += bytes.len().max(64);
                step.push((object, part, bytes));
            }
            copy.commit(|_, writer| {
                step.iter().try_for_each(|(object, part, bytes)| writer.put(*object, *part, bytes))
            })?;
        }
        copy.commit(|catalog, _| {
            let commit = catalog.commit;
            *catalog = Catalog::clone(&version.catalog);
            catalog.commit = commit;
            catalog.loose.clear();
            Ok(())
        })?;
        copy.close();
        Ok(())
    };
    folder.create(BACKUP, fill).map(drop)
}
