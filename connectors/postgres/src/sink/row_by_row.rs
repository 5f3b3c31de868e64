//! Inserts a commit that the table has refused as a whole, and finds the rows that it refuses.
//!
//! The loop runs in the server, so that a refused row costs no round trip. A `DO` block has neither parameters
//! nor a result, so both travel in settings that last for the transaction.

use serde_json::value::RawValue;
use tokio_postgres::types::Type;

use super::outbox::{Refusal, damaged};
use super::table::Table;
use crate::client::{Failure, Session, Statement};
use crate::schema::literal;

/// The rows of a group are tried together first.
const GROUP_ROWS: usize = 1000;

const SET_ROWS: &str = "SELECT set_config('leister.rows', $1::text, true) IS NULL";

/// As bytes, since a database in `SQL_ASCII` may have cut a character in two.
const GET_CAUSES: &str =
    "SELECT convert_to(cause, 'SQL_ASCII') FROM unnest(current_setting('leister.causes')::text[]) cause";

/// The SQL expression by which a statement gets its rows.
pub(super) const CHUNK: &str = "leister_block.chunk";

/// Runs `statement` over the chunks, and gives each group's refused rows to `set_aside`. Without that, a refusal is an
/// error.
pub(super) fn run(
    table: &Table,
    session: &Session<'_>,
    statement: &str,
    chunks: &[&RawValue],
    mut set_aside: Option<impl FnMut(&[Refusal]) -> Result<(), Failure>>,
) -> Result<(), Failure> {
    let block = block(table, statement, set_aside.is_some());
    if set_aside.is_some() {
        // At the commit, it would be too late to tell which row failed.
        session.script("SET CONSTRAINTS ALL IMMEDIATE")?;
    }
    for chunk in chunks {
        let rows: Vec<&RawValue> = serde_json::from_str(chunk.get()).map_err(damaged)?;
        for group in rows.chunks(GROUP_ROWS) {
            let rows: Vec<_> = group.iter().map(|row| row.get()).collect();
            session
                .pipeline([Statement::new(SET_ROWS).bind(&rows, Type::TEXT_ARRAY), Statement::new(&block)])?;
            let Some(set_aside) = &mut set_aside else { continue };
            let mut refusals = Vec::new();
            for (row, outcome) in rows.iter().zip(session.query(GET_CAUSES, &[])?) {
                if let Some(cause) = outcome.try_get(0)? {
                    refusals.push(Refusal {
                        row: (*row).to_owned(),
                        cause: String::from_utf8_lossy(cause).into(),
                    });
                }
            }
            set_aside(&refusals)?;
        }
    }
    Ok(())
}

/// Leaves a cause or a null for each row, or nothing if the table took them together.
fn block(table: &Table, statement: &str, sets_aside: bool) -> String {
    // A trigger can raise any code, so those that are not about a row are listed: connections, transactions,
    // resources, locks, the server, and the statement or its privileges. Of the last, a generated column in an
    // older outbox and row security do refuse rows.
    let is_refusal = format!(
        "{sets_aside} AND (
            left(SQLSTATE, 2) NOT IN ('08', '0A', '25', '3F', '40', '42', '53', '55', '57', '58', 'HV', 'XX')
            OR SQLSTATE = '428C9' OR (SQLSTATE = '42501' AND row_security_active({})))",
        literal(&table.name)
    );
    let body = format!(
        "#variable_conflict use_column
         <<leister_block>> DECLARE
             documents text[] := current_setting('leister.rows');
             chunk text := '[' || array_to_string(documents, ',') || ']';
             causes text[] := '{{}}';
             detail text;
         BEGIN
             BEGIN
                 {statement};
             EXCEPTION WHEN OTHERS OR assert_failure THEN
                 FOREACH chunk IN ARRAY documents LOOP
                     BEGIN
                         chunk := '[' || chunk || ']';
                         {statement};
                         causes := array_append(causes, NULL);
                     EXCEPTION WHEN OTHERS OR assert_failure THEN
                         IF NOT ({is_refusal}) THEN RAISE; END IF;
                         GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
                         detail := coalesce(' (' || left(nullif(detail, ''), 500) || ')', '');
                         causes := array_append(causes, left(SQLERRM, 500) || detail);
                     END;
                 END LOOP;
             END;
             PERFORM set_config('leister.causes', causes::text, true);
         END"
    );
    format!("DO {}", literal(&body))
}
