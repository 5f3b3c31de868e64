//! The publication, which tells the server whose changes to send.

use leister_core::ErrorKind;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::position::{Copied, Position};
use super::source::Source;
use crate::client::{Failure, Pool};
use crate::schema::quote;

const PUBLICATION: &str =
    "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate FROM pg_publication WHERE pubname = $1";

/// Servers before 15 have neither row filters nor lists of columns.
const MEMBER: &str = "
    SELECT to_jsonb(t) ->> 'rowfilter' IS NULL AND COALESCE(to_jsonb(t) -> 'attnames' @> to_jsonb($3), true)
    FROM pg_publication_tables t
    WHERE pubname = $1 AND (schemaname, tablename) = (
        SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $2)";

/// Makes the publication, or adds the tables that it lacks. `stored` is what earlier runs have read.
pub(super) fn prepare(
    pool: &Pool,
    name: &str,
    sources: &[Source],
    stored: Option<&Position>,
) -> Result<(), Failure> {
    let found = pool.query(PUBLICATION, &[(&name, Type::TEXT)])?;
    let quoted = quote(name);
    if found.first().is_some_and(|row| !row.get::<_, bool>(0)) {
        let message = format!(
            "the publication {quoted} leaves out some kinds of change; run \
             `ALTER PUBLICATION {quoted} SET (publish = 'insert, update, delete, truncate')`"
        );
        return Err(Failure::new(ErrorKind::Config, message));
    }
    let mut missing = Vec::new();
    for source in sources {
        let table = &source.described.table;
        let was_read = stored.is_some_and(|position| *position.copied(&source.name) != Copied::Nothing);
        let (kind, problem) = match membership(pool, name, source)?.map(|row| row.get(0)) {
            Some(true) => continue,
            Some(false) => (ErrorKind::Config, "leaves out some rows or columns of"),
            None if was_read => (ErrorKind::Input, "has been dropped, or has lost"),
            None => {
                missing.push(table.sql.as_str());
                continue;
            }
        };
        let remedy = "start the job afresh with a publication of the whole table";
        return Err(Failure::new(
            kind,
            format_args!("the publication {quoted} {problem} {}; {remedy}", table.name),
        ));
    }
    if missing.is_empty() {
        return Ok(());
    }
    let tables = missing.join(", ");
    let sql = if found.is_empty() {
        format!("CREATE PUBLICATION {quoted} FOR TABLE {tables} WITH (publish_via_partition_root = true)")
    } else {
        format!("ALTER PUBLICATION {quoted} ADD TABLE {tables}")
    };
    let added = pool.begin(&sql).and_then(|(session, _)| session.commit());
    // A run that was killed may have done the same meanwhile.
    let is_whole = |source| Ok::<_, Failure>(membership(pool, name, source)?.is_some());
    match sources.iter().map(is_whole).collect::<Result<Vec<_>, _>>()?.contains(&false) {
        false => Ok(()),
        true => {
            added.map_err(|failure| failure.advise(&format!("have the tables' owner run `{sql}`")))?;
            let message = format!(
                "the publication {quoted} names partitions in place of their table; run \
                 `ALTER PUBLICATION {quoted} SET (publish_via_partition_root = true)`, and read only the parent"
            );
            Err(Failure::new(ErrorKind::Config, message))
        }
    }
}

fn membership(pool: &Pool, name: &str, source: &Source) -> Result<Option<Row>, Failure> {
    let columns: Vec<_> =
        source.present_shape().layout.fields.into_iter().map(|field| field.column.name).collect();
    let oid = source.described.oid;
    Ok(pool.query(MEMBER, &[(&name, Type::TEXT), (&oid, Type::OID), (&columns, Type::TEXT_ARRAY)])?.pop())
}
