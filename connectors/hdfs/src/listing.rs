//! Lists a tree in pages. The client cannot start in the middle of a folder, so a walk is kept for its next page.

use std::cmp::Ordering;
use std::collections::VecDeque;

use hdfs_native::client::{FileStatus, ListStatusIterator};
use leister_core::Error;
use leister_core::time::Timestamp;
use leister_lake::{Object, Page};
use parking_lot::Mutex;

use crate::connection::{Connection, if_found};

/// How many files and folders a page looks at.
const PAGE: usize = 1000;

/// How many unfinished walks are kept. Another one starts over, and skips what it has given.
const KEPT: usize = 16;

/// What `hdfs dfs -put` calls a file until it is whole.
const COPYING: &str = "._COPYING_";

#[derive(Default)]
pub(crate) struct Walks(Mutex<VecDeque<Walk>>);

struct Walk {
    prefix: String,
    /// The last file or folder that it has come to, which is also what names the next page.
    last: String,
    /// The folders that it is in, with their keys.
    open: Vec<(String, ListStatusIterator)>,
}

impl Walks {
    pub fn page(&self, connection: &Connection, prefix: &str, after: Option<&str>) -> Result<Page, Error> {
        let kept = {
            let mut walks = self.0.lock();
            let place = walks.iter().position(|walk| walk.prefix == prefix && Some(&*walk.last) == after);
            place.and_then(|place| walks.remove(place))
        };
        let (mut walk, given) = match kept {
            Some(walk) => (walk, None),
            None => {
                let mut walk = Walk { prefix: prefix.to_owned(), last: String::new(), open: Vec::new() };
                walk.enter(connection, prefix.rsplit_once('/').map_or("", |(folder, _)| folder))?;
                (walk, after)
            }
        };
        let mut page = Page::default();
        for _ in 0..PAGE {
            let Some(status) = walk.next(connection, given)? else { return Ok(page) };
            page.objects.extend(object(&status).filter(|object| !object.key.ends_with(COPYING)));
        }
        page.next = Some(walk.last.clone());
        let mut walks = self.0.lock();
        walks.push_front(walk);
        walks.truncate(KEPT);
        Ok(page)
    }
}

impl Walk {
    fn enter(&mut self, connection: &Connection, folder: &str) -> Result<(), Error> {
        let entries =
            connection.call(folder, async |client, path| Ok(client.list_status_iter(path, false)))?;
        self.open.push((folder.to_owned(), entries));
        Ok(())
    }

    /// The next file or folder that matches, and comes after `given`.
    fn next(&mut self, connection: &Connection, given: Option<&str>) -> Result<Option<FileStatus>, Error> {
        while let Some((folder, entries)) = self.open.last() {
            let next = connection.call(folder, async |_, _| if_found(entries.next().await.transpose()))?;
            let Some(status) = next.flatten() else {
                self.open.pop();
                continue;
            };
            let key = status.path.trim_start_matches('/');
            if !key.starts_with(&self.prefix) {
                continue;
            }
            let is_new = given.is_none_or(|given| order(key, given).is_gt());
            let holds_given =
                || given.is_some_and(|given| format!("{given}/").starts_with(&format!("{key}/")));
            if status.isdir && (is_new || holds_given()) {
                self.enter(connection, key)?;
            }
            if is_new {
                key.clone_into(&mut self.last);
                return Ok(Some(status));
            }
        }
        Ok(None)
    }
}

/// The order of a walk. A name node sorts a folder by Java's bytes, which are signed.
fn order(a: &str, b: &str) -> Ordering {
    let rank = |byte: u8| (byte != b'/').then_some(byte.cast_signed());
    a.bytes().map(rank).cmp(b.bytes().map(rank))
}

pub(crate) fn object(status: &FileStatus) -> Option<Object> {
    (!status.isdir).then(|| Object {
        key: status.path.trim_start_matches('/').to_owned(),
        size: status.length as u64,
        version: format!("{}-{}", status.modification_time, status.length),
        modified: Timestamp::from_millis(status.modification_time.cast_signed()),
    })
}
