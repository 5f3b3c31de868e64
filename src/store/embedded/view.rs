//! What a reader of one map sees.

use std::sync::Arc;

use super::catalog::Name;
use super::database::{Database, Version};
use super::error::Result;
use super::journal::Position;
use super::sorted::Sorted;

/// A version, with one map's journal in memory as far as `end`.
pub struct View {
    pub version: Arc<Version>,
    /// Newest first.
    pub tables: Vec<Arc<Sorted>>,
    pub end: Position,
}

impl View {
    /// `None` if there is no such map. With a `limit` in bytes, the newest changes may be left out.
    pub fn of(database: &Database, name: &Name, limit: Option<u64>) -> Result<Option<Self>> {
        loop {
            let Some(shared) = database.version()?.catalog.maps.get(name).map(|map| map.tail.clone()) else {
                return Ok(None);
            };
            let mut tail = shared.lock();
            // Taken under the lock, so that the tail never meets a version older than its last.
            let version = database.version()?;
            let Some(map) = version.catalog.maps.get(name).filter(|map| Arc::ptr_eq(&map.tail, &shared))
            else {
                continue;
            };
            let limit = limit.unwrap_or(u64::MAX);
            let end = tail.load(&map.journal, &version.snapshot, database.policy.table, limit)?;
            let tables = tail.newest_first();
            return Ok(Some(Self { version, tables, end }));
        }
    }
}
