//! Folders whose entries survive a power loss.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Makes a folder, and any that are missing above it.
pub fn create_durably(folder: &Path) -> io::Result<()> {
    let path = std::path::absolute(folder)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync)
}

/// Makes a folder's entries durable.
pub fn sync(folder: &Path) -> io::Result<()> {
    // Only Unix opens a folder as a file.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
