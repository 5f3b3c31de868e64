//! Archives of what earlier versions stored. One never changes once it is released.

use std::path::{Path, PathBuf, absolute};
use std::process::Command;

use crate::programs::Folder;

fn tar(folder: &Folder, flags: &str, archive: &Path, members: &[&str]) {
    let mut tar = Command::new("tar");
    tar.arg("-C").arg(folder.path("")).arg(flags).arg(absolute(archive).unwrap()).args(members);
    assert!(tar.status().unwrap().success(), "{tar:?}");
}

/// A new folder with an archive's contents. A test's paths start at its package.
pub fn unpacked(archive: impl AsRef<Path>) -> Folder {
    let folder = Folder::new();
    tar(&folder, "-oxzf", archive.as_ref(), &[]);
    folder
}

/// Packs what `write` leaves in a new folder, and unpacks it elsewhere. With `LEISTER_FIXTURES_TO=DIR`, the archive is
/// kept there as `NAME.tar.gz`.
pub fn written(name: &str, write: impl FnOnce(&Folder)) -> Folder {
    let (folder, scratch) = (Folder::new(), Folder::new());
    write(&folder);
    let archives = std::env::var_os("LEISTER_FIXTURES_TO").map_or(scratch.path(""), PathBuf::from);
    let archive = archives.join(format!("{name}.tar.gz"));
    tar(&folder, "-czf", &archive, &["."]);
    // While an input's original remains, its copy would count as another file.
    drop(folder);
    unpacked(archive)
}
