//! What the spout and the sink need from a service.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use leister_core::Error;
use leister_core::time::Timestamp;

/// Objects under keys: a bucket, or a file system. Its calls block, and come from many threads.
///
/// A key is a path from the root, with `/` between its segments and none at either end. It is taken as it is, with no
/// escaping. Folders are made as needed, and are not objects.
///
/// An outage, a time-out or throttling is `Unavailable`, which the job retries. What waiting cannot cure has another
/// kind: `Config` for refused credentials or a missing bucket. An error names the object, and holds no secret. A write
/// is durable when it returns. One that fails may still take effect, even later.
///
/// Making a storage must not need the service. It connects on first use.
pub trait Storage: Send + Sync + 'static {
    /// What stands before a key in its URL, such as `s3://bucket/`. It holds no secret.
    fn root(&self) -> String;

    /// A page of the objects whose keys start with `prefix`, at any depth and in any order. The prefix may end in the
    /// middle of a name. `page` is `None`, and then each [`Page::next`]. Together, the pages hold every object that
    /// exists throughout. A folder that does not exist is empty.
    fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Error>;

    /// The object under this key, if there is one.
    fn head(&self, key: &str) -> Result<Option<Object>, Error>;

    /// All the bytes of a range, which is not empty and lies within the object. `None` if the key no longer holds this
    /// [version](Object::version) of it.
    fn read(&self, object: &Object, range: Range<u64>) -> Result<Option<Vec<u8>>, Error>;

    /// Creates an object, which shows whole or not at all. Returns `false`, and changes nothing, if the key is taken.
    /// A request whose reply was lost is repeated, so it may be this very call that took it.
    fn create(&self, key: &str, bytes: Vec<u8>) -> Result<bool, Error>;

    /// Starts an object of any size. Nothing shows under the key until [`show`](Self::show).
    ///
    /// `hidden` is a key that nothing else uses. A file system writes there, and renames. A service that keeps
    /// unfinished uploads by itself ignores it.
    fn upload(&self, key: &str, hidden: &str) -> Result<Box<dyn Upload>, Error>;

    /// Shows an upload whole, given what [`Upload::seal`] returned in any process. It takes effect once, however
    /// often it is called: an upload that is gone, because it has been shown, is no error and is not made again.
    fn show(&self, key: &str, sealed: &str) -> Result<(), Error>;

    /// Deletes those of these objects that exist, in any order.
    fn delete(&self, keys: &[String]) -> Result<(), Error>;

    /// Discards the unfinished uploads, by any process, whose keys start with `prefix` and satisfy `abandoned`. They
    /// can then no longer be shown. Those at a `hidden` key are objects, which the caller deletes.
    fn abort_uploads(&self, prefix: &str, abandoned: &dyn Fn(&str) -> bool) -> Result<(), Error>;
}

/// An object that is being written, in bounded memory. After an error it is of no use.
///
/// Dropping it may leave something behind for [`Storage::abort_uploads`].
pub trait Upload: Send {
    /// Appends bytes, of any length.
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Makes all the bytes durable, and leaves them unseen. Returns what [`Storage::show`] needs.
    fn seal(self: Box<Self>) -> Result<String, Error>;
}

/// One version of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// Its path from the root.
    pub key: String,
    /// Its length in bytes.
    pub size: u64,
    /// Changes when the content does, as an ETag does. It is the same in a listing and from [`Storage::head`].
    pub version: String,
    /// When it was written, by the service's clock.
    pub modified: Timestamp,
}

/// A part of a listing.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// A few thousand at most. There may be none, even if more pages follow.
    pub objects: Vec<Object>,
    /// What to pass for the next page. `None` after the last.
    pub next: Option<String>,
}

/// A path in S3, HDFS or a folder: what a URL such as `s3://bucket/logs/` names.
#[derive(Clone)]
pub struct Place {
    storage: Arc<dyn Storage>,
    path: String,
}

impl Place {
    /// `path` is a key, a folder, or for a spout a pattern. It may be empty.
    #[doc(hidden)]
    pub fn new(storage: Arc<dyn Storage>, path: &str) -> Self {
        Self { storage, path: path.trim_start_matches('/').to_owned() }
    }

    /// Where it is.
    #[doc(hidden)]
    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.storage
    }

    /// The path from the storage's root, with no `/` in front.
    #[doc(hidden)]
    pub fn path(&self) -> &str {
        &self.path
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.storage.root(), self.path)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
