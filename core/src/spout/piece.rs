use std::fmt;
use std::sync::Arc;

use crate::Rejected;

type Read<T> = Box<dyn FnOnce(&mut SpoutEmitter<'_, T>) -> anyhow::Result<()> + Send>;

/// A run of records from one partition, which one worker reads and decodes.
///
/// Queries wait while a worker is in a piece, so keep one to about 1,024 records or 64 KiB.
pub struct Piece<T> {
    partition: Arc<str>,
    records: usize,
    bytes: usize,
    origin: Option<(Arc<str>, u64)>,
    read: Read<T>,
}

impl<T> Piece<T> {
    /// A piece of `records` records. `read` runs on a worker, and emits or rejects each in order.
    pub fn new(
        partition: impl Into<Arc<str>>,
        records: usize,
        read: impl FnOnce(&mut SpoutEmitter<'_, T>) -> anyhow::Result<()> + Send + 'static,
    ) -> Self {
        Self { partition: partition.into(), records, bytes: 0, origin: None, read: Box::new(read) }
    }

    /// A piece of one record that is set aside.
    #[doc(hidden)]
    pub fn rejected(partition: Arc<str>, record: Rejected<String>) -> Self {
        let read = move |out: &mut SpoutEmitter<'_, T>| {
            out.reject(record);
            Ok(())
        };
        Self::new(partition, 1, read)
    }

    /// Says how large the records are, which counts against the batch's room.
    #[must_use]
    pub fn bytes(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// Names the file and first line, or the topic partition and first offset, for error messages.
    #[must_use]
    pub fn at(self, source: impl Into<Arc<str>>, first: u64) -> Self {
        Self { origin: Some((source.into(), first)), ..self }
    }

    /// The partition that the records are from.
    pub fn partition(&self) -> &str {
        &self.partition
    }

    /// How many records it holds.
    #[doc(hidden)]
    pub fn records(&self) -> usize {
        self.records
    }

    /// What [`bytes`](Self::bytes) has set.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        self.bytes
    }

    /// What [`at`](Self::at) has set.
    #[doc(hidden)]
    pub fn origin(&self) -> Option<(&str, u64)> {
        self.origin.as_ref().map(|(source, first)| (&**source, *first))
    }

    /// Reads the records, as a worker does.
    pub fn read(
        self,
        tuple: &mut dyn FnMut(T),
        rejected: &mut dyn FnMut(Rejected<String>),
    ) -> anyhow::Result<()> {
        self.read_in_lists(&mut Vec::new(), 1, &mut |list| list.drain(..).for_each(&mut *tuple), rejected)
    }

    /// Adds the tuples to `list`, and has `full` empty it whenever it has `length`. Some may be left at the end.
    #[doc(hidden)]
    pub fn read_in_lists(
        self,
        list: &mut Vec<T>,
        length: usize,
        full: &mut dyn FnMut(&mut Vec<T>),
        rejected: &mut dyn FnMut(Rejected<String>),
    ) -> anyhow::Result<()> {
        (self.read)(&mut SpoutEmitter { list, length, full, rejected })
    }
}

impl<T> fmt::Debug for Piece<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut piece = f.debug_struct("Piece");
        piece.field("partition", &self.partition).field("records", &self.records).finish_non_exhaustive()
    }
}

/// Takes the tuples of a [`Piece`].
pub struct SpoutEmitter<'a, T> {
    list: &'a mut Vec<T>,
    length: usize,
    full: &'a mut dyn FnMut(&mut Vec<T>),
    rejected: &'a mut dyn FnMut(Rejected<String>),
}

impl<T> SpoutEmitter<'_, T> {
    /// Sends a tuple down the stream.
    #[inline]
    pub fn emit(&mut self, tuple: T) {
        self.list.push(tuple);
        if self.list.len() >= self.length {
            (self.full)(self.list);
        }
    }

    /// Sets aside a record that cannot be decoded, with as much of its text as is sensible to keep.
    pub fn reject(&mut self, record: Rejected<String>) {
        (self.rejected)(record);
    }
}

impl<T> fmt::Debug for SpoutEmitter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpoutEmitter").finish_non_exhaustive()
    }
}
