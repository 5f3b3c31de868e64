//! A file's position in the batch log. It is part of the stored format.

use std::path::Path;

use leister_formats::Progress;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The last path that it had among the input.
    pub path: String,
    /// That path as it was given, if it was relative.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relative: Option<String>,
    /// Where that path led, if it was a link.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<String>,
    /// The file that holds the content; none once that file was truncated.
    pub file: Option<u64>,
    /// A hash of its first record, which picks the process that reads it. None until there is one.
    pub key: Option<u64>,
    pub read: Progress,
    /// The zeros before its content, which `read` does not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hole: u64,
    /// It held more than `read` when it was last seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub behind: bool,
    /// The content has left `path`, so a file there is a new one however alike.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotated: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub compressed: bool,
    /// The version of a compressed file that was read to its end, which saves unpacking it to check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished: Option<u64>,
    /// The batch clock when it was first missed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing_since: Option<i64>,
    /// Each generation of this log that was never input has a position.
    #[serde(default, skip_serializing_if = "is_default")]
    pub watched: bool,
    /// It is such a generation. Nothing was read, and `read` is a fingerprint of its start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refused: Option<Refusal>,
    pub last_range: LastRange,
}

impl Position {
    /// The paths that it may have been rotated away from.
    pub fn homes(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.path).chain(&self.target).map(Path::new)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.homes().filter_map(Path::parent)
    }

    pub fn refusal_cause(&self) -> Option<&str> {
        self.refused.as_ref().map(|refusal| &*refusal.cause)
    }
}

/// The rest of the file has been rejected as a whole. It is tried again when it changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Refusal {
    pub version: u64,
    pub cause: String,
}

/// What it takes to repeat the last batch that read from the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LastRange {
    /// Its place among the files of that batch.
    pub order: usize,
    pub checksum: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use leister_formats::BlockPosition;

    use super::*;

    #[test]
    fn a_stored_position_with_every_field_is_read_and_written() {
        let stored = concat!(
            r#"{"path":"/in/a","relative":"a","target":"/b","file":1,"key":2,"#,
            r#""read":{"offset":3,"lines":4,"ending":"open","head":5,"tail":6,"block":{"block":7,"row":8,"rows":9}},"#,
            r#""hole":10,"behind":true,"rotated":true,"compressed":true,"finished":11,"missing_since":12,"#,
            r#""watched":true,"skipped":true,"refused":{"version":13,"cause":"torn"},"#,
            r#""last_range":{"order":14,"checksum":15}}"#,
        );
        let position: Position = serde_json::from_str(stored).unwrap();
        assert_eq!(position.read.block, Some(BlockPosition { block: 7, row: 8, rows: 9 }));
        assert_eq!(position.refusal_cause(), Some("torn"));
        assert_eq!(serde_json::to_string(&position).unwrap(), stored);
    }
}
