//! The table that takes the rows which the sink's own table refuses.

use leister_core::remote::chunks;
use leister_core::sink::Recover;
use leister_core::{ErrorKind, Txid};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::outbox::Refusal;
use crate::client::{Failure, Session, Statement};
use crate::schema::Schema;

/// The record is `text`, which takes whatever the other table refused.
const COLUMNS: &str = "topology text NOT NULL, sink text NOT NULL, txid bigint NOT NULL, record text NOT NULL, \
                       cause text NOT NULL, refused_at timestamptz NOT NULL DEFAULT now()";

const BYTES_PER_STATEMENT: usize = 1 << 20;

pub(super) struct DeadLetters {
    pub table: String,
    topology: String,
    sink: String,
    insert: String,
}

impl DeadLetters {
    /// Creates the table if it is missing, and checks that it can be written.
    pub fn open(schema: &Schema, name: &str, context: &Recover<'_>) -> Result<Self, Failure> {
        let table = schema.table(name);
        let insert = format!(
            "INSERT INTO {table} (topology, sink, txid, record, cause) SELECT $1, $2, $3, unnest($4), unnest($5)"
        );
        let letters =
            Self { table, topology: context.topology.to_owned(), sink: context.name.to_owned(), insert };
        let create = format!("CREATE TABLE IF NOT EXISTS {} ({COLUMNS})", letters.table);
        letters.prepare(schema, &create).map_err(|failure| match failure.kind() {
            ErrorKind::Config => {
                letters.placed(failure.advise(&format!("it needs INSERT on the result of `{create}`")))
            }
            _ => letters.placed(failure),
        })?;
        Ok(letters)
    }

    fn prepare(&self, schema: &Schema, create: &str) -> Result<(), Failure> {
        let explain = format!("EXPLAIN {}", self.insert);
        let check = || {
            let (session, _) = schema.pool.begin("")?;
            let checked = session.pipeline([self.statement(&explain, 0, &[])]);
            session.roll_back();
            checked
        };
        match check() {
            Err(failure) if failure.is(&SqlState::UNDEFINED_TABLE) => {
                schema.pool.begin(&format!("{} {create}; COMMIT", schema.lock("tables").exclusive()))?;
                check()
            }
            checked => checked,
        }
    }

    pub fn insert(&self, session: &Session<'_>, txid: Txid, refusals: &[Refusal]) -> Result<(), Failure> {
        let parts = chunks(refusals, usize::MAX, BYTES_PER_STATEMENT, |it| it.row.len() + it.cause.len());
        let statements = parts.map(|part| self.statement(&self.insert, txid, part));
        session.pipeline(statements).map_err(|failure| self.placed(failure))
    }

    fn statement<'a>(&'a self, sql: &'a str, txid: Txid, refusals: &'a [Refusal]) -> Statement<'a> {
        Statement::new(sql)
            .bind(&self.topology, Type::TEXT)
            .bind(&self.sink, Type::TEXT)
            .bind(txid as i64, Type::INT8)
            .bind(refusals.iter().map(|it| &it.row).collect::<Vec<_>>(), Type::TEXT_ARRAY)
            .bind(refusals.iter().map(|it| &it.cause).collect::<Vec<_>>(), Type::TEXT_ARRAY)
    }

    fn placed(&self, failure: Failure) -> Failure {
        failure.at(format_args!("its dead letter table {}", self.table)).into()
    }
}
