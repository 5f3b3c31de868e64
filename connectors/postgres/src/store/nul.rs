//! Finds the keys and values with a NUL character that a state's table would refuse.
//!
//! The table itself takes them. But PostgreSQL's JSON operators fail on them, and with those any index,
//! generated column or check that the user has added.

use leister_core::{Error, ErrorKind};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::client::Failure;
use crate::schema::Schema;

/// Every expression that the server evaluates for a new row.
const EXPRESSIONS: &str = "
    SELECT pg_get_expr(tree, to_regclass($1)) FROM (
        SELECT indexprs, indrelid FROM pg_index
        UNION ALL SELECT indpred, indrelid FROM pg_index
        UNION ALL SELECT conbin, conrelid FROM pg_constraint
        UNION ALL SELECT adbin, adrelid FROM pg_attrdef
                  JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum AND attgenerated <> ''
    ) e (tree, relation)
    WHERE relation = to_regclass($1) AND tree IS NOT NULL";

const NUL: &str = r#""\u0000""#;

/// An expression that fails on a key with a NUL, and one that fails on such a value.
#[derive(Default)]
pub(super) struct NulRefusals {
    key: Option<String>,
    value: Option<String>,
}

impl NulRefusals {
    /// Has the server try each of the table's expressions on a NUL.
    pub fn probe(schema: &Schema, table: &str) -> Result<Self, Failure> {
        let mut refusals = Self::default();
        for row in schema.pool.query(EXPRESSIONS, &[(&table, Type::TEXT)])? {
            let expression: String = row.try_get(0)?;
            let sql = format!(
                "SELECT {expression} FROM (SELECT $1, $2::json, 1::bigint, NULL::json, NULL::bigint)
                 t (key, value, txid, previous, due)"
            );
            for (key, value, refusal) in [(NUL, "{}", &mut refusals.key), ("{}", NUL, &mut refusals.value)] {
                match schema.pool.query(&sql, &[(&key, Type::TEXT), (&value, Type::TEXT)]) {
                    Err(failure) if !failure.is_reply() => return Err(failure),
                    Err(failure) if failure.is(&SqlState::UNTRANSLATABLE_CHARACTER) => {
                        *refusal = Some(expression.clone());
                    }
                    _ => {}
                }
            }
        }
        Ok(refusals)
    }

    pub fn check(&self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        for (what, json, refusal) in [("key", key, &self.key), ("value", value, &self.value)] {
            if let Some(expression) = refusal.as_ref().filter(|_| has_nul(json)) {
                let message = format!(
                    "a {what} has a NUL character, on which the table's {expression} fails; remove the \
                     character, or drop the index, column or check with that expression"
                );
                return Err(Error::new(ErrorKind::Input, message));
            }
        }
        Ok(())
    }
}

fn has_nul(mut json: &[u8]) -> bool {
    while let Some(escape) = json.iter().position(|byte| *byte == b'\\') {
        if json[escape..].starts_with(br"\u0000") {
            return true;
        }
        json = json.get(escape + 2..).unwrap_or_default();
    }
    false
}
