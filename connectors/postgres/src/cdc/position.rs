//! How far replication has got.

use std::collections::BTreeMap;
use std::fmt;

use leister_core::ErrorKind;
use serde::{Deserialize, Serialize};

use crate::client::Failure;

/// A place in the write-ahead log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Lsn(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The identifier that `initdb` gave the server, which its standbys share.
    pub system: String,
    /// Every transaction that committed before this has been given.
    pub lsn: Lsn,
    /// By the name that the spout was given.
    pub tables: BTreeMap<String, TablePosition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TablePosition {
    pub oid: u32,
    /// The names of the primary key's columns.
    pub key: Vec<String>,
    pub copied: Copied,
}

/// The rows that have been given, and whose changes therefore count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Copied {
    Nothing,
    Through(Vec<String>),
    All,
}

impl Position {
    pub fn copied(&self, table: &str) -> &Copied {
        self.tables.get(table).map_or(&Copied::Nothing, |table| &table.copied)
    }

    pub fn set_copied(&mut self, table: &str, copied: Copied) {
        if let Some(table) = self.tables.get_mut(table) {
            table.copied = copied;
        }
    }

    pub fn is_copying(&self) -> bool {
        self.tables.values().any(|table| table.copied != Copied::All)
    }
}

impl Lsn {
    pub fn parse(text: Option<&str>) -> Result<Self, Failure> {
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        let halves =
            text.and_then(|text| text.split_once('/')).and_then(|(high, low)| half(high).zip(half(low)));
        let unread =
            || Failure::new(ErrorKind::Failed, format_args!("the server sent {text:?} for a position"));
        halves.map(|(high, low)| Self(high << 32 | low)).ok_or_else(unread)
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_position_is_read_and_written() {
        let stored = concat!(
            r#"{"system":"7000000000000000001","lsn":4294967312,"tables":{"#,
            r#""a":{"oid":1,"key":["id"],"copied":"all"},"#,
            r#""b":{"oid":2,"key":["shop","id"],"copied":{"through":["x","7"]}},"#,
            r#""c":{"oid":3,"key":["id"],"copied":"nothing"}}}"#,
        );
        let position: Position = serde_json::from_str(stored).unwrap();
        assert_eq!(position.lsn.to_string(), "1/10");
        let through = Copied::Through(vec!["x".to_owned(), "7".to_owned()]);
        assert_eq!(
            ["a", "b", "c"].map(|table| position.copied(table)),
            [&Copied::All, &through, &Copied::Nothing]
        );
        assert_eq!(serde_json::to_string(&position).unwrap(), stored);
    }
}
