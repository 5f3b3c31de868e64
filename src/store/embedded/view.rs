//! What a reader of one map sees.

use std::sync::Arc;

use super::catalog::Name;
use super::database::{Database, Version};
use super::error::Result;
use super::journal::Position;
use super::run::FEW_KEYS;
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
        Self::new(database, name, limit, None)
    }

    /// A view that may lack the changes to other keys.
    pub fn of_keys(database: &Database, name: &Name, keys: &[&[u8]]) -> Result<Option<Self>> {
        Self::new(database, name, None, Some(keys).filter(|keys| keys.len() < FEW_KEYS))
    }

    fn new(
        database: &Database,
        name: &Name,
        limit: Option<u64>,
        few: Option<&[&[u8]]>,
    ) -> Result<Option<Self>> {
        loop {
            let Some(tail) = database.version()?.catalog.maps.get(name).map(|map| map.tail.clone()) else {
                return Ok(None);
            };
            // A read of few keys does not wait while another thread sorts. It searches the rest itself.
            let loading = if few.is_some() { tail.loading.try_lock() } else { Some(tail.loading.lock()) };
            let mut tables = tail.tables();
            // Taken after the tables, so that they are never ahead of it.
            let version = database.version()?;
            let Some(map) = version.catalog.maps.get(name).filter(|map| Arc::ptr_eq(&map.tail, &tail)) else {
                continue;
            };
            let end = match few.filter(|_| loading.is_none()) {
                Some(keys) => tables.load_keys(&map.journal, &version.snapshot, keys)?,
                None => {
                    let limit = limit.unwrap_or(u64::MAX);
                    let is_open = &|| database.version().map(drop);
                    tail.load(
                        &mut tables,
                        &map.journal,
                        &version.snapshot,
                        (database.policy.table, limit),
                        is_open,
                    )?
                }
            };
            return Ok(Some(Self { version, tables: tables.newest_first(), end }));
        }
    }
}
