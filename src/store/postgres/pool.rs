//! Blocking connections with time-outs.
//!
//! One private thread drives the sockets. Callers wait by parking, and never enter a runtime, so a thread of
//! someone else's runtime may call too. Every statement is unnamed, as PgBouncer needs.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row, SimpleQueryMessage, SimpleQueryRow};

use super::settings::Settings;
use super::{Failure, connect, tls};
use crate::ErrorKind;
use crate::store::remote::MAX_IDLE;

/// How many statements are on their way at once.
const PIPELINE: usize = 4;

type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub(crate) struct Pool {
    pub(super) settings: Settings,
    idle: Mutex<Vec<Connection>>,
    runtime: Mutex<Option<Runtime>>,
}

struct Connection {
    client: Client,
    driver: AbortHandle,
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
    pub(super) fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self { settings, idle: Mutex::default(), runtime: Mutex::default() })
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
        let settings = self.settings.clone();
        let tls = tls::connector(&self.settings)?;
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.runtime()?.spawn(async move {
            let _ =
                sender.send(connect::connect(&settings, &tls).await.map(|(client, socket)| Connection {
                    client,
                    driver: tokio::spawn(socket).abort_handle(),
                }));
        });
        // Each step of the task has a time-out of its own.
        receiver
            .recv()
            .map_err(|_| Failure::new(ErrorKind::Failed, "the client panicked while connecting"))?
    }

    fn runtime(&self) -> Result<Handle, Failure> {
        let mut slot = self.runtime.lock();
        if let Some(runtime) = &*slot {
            return Ok(runtime.handle().clone());
        }
        let built = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("leister-postgres")
            .enable_all()
            .build();
        let runtime = built.map_err(|error| Failure::new(ErrorKind::Unavailable, error))?;
        Ok(slot.insert(runtime).handle().clone())
    }

    fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T, Failure> {
        let deadline = Instant::now() + self.settings.timeout;
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut future = pin!(future);
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(output);
            }
            let left = deadline.checked_duration_since(Instant::now());
            thread::park_timeout(left.ok_or_else(|| Failure::timed_out(self.settings.timeout))?);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A plain drop waits for the thread, and panics inside another runtime.
        if let Some(runtime) = self.runtime.get_mut().take() {
            runtime.shutdown_background();
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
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

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
