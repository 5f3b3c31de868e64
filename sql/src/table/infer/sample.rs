//! Finds the oldest file of a table.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use glob::Pattern;
use leister::lake::{Object, Place, Storage, folder};
use leister::time::Timestamp;
use leister_formats::RangeRead;
use leister_lake::names::{GLOB, is_key_passed_over};

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) struct File {
    storage: Arc<dyn Storage>,
    object: Object,
}

impl File {
    pub(super) fn name(&self) -> String {
        self.storage.root() + &self.object.key
    }
}

impl RangeRead for File {
    fn size(&self) -> u64 {
        self.object.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        // A file that is being appended to has a new version each time.
        let now = self.storage.head(&self.object.key).map_err(io::Error::other)?;
        let bytes =
            self.storage.read(now.as_ref().unwrap_or(&self.object), range).map_err(io::Error::other)?;
        bytes.ok_or_else(|| io::Error::other("it changed while it was read"))
    }
}

/// A local path as a folder, and a name or pattern within that.
fn local_place(path: &str) -> Place {
    if Path::new(path).is_dir() {
        return folder(path);
    }
    let fixed = path.find(WILDCARDS).filter(|_| !Path::new(path).exists()).unwrap_or(path.len());
    let (base, pattern) = path.split_at(path[..fixed].rfind('/').map_or(0, |slash| slash + 1));
    Place::new(folder(base).storage().clone(), pattern)
}

pub(super) fn oldest(local: Option<&str>, place: &Place) -> anyhow::Result<File> {
    let place = local.map_or_else(|| place.clone(), local_place);
    let (storage, path) = (place.storage().clone(), place.path());
    let prefix = &path[..path.find(WILDCARDS).unwrap_or(path.len())];
    let (mut objects, mut page) = (Vec::new(), None);
    loop {
        let listed = storage.list(prefix, page.as_deref())?;
        objects.extend(listed.objects);
        page = listed.next;
        if page.is_none() {
            break;
        }
    }
    let below = prefix.rfind('/').map_or(0, |slash| slash + 1);
    objects.retain(|it| it.size > 0 && !is_key_passed_over(&it.key[below..], path));
    let pattern = Pattern::new(path.trim_end_matches('/')).ok();
    let is_named = |it: &Object| {
        let matches =
            |part: &Path| pattern.as_ref().is_some_and(|pattern| pattern.matches_path_with(part, GLOB));
        it.key == path || Path::new(&it.key).ancestors().any(matches)
    };
    objects.retain(|it| path.is_empty() || is_named(it));
    // Unlike the time of its last change, a file's birth stays.
    let birth = |it: &Object| {
        let metadata = local.and_then(|_| std::fs::metadata(storage.root() + &it.key).ok());
        metadata.and_then(|metadata| metadata.created().ok()).map_or(it.modified, Timestamp::from)
    };
    let object = objects.into_iter().min_by_key(|it| (birth(it), it.key.clone()));
    Ok(File { object: object.context("its path has no file yet")?, storage })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_no_prefix() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name: &str| {
            std::fs::create_dir(dir.path().join(name)).unwrap();
            std::fs::write(dir.path().join(name).join("x.csv"), "a\n1\n").unwrap();
        };
        let place = Place::new(folder(dir.path()).storage().clone(), "logs");
        write("logs-old");
        assert_eq!(oldest(None, &place).err().unwrap().to_string(), "its path has no file yet");
        write("logs");
        assert_eq!(oldest(None, &place).unwrap().object.key, "logs/x.csv");
    }
}
