//! The data folder: its lock and its files.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leister_core::fs::{create_durably, sync};

use super::disk::Disk;
use super::error::Result;
use crate::{Error, ErrorKind};

const DATA: &str = "leister.db";
const LOCK: &str = "leister.lock";
/// The names that the data file has until it is whole.
pub const NEW: &str = "leister.new";
pub const BACKUP: &str = "leister.unfinished-backup";

pub fn holds_data(folder: &Path) -> bool {
    folder.join(DATA).exists()
}

pub struct Folder {
    path: PathBuf,
    lock: Option<File>,
}

impl Folder {
    /// Takes the folder for writing, creating it if need be.
    pub fn lock(path: &Path) -> Result<Self> {
        let unwritable = |cause| unwritable(path, cause);
        check_is_folder(path)?;
        create_durably(path).map_err(unwritable)?;
        let lock = File::options().append(true).create(true).open(path.join(LOCK)).map_err(unwritable)?;
        lock.try_lock().map_err(|error| not_locked(path, error))?;
        Ok(Self { path: path.canonicalize().map_err(unwritable)?, lock: Some(lock) })
    }

    /// Takes an existing data folder for reading.
    pub fn lock_shared(path: &Path) -> Result<Self> {
        let unreadable = |cause| refusal(path, format_args!("cannot be read ({cause}); check the path"));
        check_is_folder(path)?;
        let mut folder = Self { path: path.canonicalize().map_err(unreadable)?, lock: None };
        match File::open(path.join(LOCK)) {
            Ok(lock) => {
                folder.lock.insert(lock).try_lock_shared().map_err(|error| not_locked(path, error))?
            }
            // The data file was copied alone, so nobody is writing it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(unreadable(error)),
        }
        if !folder.has_data()? {
            return Err(refusal(
                path,
                format_args!("is not a data folder (it has no {DATA}); check the path"),
            ));
        }
        Ok(folder)
    }

    /// Takes a folder that holds nothing yet.
    pub fn lock_empty(path: &Path) -> Result<Self> {
        let check_is_empty = || {
            let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
            // A folder may be writable and yet not list its files.
            if entries.any(|entry| entry.file_name() != LOCK) || holds_data(path) {
                return Err(refusal(path, "is not empty; back up to a new or empty folder"));
            }
            Ok(())
        };
        // First so as to leave a full folder untouched, and again because it may have filled meanwhile.
        check_is_empty()?;
        let folder = Self::lock(path)?;
        check_is_empty().map(|()| folder)
    }

    pub fn location(&self) -> String {
        self.path.display().to_string()
    }

    pub fn has_data(&self) -> Result<bool> {
        if self.path.join(BACKUP).exists() {
            return Err(refusal(&self.path, "holds a backup that was never finished; use another"));
        }
        self.path.join(DATA).try_exists().map_err(|cause| unwritable(&self.path, cause))
    }

    pub fn data(&self, writable: bool) -> Result<Disk> {
        let file =
            File::options().read(true).write(writable).open(self.path.join(DATA)).map_err(|cause| {
                refusal(
                    &self.path,
                    format_args!("holds a {DATA} that cannot be opened ({cause}); check its permissions"),
                )
            })?;
        Ok(Arc::new(file))
    }

    /// Makes or replaces the data file, which gets its name only once `fill` has synced it. So a short or empty data
    /// file is always damage, and never taken for a new store.
    pub fn create<T>(&self, draft: &str, fill: impl FnOnce(Disk) -> Result<T>) -> Result<(Disk, T)> {
        let draft = self.path.join(draft);
        let unwritable = |cause| unwritable(&self.path, cause);
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&draft);
        let file = file.map_err(unwritable)?;
        if let Ok(replaced) = fs::metadata(self.path.join(DATA)) {
            // Not every file system has owners and permissions, and only root may give a file away.
            #[cfg(unix)]
            let _ = std::os::unix::fs::fchown(&file, Some(replaced.uid()), Some(replaced.gid()));
            let _ = file.set_permissions(replaced.permissions());
        }
        let disk: Disk = Arc::new(file);
        let filled = fill(disk.clone()).map_err(at_start).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        fs::rename(&draft, self.path.join(DATA)).and_then(|()| sync(&self.path)).map_err(unwritable)?;
        Ok((disk, filled))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being spawned shares the descriptor.
        if let Some(lock) = &self.lock {
            let _ = lock.unlock();
        }
    }
}

/// A file without a name, which goes when it is closed.
pub fn temporary() -> Result<Disk> {
    let folder = std::env::temp_dir();
    let file = tempfile::tempfile_in(&folder).map_err(|cause| {
        refusal(
            &folder,
            format_args!("cannot take a temporary file ({cause}); set TMPDIR to a folder that can"),
        )
    })?;
    Ok(Arc::new(file))
}

/// A disk that fails before anything runs is for the user to mend, not an outage to wait out.
pub fn at_start(error: Error) -> Error {
    if error.kind() == ErrorKind::Unavailable { Error::new(ErrorKind::Config, error) } else { error }
}

fn check_is_folder(path: &Path) -> Result<()> {
    if path.as_os_str().is_empty() {
        return Err(Error::new(ErrorKind::Config, "the data folder's path is empty; name a folder"));
    }
    if path.exists() && !path.is_dir() {
        return Err(refusal(path, "is not a folder; name a folder"));
    }
    Ok(())
}

fn not_locked(path: &Path, error: TryLockError) -> Error {
    match error {
        TryLockError::WouldBlock => {
            refusal(path, "is in use by another run; stop that one, or choose another folder")
        }
        TryLockError::Error(cause) => {
            refusal(path, format_args!("cannot be locked ({cause}); choose a folder on a local disk"))
        }
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    refusal(
        path,
        format_args!("cannot be written ({cause}); check its permissions, or choose another folder"),
    )
}

fn refusal(path: &Path, problem: impl Display) -> Error {
    Error::new(ErrorKind::Config, format_args!("{} {problem}", path.display()))
}
