use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::cell::{Cell, Cells, Raw};

const INLINE_BYTES: usize = 30;

/// A cell for each column. A copy is cheap. Its order is that of its bytes, which only breaks ties.
#[derive(Clone)]
pub(crate) struct Row(Bytes);

#[derive(Clone)]
enum Bytes {
    Inline(u8, [u8; INLINE_BYTES]),
    Shared(Arc<[u8]>),
}

impl Row {
    /// From what [`Cell::write`] has written.
    pub(crate) fn new(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE_BYTES {
            return Self(Bytes::Shared(bytes.into()));
        }
        let mut inline = [0; INLINE_BYTES];
        inline[..bytes.len()].copy_from_slice(bytes);
        Self(Bytes::Inline(bytes.len() as u8, inline))
    }

    /// From what `write` appends to a list that is kept for this.
    pub(crate) fn build(write: impl FnOnce(&mut Vec<u8>)) -> Self {
        thread_local!(static SPARE: std::cell::Cell<Vec<u8>> = const { std::cell::Cell::new(Vec::new()) });
        let mut bytes = SPARE.take();
        bytes.clear();
        write(&mut bytes);
        let row = Self::new(&bytes);
        SPARE.set(bytes);
        row
    }

    pub(crate) fn of<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Self {
        Self::build(|out| cells.into_iter().for_each(|cell| cell.write(out)))
    }

    pub(crate) fn concat(parts: &[&[u8]]) -> Self {
        Self::build(|out| parts.iter().for_each(|part| out.extend_from_slice(part)))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.0 {
            Bytes::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Bytes::Shared(bytes) => bytes,
        }
    }

    pub(crate) fn cells(&self) -> Cells<'_> {
        Cells(self.bytes())
    }

    pub(crate) fn at(&self, column: usize) -> Raw<'_> {
        self.cells().at(column)
    }

    pub(crate) fn project(&self, columns: &[usize]) -> Self {
        Self::build(|out| columns.iter().for_each(|&column| out.extend_from_slice(self.at(column).bytes())))
    }
}

impl Default for Row {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Eq for Row {}

impl PartialOrd for Row {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Row {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bytes().cmp(other.bytes())
    }
}

impl Hash for Row {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.bytes());
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.cells().iter()).finish()
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(self.bytes())
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_bytes(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the bytes of a row")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Row, E> {
        Ok(Row::new(bytes))
    }

    /// As JSON has them.
    fn visit_seq<A: SeqAccess<'de>>(self, mut numbers: A) -> Result<Row, A::Error> {
        let bytes: Result<Vec<u8>, _> = std::iter::from_fn(|| numbers.next_element().transpose()).collect();
        Ok(Row::new(&bytes?))
    }
}

/// Copies of a row that come, or that go if `diff` is negative.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "(Row, i64)", into = "(Row, i64)")]
pub(crate) struct Delta {
    pub row: Row,
    pub diff: i64,
    /// It is known until the row reaches a state.
    pub origin: Option<Origin>,
}

/// A file and a line, or a topic partition and an offset.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub source: Arc<str>,
    pub line: u64,
}

impl Delta {
    pub(crate) fn new(row: Row, diff: i64) -> Self {
        Self { row, diff, origin: None }
    }
}

impl From<(Row, i64)> for Delta {
    fn from((row, diff): (Row, i64)) -> Self {
        Self::new(row, diff)
    }
}

impl From<Delta> for (Row, i64) {
    fn from(delta: Delta) -> Self {
        (delta.row, delta.diff)
    }
}
