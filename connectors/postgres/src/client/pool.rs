//! Blocking connections with time-outs.
//!
//! Every statement is unnamed, as PgBouncer needs.

use std::pin::pin;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use leister_core::bridge::{Bridge, Task};
use leister_core::remote::MAX_IDLE;
use parking_lot::Mutex;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row, SimpleQueryMessage, SimpleQueryRow};

use super::error::Failure;
use super::settings::Settings;
use super::{connect, tls};

/// How many statements are on their way at once.
const PIPELINE: usize = 4;

type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub(crate) struct Pool {
    pub settings: Settings,
    idle: Mutex<Vec<Connection>>,
    pub(super) bridge: Bridge,
}

struct Connection {
    client: Client,
    _socket: Task,
}

/// A connection in use. It closes when dropped, which rolls its transaction back, unless it is released.
pub(crate) struct Session<'a> {
    pool: &'a Pool,
    connection: Connection,
}

/// A statement that owns its parameters.
pub(crate) struct Statement<'a> {
    sql: &'a str,
    parameters: Vec<(Box<dyn ToSql + Sync + 'a>, Type)>,
}

impl Pool {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self { settings, idle: Mutex::default(), bridge: Bridge::new("postgres") })
    }

    /// Runs one statement that is safe to repeat, outside any transaction.
    pub fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Failure> {
        let (session, rows) = self.start(|session| match session.query(sql, parameters) {
            Err(failure) if !failure.is_reply() => Err(failure),
            reply => Ok(reply),
        })?;
        session.release();
        rows
    }

    /// Begins a transaction, and runs `sql` in the same round trip.
    pub fn begin(&self, sql: &str) -> Result<(Session<'_>, Vec<SimpleQueryRow>), Failure> {
        // Read committed, so that a statement after a lock sees what the last holder wrote. The server gives
        // up when the client does, and does not acknowledge a commit that is not on disk.
        let sql = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL statement_timeout = {timeout};
             SET LOCAL idle_in_transaction_session_timeout = {timeout};
             SELECT set_config('synchronous_commit', 'on', true)
             WHERE current_setting('synchronous_commit') = 'off';
             {sql}",
            timeout = self.settings.timeout.as_millis()
        );
        self.start(|session| session.script(&sql))
    }

    /// Takes a connection and does the first step on it, which must be safe to repeat.
    fn start<T>(
        &self,
        step: impl Fn(&Session<'_>) -> Result<T, Failure>,
    ) -> Result<(Session<'_>, T), Failure> {
        let idle = self.idle.lock().pop();
        if let Some(connection) = idle {
            let session = Session { pool: self, connection };
            match step(&session) {
                // The server restarted or hung up while the connection lay idle.
                Err(failure) if failure.disconnected => self.idle.lock().clear(),
                result => return Ok((session, result?)),
            }
        }
        let session = Session { pool: self, connection: self.connect()? };
        let result = step(&session)?;
        Ok((session, result))
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let tls = tls::connector(&self.settings)?;
        // Each step of connecting has a time-out of its own.
        let ((client, socket), _) = self.bridge.block_on(connect::connect(&self.settings, &tls))??;
        Ok(Connection { client, _socket: self.bridge.spawn(socket)? })
    }

    pub(super) fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T, Failure> {
        Ok(self.bridge.block_on_timeout(self.settings.timeout, future)?)
    }
}

impl Session<'_> {
    pub fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Failure> {
        Ok(self.pool.wait(self.connection.client.query_typed(sql, parameters))??)
    }

    /// Runs statements that have no parameters, and gives all of their rows.
    pub fn script(&self, sql: &str) -> Result<Vec<SimpleQueryRow>, Failure> {
        let messages = self.pool.wait(self.connection.client.simple_query(sql))??;
        let rows = messages.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        Ok(rows.collect())
    }

    /// Runs the statements in order, without waiting for each. Each has a time-out of its own.
    pub fn pipeline<'a>(&self, statements: impl IntoIterator<Item = Statement<'a>>) -> Result<(), Failure> {
        let client = &self.connection.client;
        let send = async |statement: Statement<'a>| {
            let parameters: Vec<(&(dyn ToSql + Sync), Type)> =
                statement.parameters.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect();
            client.execute_typed(statement.sql, &parameters).await
        };
        let mut results = pin!(stream::iter(statements).map(send).buffered(PIPELINE));
        while let Some(result) = self.pool.wait(results.next())? {
            result?;
        }
        Ok(())
    }

    pub fn commit(self) -> Result<(), Failure> {
        self.script("COMMIT")?;
        self.release();
        Ok(())
    }

    /// Keeps the connection, if the server still answers on it.
    pub fn roll_back(self) {
        if self.script("ROLLBACK").is_ok() {
            self.release();
        }
    }

    fn release(self) {
        let mut idle = self.pool.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(self.connection);
        }
    }
}

impl<'a> Statement<'a> {
    pub fn new(sql: &'a str) -> Self {
        Self { sql, parameters: Vec::new() }
    }

    pub fn bind(mut self, value: impl ToSql + Sync + 'a, kind: Type) -> Self {
        self.parameters.push((Box::new(value), kind));
        self
    }
}
