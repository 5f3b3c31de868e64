//! The spool's files. A segment's name holds the format's version, the spool's id and its first message's number.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use leister_core::{Error, ErrorKind};

use super::frame::Seal;

const EXTENSION: &str = ".spool";

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub first: u64,
    pub bytes: u64,
}

/// A spool's folder, which no other spout can open meanwhile.
pub(crate) struct Folder {
    path: PathBuf,
    pub id: u64,
    skips_lost: bool,
    lock: File,
}

impl Folder {
    /// Makes a new spool if there is none. Gives the segments in order, of which there is always one.
    pub(super) fn open(path: &Path, skips_lost: bool) -> Result<(Self, VecDeque<Segment>), Error> {
        let unusable = |cause: io::Error| error(path, ErrorKind::Config, format!("cannot be used: {cause}"));
        create_folder(path).map_err(unusable)?;
        let lock = File::options().append(true).create(true).open(path.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|cause| match cause {
            // A run that takes over must wait for the last one to let go.
            TryLockError::WouldBlock => {
                error(path, ErrorKind::Unavailable, "is in use by another spout or process")
            }
            TryLockError::Error(cause) => unusable(cause),
        })?;
        let (mut id, mut segments) = (None, Vec::new());
        for entry in fs::read_dir(path).map_err(unusable)? {
            let entry = entry.map_err(unusable)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some(stem) = name.strip_suffix(EXTENSION) else { continue };
            let Some((_, first)) = parse_name(stem).filter(|(its, _)| *id.get_or_insert(*its) == *its) else {
                let what = format!("holds files of another spool or a later version, such as {name}");
                return Err(error(path, ErrorKind::Mismatch, what));
            };
            segments.push(Segment { first, bytes: entry.metadata().map_err(unusable)?.len() });
        }
        segments.sort_by_key(|segment| segment.first);
        let folder =
            Self { path: path.to_owned(), id: id.unwrap_or_else(|| fastrand::u64(..)), skips_lost, lock };
        if segments.is_empty() {
            folder.create(0).map_err(unusable)?;
            segments.push(Segment { first: 0, bytes: 0 });
        }
        Ok((folder, segments.into()))
    }

    pub(super) fn path_of(&self, segment: u64) -> PathBuf {
        self.path.join(format!("v1-{:016x}-{segment:020}{EXTENSION}", self.id))
    }

    pub(super) fn seal_of(&self, segment: u64) -> Seal {
        Seal::new(self.id, segment)
    }

    pub(super) fn create(&self, segment: u64) -> io::Result<File> {
        let file = File::create(self.path_of(segment))?;
        self.sync()?;
        Ok(file)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        sync_folder(&self.path)
    }

    /// `what` completes "the spool".
    pub(crate) fn error(&self, kind: ErrorKind, what: impl Display) -> Error {
        error(&self.path, kind, what)
    }

    /// Fails, unless the job is to go on without messages that are lost.
    pub(crate) fn lost(&self, kind: ErrorKind, what: impl Display) -> Result<(), Error> {
        if self.skips_lost {
            tracing::warn!("{}; going on without what is lost", self.error(kind, what));
            return Ok(());
        }
        Err(self.error(kind, format!("{what}; to go on without what is lost, set `skip_lost_messages`")))
    }

    pub(super) fn damaged(&self, segment: u64, at: u64) -> Result<(), Error> {
        let path = self.path_of(segment);
        let name = path.file_name().unwrap_or_default().display();
        self.lost(ErrorKind::Corrupt, format!("is damaged, at byte {at} of {name}"))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the file.
        let _ = self.lock.unlock();
    }
}

fn error(path: &Path, kind: ErrorKind, what: impl Display) -> Error {
    Error::new(kind, format_args!("the spool {} {what}", path.display()))
}

fn parse_name(stem: &str) -> Option<(u64, u64)> {
    let (id, first) = stem.strip_prefix("v1-")?.split_once('-')?;
    Some((u64::from_str_radix(id, 16).ok()?, first.parse().ok()?))
}

/// Each new folder's name is synced too.
fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
