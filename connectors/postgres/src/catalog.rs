//! What the spouts need to know about a table that they read.

use leister_core::ErrorKind;
use leister_database::{Column, Kind, Table};
use tokio_postgres::Row;
use tokio_postgres::types::{self, Type};

use crate::client::Failure;
use crate::schema::{Schema, quote};

/// A table that has never been analyzed is taken to have rows of 100 bytes.
const TABLE: &str = "
    SELECT c.oid, n.nspname::text, c.relname::text, c.relkind = 'p',
           (CASE WHEN c.reltuples > 0 THEN c.reltuples ELSE pg_relation_size(c.oid) / 100 END)::int8
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND (n.nspname = $1 AND c.relname = $2 OR n.nspname || '.' || c.relname = $2)
    ORDER BY c.relname = $2 DESC LIMIT 1";

const COLUMNS: &str = "
    SELECT a.attname::text, a.atttypid, COALESCE(NULLIF(t.typbasetype, 0), t.oid), t.typcategory = 'A',
           a.atthasdef OR a.attidentity <> '', a.attgenerated <> '', a.attstorage <> 'p',
           (SELECT k.place FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY k (number, place)
            WHERE i.indrelid = a.attrelid AND i.indisprimary AND k.number = a.attnum AND k.place <= i.indnkeyatts)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

#[derive(Clone)]
pub(crate) struct Described {
    pub table: Table,
    pub oid: u32,
    /// For each of the table's columns.
    pub details: Vec<Details>,
}

#[derive(Clone, Copy)]
pub(crate) struct Details {
    pub type_oid: u32,
    pub is_generated: bool,
    /// Whether a large value may be kept outside its row.
    pub is_toastable: bool,
}

/// The table of this name in the schema, or else the one that is called `schema.table`.
pub(crate) fn describe(schema: &Schema, name: &str) -> Result<Described, Failure> {
    let found = schema.pool.query(TABLE, &[(&schema.name, Type::TEXT), (&name, Type::TEXT)])?;
    let Some(found) = found.first() else {
        let message = format!(
            "there is no table {} in the schema {}; give its name in its own letter case, or as schema.table",
            quote(name),
            quote(&schema.name)
        );
        return Err(Failure::new(ErrorKind::Config, message));
    };
    let (oid, namespace, name): (u32, &str, &str) = (found.get(0), found.get(1), found.get(2));
    let quoted = format!("{}.{}", quote(namespace), quote(name));
    // Tables that inherit from it have keys of their own.
    let sql = if found.get(3) { quoted.clone() } else { format!("ONLY {quoted}") };

    let rows = schema.pool.query(COLUMNS, &[(&oid, Type::OID)])?;
    let describe = |row: &Row| {
        let column = column(row.get(0), row.get(2));
        let is_array = column.is_array || row.get(3);
        let details = Details { type_oid: row.get(1), is_generated: row.get(5), is_toastable: row.get(6) };
        (Column { is_array, has_default: row.get(4), ..column }, details)
    };
    let (columns, details) = rows.iter().map(describe).unzip();
    let place = |index: &usize| rows[*index].get::<_, Option<i64>>(7);
    let mut key: Vec<usize> = (0..rows.len()).filter(|index| place(index).is_some()).collect();
    key.sort_by_key(place);
    let rows = found.get::<_, Option<i64>>(4).unwrap_or(0).max(0) as u64;
    let table = Table { name: format!("{}.{}", shown(namespace), shown(name)), sql, columns, key, rows };
    Ok(Described { table, oid, details })
}

/// As a user would write it.
fn shown(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if is_plain { name.to_owned() } else { quote(name) }
}

/// A column of a type that is not built in is read as text.
pub(crate) fn column(name: String, type_oid: u32) -> Column {
    let whole = Type::from_oid(type_oid).unwrap_or(Type::TEXT);
    let (element, is_array) = match whole.kind() {
        types::Kind::Array(element) => (element, true),
        _ => (&whole, false),
    };
    let kind = match *element {
        Type::BOOL => Kind::Boolean,
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => Kind::Integer,
        Type::FLOAT4 | Type::FLOAT8 => Kind::Float,
        Type::NUMERIC => Kind::Decimal,
        Type::BYTEA => Kind::Bytes,
        Type::JSON | Type::JSONB => Kind::Json,
        Type::TIMESTAMPTZ => Kind::Instant,
        Type::TIMESTAMP => Kind::DateTime,
        _ => Kind::Text,
    };
    Column { sql: quote(&name), name, kind, is_array, has_default: false }
}
