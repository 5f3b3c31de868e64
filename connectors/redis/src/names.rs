//! The Redis keys that make up one map. Part of the stored format.

use leister_core::store::{MapSpec, Role};

/// A map's name has no colon, so no two maps share a key.
pub(crate) struct Names {
    /// The hash of entries, unless they are strings.
    pub entries: String,
    /// A hash of the [`Header`](crate::header::Header). Every write watches it.
    pub header: String,
    /// A hash of due times, for which Storm's values have no room.
    pub due: String,
    /// The set of lane numbers.
    pub lanes: String,
    /// Exists only while `entries` must, so that a lost hash does not pass for an empty one.
    pub filled: String,
}

impl Names {
    pub fn new(prefix: &str, map: &MapSpec) -> Self {
        let entries = format!("{prefix}{}{}", map.name, if map.role == Role::Log { ":log" } else { "" });
        Self {
            header: format!("{entries}:header"),
            due: format!("{entries}:due"),
            lanes: format!("{entries}:lanes"),
            filled: format!("{entries}:filled"),
            entries,
        }
    }

    /// A hash of a lane's sequence and note. Each lane watches its own, so lanes do not abort each other.
    pub fn lane(&self, index: u32) -> String {
        format!("{}:lane:{index}", self.entries)
    }
}
