//! What a database's catalog says about a table.

/// How a column's text is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `t` or `f`.
    Boolean,
    /// Digits, perhaps with a sign.
    Integer,
    /// A number in binary floating point.
    Float,
    /// An exact number.
    Decimal,
    /// `\x` and hexadecimal digits.
    Bytes,
    /// A JSON document.
    Json,
    /// A point in time, written in UTC: `2026-03-01 14:00:00`, perhaps with a fraction and `+00`.
    Instant,
    /// A date and time in no zone, written likewise.
    DateTime,
    /// Anything else.
    Text,
}

/// One column of a table.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// The SQL that selects it.
    pub sql: String,
    /// The kind of its values, or of their elements.
    pub kind: Kind,
    /// Whether its values are PostgreSQL's arrays.
    pub is_array: bool,
    /// Whether the server fills it in.
    pub has_default: bool,
}

/// A table with a primary key.
#[derive(Clone, Debug)]
pub struct Table {
    /// What messages call it.
    pub name: String,
    /// The SQL that follows `FROM`.
    pub sql: String,
    /// Its columns, in order.
    pub columns: Vec<Column>,
    /// The places of the primary key's columns, in the key's order. Empty if there is none.
    pub key: Vec<usize>,
    /// About how many rows it has.
    pub rows: u64,
}

impl Table {
    /// The names of the primary key's columns.
    pub fn key_names(&self) -> Vec<String> {
        self.key.iter().map(|&index| self.columns[index].name.clone()).collect()
    }
}
