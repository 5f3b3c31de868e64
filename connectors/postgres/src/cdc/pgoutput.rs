//! The messages of the server's `pgoutput` plugin, in version 1 of its protocol.
//!
//! They are read here since the client has no replication protocol, as `login.rs` explains.

use super::position::Lsn;

pub(super) enum Message<'a> {
    /// With where the transaction's commit starts.
    Begin(Lsn),
    /// With where it ends.
    Commit(Lsn),
    /// Comes before a table's first change, and again when its columns have changed.
    Relation(u32, Vec<Attribute>),
    /// An insertion has only a new row, and a deletion only an old one.
    Change {
        oid: u32,
        is_insert: bool,
        old: Option<Old<'a>>,
        new: Option<Vec<Cell<'a>>>,
    },
    Truncate(Vec<u32>),
    Other,
}

pub(super) struct Attribute {
    pub name: String,
    pub type_oid: u32,
    /// Whether its old value is logged.
    pub is_identity: bool,
}

pub(super) struct Old<'a> {
    pub cells: Vec<Cell<'a>>,
    /// If not, all but the key is NULL.
    pub is_whole: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    /// A large value that an update has left as it was.
    Unchanged,
    Text(&'a [u8]),
}

/// The unread part of a message. Each method gives `None` if it is cut short.
pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn lsn(&mut self) -> Option<Lsn> {
        self.take().map(u64::from_be_bytes).map(Lsn)
    }

    fn number(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn name(&mut self) -> Option<String> {
        let end = self.0.iter().position(|&byte| byte == 0)?;
        Some(String::from_utf8_lossy(&self.0.split_off(..=end)?[..end]).into_owned())
    }

    fn list<T>(&mut self, read: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count = u16::from_be_bytes(self.take()?);
        let mut items = Vec::with_capacity(count.into());
        for _ in 0..count {
            items.push(read(self)?);
        }
        Some(items)
    }

    fn attribute(&mut self) -> Option<Attribute> {
        let attribute =
            Attribute { is_identity: self.byte()? & 1 == 1, name: self.name()?, type_oid: self.number()? };
        self.number().map(|_modifier| attribute)
    }

    fn cell(&mut self) -> Option<Cell<'a>> {
        match self.byte()? {
            b'n' => Some(Cell::Null),
            b'u' => Some(Cell::Unchanged),
            b't' => self.number().and_then(|length| self.0.split_off(..length as usize)).map(Cell::Text),
            _ => None,
        }
    }

    pub fn message(mut self) -> Option<Message<'a>> {
        Some(match self.byte()? {
            b'B' => Message::Begin(self.lsn()?),
            b'C' => {
                let (_flags, _start) = (self.byte()?, self.lsn()?);
                Message::Commit(self.lsn()?)
            }
            b'R' => {
                let (oid, _schema, _name, _identity) =
                    (self.number()?, self.name()?, self.name()?, self.byte()?);
                Message::Relation(oid, self.list(Self::attribute)?)
            }
            tag @ (b'I' | b'U' | b'D') => {
                let (oid, mut old, mut new) = (self.number()?, None, None);
                while let Some(part) = self.byte() {
                    let cells = self.list(Self::cell)?;
                    match part {
                        b'N' => new = Some(cells),
                        _ => old = Some(Old { cells, is_whole: part == b'O' }),
                    }
                }
                Message::Change { oid, is_insert: tag == b'I', old, new }
            }
            b'T' => {
                let (count, _options) = (self.number()?, self.byte()?);
                Message::Truncate((0..count).map(|_| self.number()).collect::<Option<_>>()?)
            }
            _ => Message::Other,
        })
    }
}
