//! The tables. Their names and columns are part of the stored format.

use std::sync::Once;

use leister_core::Error;
use leister_core::remote::{check_name, config_error};
use leister_core::store::{MapSpec, Role, key_hash};

use crate::client::Client;
use crate::error::Failure;

/// One partition for each map, with its fence and lanes. Only conditional statements write to it.
pub(crate) const MAPS: &str = "leister_maps";
/// Journals and long notes.
pub(crate) const PARTS: &str = "leister_parts";

const MAX_NAME: usize = 48;

/// A map's table. A name that Cassandra or the store cannot take as it is gets a hash.
pub(crate) fn table_name(spec: &MapSpec) -> Result<String, Error> {
    check_name(&spec.name)?;
    let is_log = spec.role == Role::Log;
    let name = if is_log { format!("leister_log_{}", spec.name) } else { spec.name.clone() };
    if name.len() <= MAX_NAME && !name.contains('-') && is_log == name.starts_with("leister_") {
        return Ok(name);
    }
    let hash = key_hash(if is_log { format!("log/{name}") } else { name.clone() }.as_bytes());
    Ok(format!("{:.39}_{:08x}", name.replace('-', "_"), hash as u32))
}

/// Refuses a keyspace that does not exist, and tells which of its tables do.
pub(crate) fn existing_tables(client: &Client) -> Result<Vec<String>, Failure> {
    let keyspace = client.settings.keyspace.as_str();
    let cql = "SELECT durable_writes FROM system_schema.keyspaces WHERE keyspace_name = ?";
    let refusal = match client.select(cql, (keyspace,))?.rows::<(bool,)>()?[..] {
        [] => format!(
            "there is no keyspace \"{keyspace}\"; its replication is yours to choose, as in CREATE KEYSPACE \
             \"{keyspace}\" WITH replication = {{'class': 'NetworkTopologyStrategy', 'replication_factor': 3}}"
        ),
        [(false,)] => format!("the keyspace \"{keyspace}\" skips the commit log; set durable_writes = true"),
        _ => {
            let cql = "SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?";
            let found = client.select(cql, (keyspace,))?;
            return Ok(found.rows::<(String,)>()?.into_iter().map(|(name,)| name).collect());
        }
    };
    Err(config_error(refusal).into())
}

/// Creates what is missing, so a role needs no right to create tables that are there.
pub(crate) fn create(client: &Client, existing: &[String], table: &str, role: Role) -> Result<(), Failure> {
    let value = if role == Role::Log { "blob" } else { "text" };
    let rows = format!(
        "bucket int, key text, value {value}, txid bigint, previous text, due bigint, PRIMARY KEY (bucket, key)"
    );
    let maps = "map text, lane bigint, format int STATIC, epoch bigint STATIC, run bigint STATIC, floor bigint STATIC, \
                sequence bigint, stamp bigint, write_id bigint, journal_length bigint, filled boolean, note blob, \
                note_id bigint, note_length bigint, PRIMARY KEY (map, lane)";
    let parts = "map text, lane bigint, kind text, write_id bigint, part int, bytes blob, \
                 PRIMARY KEY ((map, lane, kind), write_id, part)";
    for (name, columns) in [(MAPS, maps), (PARTS, parts), (table, &rows)] {
        if !existing.iter().any(|other| other == name) {
            client.define(&format!("CREATE TABLE IF NOT EXISTS {} ({columns})", client.table(name)))?;
        }
    }
    Ok(())
}

/// Not every server or role shows its settings, so this can only warn.
pub(crate) fn warn_if_unsynced(client: &Client) {
    static WARNED: Once = Once::new();
    let found = client.select("SELECT value FROM system_views.settings WHERE name = 'commitlog_sync'", ());
    if found.is_ok_and(|found| found.rows::<(&str,)>().is_ok_and(|rows| rows == [("periodic",)])) {
        WARNED.call_once(|| {
            tracing::warn!(
                "{} syncs its commit log only now and then, so a power cut on most replicas of a row can make counts \
                 wrong; set commitlog_sync to batch or group",
                client.location
            );
        });
    }
}
