//! What the file system says about a file.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64;

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug)]
pub(super) struct Stat {
    /// Device and inode: equal for two paths to one file, but device numbers change at a reboot.
    pub node: (u64, u64),
    /// A hash of the inode and, since inodes are reused, the time of creation where that is known.
    pub id: u64,
    /// Changes when the file is written to, and not when it is renamed.
    pub version: u64,
    pub size: u64,
    /// When it was last written to or renamed.
    changed: SystemTime,
}

impl Stat {
    pub fn new(path: &Path, metadata: &Metadata) -> Self {
        let nanos = |time: io::Result<SystemTime>| {
            time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |t| t.as_nanos() as u64)
        };
        let (node, changed) = node_and_change(path, metadata);
        let id = hash([node.1, nanos(metadata.created())]);
        let version = hash([id, metadata.len(), nanos(metadata.modified())]);
        Self { node, id, version, size: metadata.len(), changed }
    }

    /// Whether it last changed at least `period` away from `now`. A file server's clock may be ahead.
    pub fn is_quiet(&self, now: SystemTime, period: Duration) -> bool {
        now.duration_since(self.changed).unwrap_or_else(|ahead| ahead.duration()) >= period
    }
}

pub(super) fn hash<const N: usize>(numbers: [u64; N]) -> u64 {
    xxh3_64(numbers.map(u64::to_le_bytes).as_flattened())
}

#[cfg(unix)]
fn node_and_change(_: &Path, metadata: &Metadata) -> ((u64, u64), SystemTime) {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    ((metadata.dev(), metadata.ino()), UNIX_EPOCH + changed)
}

#[cfg(not(unix))]
fn node_and_change(path: &Path, metadata: &Metadata) -> ((u64, u64), SystemTime) {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    ((0, xxh3_64(path.as_os_str().as_encoded_bytes())), metadata.modified().unwrap_or(UNIX_EPOCH))
}

/// Reads at an offset, so that threads can share one descriptor.
pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

/// An offset before which the file has only zeros that take no room, so that they need not be read.
#[cfg(target_os = "linux")]
pub(super) fn first_data(file: &File) -> u64 {
    // The size is taken first, since data may be written between the two calls.
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(0)) {
        Ok(offset) => offset,
        Err(rustix::io::Errno::NXIO) => size,
        Err(_) => 0,
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn first_data(_: &File) -> u64 {
    0
}

/// Where a link leads in the end, even if nothing is there at the moment. None for any other path.
pub(super) fn link_target(path: &Path) -> Option<String> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let target = std::iter::successors(follow(&path.to_owned()), follow).take(MAX_LINKS).last()?;
    let target = target.parent()?.canonicalize().ok()?.join(target.file_name()?);
    Some(target.to_string_lossy().into_owned())
}
