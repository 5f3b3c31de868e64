//! A local folder as a storage.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leister_core::fs::{create_durably, sync};
use leister_core::{Error, ErrorKind};

use crate::storage::{Object, Page, Place, Storage, Upload};

/// How often a folder is read again because a file went while it was being listed.
const RELISTS: usize = 8;

/// A local folder, which is made when something is written to it. It needs a file system with atomic renames and
/// hard links.
pub fn folder(path: impl Into<PathBuf>) -> Place {
    Place::new(Arc::new(Folder(path.into())), "")
}

struct Folder(PathBuf);

struct HiddenFile {
    key: String,
    path: PathBuf,
    file: BufWriter<File>,
}

impl Folder {
    fn path(&self, key: &str) -> PathBuf {
        Path::new(".").join(&self.0).join(key)
    }

    /// Does something with the path of a key.
    fn at<R>(&self, key: &str, act: impl FnOnce(&Path) -> io::Result<R>) -> Result<R, Error> {
        act(&self.path(key)).map_err(|cause| failure(&self.0.join(key), &cause))
    }

    /// Adds the objects in and below the folder of a prefix.
    fn walk(&self, prefix: &str, objects: &mut Vec<Object>) -> io::Result<()> {
        let (folder, start) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
        for (name, metadata) in entries(&self.path(folder), start)? {
            if metadata.is_dir() {
                match self.walk(&format!("{folder}{name}/"), objects) {
                    // Such as `lost+found`.
                    Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {}
                    walked => walked?,
                }
            } else {
                objects.push(object(format!("{folder}{name}"), &metadata)?);
            }
        }
        Ok(())
    }
}

impl Storage for Folder {
    fn root(&self) -> String {
        self.0.join("").display().to_string()
    }

    /// All is in one page.
    fn list(&self, prefix: &str, _: Option<&str>) -> Result<Page, Error> {
        let mut page = Page::default();
        self.at(prefix, |_| self.walk(prefix, &mut page.objects)).map(|()| page)
    }

    fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        self.at(key, |path| {
            let metadata = if_found(fs::metadata(path))?.filter(Metadata::is_file);
            metadata.map(|metadata| object(key.to_owned(), &metadata)).transpose()
        })
    }

    fn read(&self, wanted: &Object, range: Range<u64>) -> Result<Option<Vec<u8>>, Error> {
        self.at(&wanted.key, |path| {
            let Some(mut file) = if_found(File::open(path))? else { return Ok(None) };
            if object(String::new(), &file.metadata()?)?.version != wanted.version {
                return Ok(None);
            }
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes).map(|()| Some(bytes))
        })
    }

    fn create(&self, key: &str, bytes: Vec<u8>) -> Result<bool, Error> {
        self.at(key, |path| {
            make_parents(path)?;
            let made = if bytes.is_empty() {
                File::create_new(path).map(drop)
            } else {
                let name = path.file_name().unwrap_or_default().display();
                let draft = path.with_file_name(format!(".{name}.{:016x}.tmp", fastrand::u64(..)));
                let mut file = File::create_new(&draft)?;
                // Unlike a rename, a link never replaces.
                let written = file.write_all(&bytes).and_then(|()| file.sync_data());
                let linked = written.and_then(|()| fs::hard_link(&draft, path));
                if_found(fs::remove_file(&draft)).and(linked)
            };
            let is_taken = made.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::AlreadyExists);
            if !is_taken {
                made?;
            }
            sync_parent(path).map(|()| !is_taken)
        })
    }

    fn upload(&self, _: &str, hidden: &str) -> Result<Box<dyn Upload>, Error> {
        self.at(hidden, |path| {
            make_parents(path)?;
            let file = BufWriter::with_capacity(64 << 10, File::create_new(path)?);
            Ok(Box::new(HiddenFile { key: hidden.to_owned(), path: path.to_owned(), file }) as _)
        })
    }

    fn show(&self, key: &str, sealed: &str) -> Result<(), Error> {
        let hidden = self.path(sealed);
        self.at(key, |path| {
            if hidden.try_exists()? {
                make_parents(path)?;
                if let Err(cause) = fs::rename(&hidden, path)
                    && hidden.try_exists()?
                {
                    return Err(cause);
                }
            }
            // Whoever renamed it may not have lived to do this.
            if_found(sync_parent(path))?;
            if_found(sync_parent(&hidden)).map(drop)
        })
    }

    fn delete(&self, keys: &[String]) -> Result<(), Error> {
        keys.iter().try_for_each(|key| self.at(key, |path| if_found(fs::remove_file(path)).map(drop)))
    }

    fn abort_uploads(&self, _: &str, _: &dyn Fn(&str) -> bool) -> Result<(), Error> {
        Ok(())
    }
}

impl Upload for HiddenFile {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write_all(bytes).map_err(|cause| failure(&self.path, &cause))
    }

    fn seal(mut self: Box<Self>) -> Result<String, Error> {
        let synced = self.file.flush().and_then(|()| self.file.get_ref().sync_data());
        synced.and_then(|()| sync_parent(&self.path)).map_err(|cause| failure(&self.path, &cause))?;
        Ok(self.key)
    }
}

/// The entries whose names begin with `start`. If one goes before it has been looked at, the folder is read again, so
/// that a file which has just taken its place is not missed too.
fn entries(folder: &Path, start: &str) -> io::Result<Vec<(String, Metadata)>> {
    let mut found = Vec::new();
    for _ in 0..RELISTS {
        found.clear();
        let mut is_whole = true;
        for entry in if_found(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let Some(name) = entry.file_name().into_string().ok().filter(|name| name.starts_with(start))
            else {
                continue;
            };
            match if_found(entry.metadata())? {
                Some(metadata) => found.push((name, metadata)),
                None => is_whole = false,
            }
        }
        if is_whole {
            break;
        }
    }
    Ok(found)
}

fn object(key: String, metadata: &Metadata) -> io::Result<Object> {
    let (size, modified) = (metadata.len(), metadata.modified()?);
    Ok(Object { key, size, version: format!("{size} {modified:?}"), modified: modified.into() })
}

/// Makes the folders above a path, durably.
fn make_parents(path: &Path) -> io::Result<()> {
    path.parent().filter(|parent| !parent.is_dir()).map_or(Ok(()), create_durably)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), sync)
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn failure(path: &Path, cause: &io::Error) -> Error {
    use io::ErrorKind::{
        AlreadyExists, InvalidFilename, NotADirectory, PermissionDenied, ReadOnlyFilesystem, Unsupported,
    };
    let (kind, remedy) = match cause.kind() {
        AlreadyExists | InvalidFilename | NotADirectory | PermissionDenied | ReadOnlyFilesystem
        | Unsupported => {
            (ErrorKind::Config, "choose a folder that the job may write to, on a file system with hard links")
        }
        _ => (ErrorKind::Unavailable, "check the disk and its free space"),
    };
    Error::new(kind, format_args!("{}: {cause}; {remedy}", path.display()))
}
