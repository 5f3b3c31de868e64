//! The statements of one map.
//!
//! A state's keys and values travel as `text`, and a log's as `bytea`. The two have the same binary form.

use bytes::BytesMut;
use leister_core::store::{MapSpec, Role};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::schema::{FORMAT, LANES, LOG, MAPS, Schema};

pub(super) struct Sql {
    /// The map's name in the store's own tables. It has no character that needs escaping.
    pub id: String,
    /// The type of a key or value, and of an array of them.
    pub item: Type,
    pub array: Type,
    /// Follows `FROM` to give the map's rows.
    pub rows: String,
    /// Takes keys. Gives the txid, value, previous value, due time, and the key's position from 1.
    pub get: String,
    /// Takes a cursor or null, and a limit. Gives the same as `get`, with the key and its cursor for the position.
    pub scan: String,
    /// Takes keys, values, txids, previous values and due times.
    pub put: String,
    /// Takes keys.
    pub remove: String,
    /// Takes the epoch and run.
    pub save_fence: String,
    /// Takes the lane, whether the write leaves a key behind, and the note; either may be null to keep it.
    pub save_lane: String,
}

impl Sql {
    pub fn new(schema: &Schema, map: &MapSpec) -> Self {
        let id = format!("{}:{}", if map.role == Role::Log { "log" } else { "state" }, map.name);
        let save_fence = format!(
            "INSERT INTO {} (map, format, epoch, run) VALUES ('{id}', {FORMAT}, $1, $2)
             ON CONFLICT (map) DO UPDATE SET epoch = $1, run = $2",
            schema.table(MAPS)
        );
        let save_lane = format!(
            "INSERT INTO {} AS old (map, lane, sequence, filled, note) VALUES ('{id}', $1, 1, $2, coalesce($3, ''))
             ON CONFLICT (map, lane) DO UPDATE
             SET sequence = old.sequence + 1, filled = coalesce($2, old.filled), note = coalesce($3, old.note)",
            schema.table(LANES)
        );
        if map.role == Role::Log {
            let table = schema.table(LOG);
            let record = "0::bigint, t.value, NULL::bytea, NULL::bigint";
            return Self {
                item: Type::BYTEA,
                array: Type::BYTEA_ARRAY,
                rows: format!("{table} WHERE map = '{id}'"),
                get: format!(
                    "SELECT {record}, k.position FROM unnest($1) WITH ORDINALITY k (key, position)
                     JOIN {table} t ON t.map = '{id}' AND t.digest = sha256(k.key)"
                ),
                scan: format!(
                    "SELECT {record}, key, digest FROM {table} t
                     WHERE map = '{id}' AND ($1 IS NULL OR digest > $1) ORDER BY digest LIMIT $2"
                ),
                put: format!(
                    "INSERT INTO {table} (map, digest, key, value)
                     SELECT '{id}', sha256(key), key, value FROM unnest($1, $2) c (key, value)
                     ON CONFLICT (map, digest) DO UPDATE SET value = excluded.value"
                ),
                remove: format!(
                    "DELETE FROM {table} WHERE map = '{id}' AND digest IN (SELECT sha256(unnest($1)))"
                ),
                id,
                save_fence,
                save_lane,
            };
        }
        let table = schema.table(&map.name);
        let record = "t.txid, t.value::text, t.previous::text, t.due";
        Self {
            item: Type::TEXT,
            array: Type::TEXT_ARRAY,
            get: format!(
                "SELECT {record}, k.position FROM unnest($1) WITH ORDINALITY k (key, position)
                 JOIN {table} t ON t.key = k.key"
            ),
            scan: format!(
                "SELECT {record}, t.key, t.key FROM {table} t
                 WHERE $1 IS NULL OR t.key > $1 ORDER BY t.key LIMIT $2"
            ),
            put: format!(
                "INSERT INTO {table} (key, value, txid, previous, due)
                 SELECT unnest($1), unnest($2)::json, unnest($3), unnest($4)::json, unnest($5)
                 ON CONFLICT (key) DO UPDATE
                 SET value = excluded.value, txid = excluded.txid, previous = excluded.previous, due = excluded.due"
            ),
            remove: format!("DELETE FROM {table} WHERE key = ANY ($1)"),
            rows: table,
            id,
            save_fence,
            save_lane,
        }
    }
}

/// The bytes of a `text` or a `bytea`. The server checks that text is UTF-8.
#[derive(Clone, Copy, Debug)]
pub(super) struct Raw<'a>(pub &'a [u8]);

impl ToSql for Raw<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxedError> {
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::TEXT | Type::BYTEA)
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, BoxedError> {
        Ok(Self(bytes))
    }

    fn accepts(kind: &Type) -> bool {
        <Self as ToSql>::accepts(kind)
    }
}

type BoxedError = Box<dyn std::error::Error + Sync + Send>;
