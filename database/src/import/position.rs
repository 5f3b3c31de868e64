//! How far an import has got.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The texts of a row's first columns in some order.
pub(super) type Key = Vec<String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    pub table: String,
    /// The names of the primary key's columns.
    pub key: Vec<String>,
    /// The name of the rising column.
    pub rising: Option<String>,
    /// What is left of the first reading, by number.
    pub ranges: BTreeMap<usize, Range>,
    /// Rows up to this value of the rising column have been read, or are left to the ranges.
    pub settled: Option<String>,
    /// The last row that was read above that: its rising value, and then its key.
    pub after: Option<Key>,
}

/// Rows by primary key. `None` is no bound.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Range {
    pub after: Option<Key>,
    pub through: Option<Key>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_position_is_read_and_written() {
        let stored = concat!(
            r#"{"table":"orders","key":["shop","id"],"rising":"at","#,
            r#""ranges":{"2":{"after":["a","7"],"through":null}},"settled":"10","after":["11","b","3"]}"#,
        );
        let position: Position = serde_json::from_str(stored).unwrap();
        assert_eq!(position.ranges[&2].after.as_ref().unwrap(), &["a", "7"]);
        assert_eq!(position.settled.as_deref(), Some("10"));
        assert_eq!(serde_json::to_string(&position).unwrap(), stored);
    }
}
