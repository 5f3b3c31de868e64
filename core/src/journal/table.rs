use crate::Error;
use crate::store::{Changes, Fence, MapSpec, Write};

/// Journals, long notes and the log's long values are cut into parts of this size.
pub const PART: usize = 1 << 19;

/// A note up to this size is kept in its lane.
pub const INLINE_NOTE: usize = 1 << 14;

/// A lane's index, sequence and note. A long note may be gone by the time that it is read.
pub type LaneParts = (u32, u64, Option<Vec<u8>>);

/// What a database does for a [`Journaled`](super::Journaled) map. Every key here is text.
pub trait Table: Send + Sync + 'static {
    /// The longest key, in bytes.
    const MAX_KEY: usize;
    /// The longest value, in bytes.
    const MAX_VALUE: usize;
    /// As [`BackingMap::preferred_write_size`](crate::store::BackingMap::preferred_write_size).
    const WRITE_SIZE: usize;

    /// Which map this is.
    fn spec(&self) -> &MapSpec;

    /// Where the database is, for messages.
    fn location(&self) -> &str;

    /// The rows that exist of these keys, which are in order and distinct.
    fn get(&self, keys: &[&str]) -> Result<Changes, Error>;

    /// At most `limit` rows that follow a key, in an order of the table's own.
    fn page(&self, after: Option<&str>, limit: usize) -> Result<Page, Error>;

    /// The writes that have committed, and may not have been applied in full.
    fn journals(&self) -> Result<Vec<Changes>, Error>;

    /// The current fence.
    fn fence(&self) -> Result<Fence, Error>;

    /// Raises the fence, and then applies the journals.
    fn raise_fence(&self, fence: Fence) -> Result<(), Error>;

    /// Every lane that has been written, as one reading of the header has them.
    fn lanes(&self) -> Result<Vec<LaneParts>, Error>;

    /// Commits and applies a write that has one list of changes, whose keys are in order and distinct.
    fn write(&self, write: &Write<'_>) -> Result<(), Error>;

    /// About how many bytes the rows take on disk.
    fn disk_bytes(&self) -> Result<Option<u64>, Error> {
        Ok(None)
    }
}

/// Some rows of a scan, which may be none.
#[derive(Debug)]
pub struct Page {
    /// The rows.
    pub rows: Changes,
    /// The key that the next page follows, unless this one is the last.
    pub next: Option<String>,
}
