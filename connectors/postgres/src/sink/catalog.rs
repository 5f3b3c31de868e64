//! What the server's catalog says about the user's table.

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::client::Failure;
use crate::schema::Schema;

/// A domain has its base type's output function.
const COLUMNS: &str = "
    SELECT attname::text, format_type(atttypid, atttypmod), attgenerated <> '',
           attidentity <> '' OR coalesce(pg_get_expr(adbin, adrelid) LIKE 'nextval(%', false),
           own.typoutput = 'byteaout'::regproc, (element.typoutput = 'byteaout'::regproc) IS TRUE
    FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
    LEFT JOIN pg_type base ON base.oid = own.typbasetype
    LEFT JOIN pg_type element ON element.oid = coalesce(base.typelem, own.typelem)
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum";

const INDEXES: &str = "
    SELECT relname::text, indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL, NOT indimmediate,
           indnkeyatts::int, parts.columns, parts.collations
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam,
    LATERAL (
        SELECT array_agg(attname::text ORDER BY position) AS columns,
               array_agg(CASE WHEN NOT collisdeterministic THEN format('%s.%I', collnamespace::regnamespace, collname)
                         END ORDER BY position) AS collations
        FROM unnest(indkey::int2[], indcollation::oid[]) WITH ORDINALITY part (number, rule, position)
        JOIN pg_attribute ON attrelid = indrelid AND attnum = number
        LEFT JOIN pg_collation ON pg_collation.oid = rule
    ) parts
    WHERE indrelid = to_regclass($1) AND amname = 'btree' AND parts.columns IS NOT NULL";

pub(super) struct Column {
    pub name: String,
    pub sql_type: String,
    /// The server computes it from other columns.
    pub is_generated: bool,
    /// It is serial, or an identity.
    pub is_numbered: bool,
    pub is_bytea: bool,
    pub is_bytea_array: bool,
}

/// A B-tree index.
pub(super) struct Index {
    pub name: String,
    /// It is unique, on plain columns, and has no condition.
    is_unique_key: bool,
    pub is_deferrable: bool,
    /// How many of the columns are its key. The others are included.
    key_len: usize,
    /// Without its expressions.
    pub columns: Vec<String>,
    /// For each column, the collation if that can take different texts for equal.
    collations: Vec<Option<String>>,
}

pub(super) fn columns(schema: &Schema, table: &str) -> Result<Vec<Column>, Failure> {
    let column = |row: &Row| {
        Ok(Column {
            name: row.try_get(0)?,
            sql_type: row.try_get(1)?,
            is_generated: row.try_get(2)?,
            is_numbered: row.try_get(3)?,
            is_bytea: row.try_get(4)?,
            is_bytea_array: row.try_get(5)?,
        })
    };
    schema.pool.query(COLUMNS, &[(&table, Type::TEXT)])?.iter().map(column).collect()
}

pub(super) fn indexes(schema: &Schema, table: &str) -> Result<Vec<Index>, Failure> {
    let index = |row: &Row| {
        Ok(Index {
            name: row.try_get(0)?,
            is_unique_key: row.try_get(1)?,
            is_deferrable: row.try_get(2)?,
            key_len: row.try_get::<_, i32>(3)? as usize,
            columns: row.try_get(4)?,
            collations: row.try_get(5)?,
        })
    };
    schema.pool.query(INDEXES, &[(&table, Type::TEXT)])?.iter().map(index).collect()
}

impl Index {
    /// Whether `ON CONFLICT` with these columns picks this index.
    pub fn is_arbiter(&self, key: &[String]) -> bool {
        let own = self.columns.get(..self.key_len).unwrap_or_default();
        self.is_unique_key && own.iter().all(|it| key.contains(it)) && key.iter().all(|it| own.contains(it))
    }

    pub fn nondeterministic_collation(&self, column: &str) -> Option<&str> {
        self.columns.iter().zip(&self.collations).find(|(name, _)| *name == column)?.1.as_deref()
    }
}
