use std::ops::Range;

use crate::Error;

/// Named objects, each written whole. Names are made of ASCII letters, digits and `-_.`, with `/` between folders.
///
/// A write is durable when it returns. One that fails may still take effect, even later. An outage is `Unavailable`,
/// and missing permissions are `Config`.
pub(crate) trait Objects: Send + Sync + 'static {
    /// Where they are, for messages. It holds no secret.
    fn location(&self) -> String;

    /// An object, or a part of one that is not empty. A part that reaches past the end is cut short.
    fn get(&self, name: &str, part: Option<Range<u64>>) -> Result<Option<Vec<u8>>, Error>;

    /// Creates or replaces an object.
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Error>;

    /// Creates an object, unless the name is taken. The client repeats a request whose reply is lost, so `false` may
    /// mean that this very call took the name: see [`create_own`].
    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Error>;

    /// The full names of a folder's objects, in any order. It has all that exist throughout the call, and may have any others.
    fn list(&self, folder: &str) -> Result<Vec<String>, Error>;

    /// Deletes those of these objects that exist, in any order.
    fn delete(&self, names: &[String]) -> Result<(), Error>;
}

/// Creates an object whose bytes no other writer could have, and says whether the name then holds them.
pub(crate) fn create_own(objects: &dyn Objects, name: &str, bytes: &[u8]) -> Result<bool, Error> {
    Ok(objects.create(name, bytes.to_vec())? || objects.get(name, None)?.is_some_and(|found| found == bytes))
}
