//! Blocking statements on the driver. Every one of them may safely run twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};
use leister_core::bridge::Bridge;
use leister_core::remote::config_error;
use parking_lot::Mutex;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::DeserializeRow;
use scylla::response::query_result::QueryRowsResult;
use scylla::serialize::row::SerializeRow;
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, SerialConsistency};
use scylla::value::{CqlValue, Row};

use crate::error::{Cause, Failure, damaged};
use crate::settings::Settings;

static BRIDGE: Bridge = Bridge::new("cassandra");

/// How many statements one call keeps in flight.
const IN_FLIGHT: usize = 32;

/// One keyspace. It connects when it is first used.
pub(crate) struct Client {
    pub settings: Settings,
    pub location: String,
    connected: Mutex<Option<Arc<Connection>>>,
}

struct Connection {
    session: Session,
    prepared: Mutex<HashMap<String, PreparedStatement>>,
}

/// The result of a `SELECT`.
pub(crate) struct Found(QueryRowsResult);

impl Client {
    pub fn new(settings: Settings) -> Self {
        Self { location: settings.location(), settings, connected: Mutex::default() }
    }

    /// A table of the keyspace, for a statement. Neither name holds a quote.
    pub fn table(&self, name: &str) -> String {
        format!("\"{}\".\"{name}\"", self.settings.keyspace)
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let settings = &self.settings;
        let mut builder = SessionBuilder::new()
            .known_nodes(settings.nodes())
            .connection_timeout(settings.timeout * 2)
            .keyspaces_to_fetch([&settings.keyspace])
            .fetch_full_schema_metadata(false)
            .tls_context(settings.tls.then(|| crate::tls::config(settings)).transpose()?);
        if let Some((user, password)) = &settings.login {
            builder = builder.user(user, password);
        }
        let mut levels = (Consistency::Quorum, SerialConsistency::Serial);
        if let Some(name) = &settings.datacenter {
            builder = builder.prefer_datacenter(name.clone());
            levels = (Consistency::LocalQuorum, SerialConsistency::LocalSerial);
        }
        let profile = ExecutionProfile::builder().request_timeout(Some(settings.timeout));
        let profile = profile.consistency(levels.0).serial_consistency(Some(levels.1)).build();
        let builder = builder.default_execution_profile_handle(profile.into_handle());
        let session = BRIDGE.block_on_timeout(settings.timeout, builder.build())??;
        let cluster = session.get_cluster_state();
        let known = || cluster.get_nodes_info().iter().filter_map(|node| node.datacenter.as_deref());
        if let Some((name, other)) = settings.datacenter.as_ref().zip(known().next())
            && known().all(|known| known != name)
        {
            return Err(config_error(format_args!(
                "no node is in the data center {name:?}; one is in {other:?}"
            ))
            .into());
        }
        Ok(Connection { session, prepared: Mutex::default() })
    }

    fn connection(&self) -> Result<Arc<Connection>, Failure> {
        if let Some(connection) = &*self.connected.lock() {
            return Ok(connection.clone());
        }
        // Outside the lock, so that callers do not time out one after another.
        let connection = Arc::new(self.connect()?);
        Ok(self.connected.lock().get_or_insert(connection).clone())
    }

    /// Tries once more on a new connection, and while the server is busy, until the time-out.
    fn retrying<T>(&self, call: impl Fn(&Connection) -> Result<T, Failure>) -> Result<T, Failure> {
        let began = Instant::now();
        let mut has_reconnected = false;
        loop {
            let connection = self.connection()?;
            match call(&connection) {
                Err(failure) if failure.cause == Cause::Disconnected => {
                    // The driver would wait longer and longer before it connects again.
                    self.connected.lock().take_if(|current| Arc::ptr_eq(current, &connection));
                    if std::mem::replace(&mut has_reconnected, true) {
                        return Err(failure);
                    }
                }
                Err(failure) if failure.cause == Cause::Busy && began.elapsed() < self.settings.timeout => {
                    std::thread::sleep(began.elapsed().mul_f64(fastrand::f64() / 4.0));
                }
                outcome => return outcome,
            }
        }
    }

    fn prepare(&self, connection: &Connection, cql: &str) -> Result<PreparedStatement, Failure> {
        if let Some(statement) = connection.prepared.lock().get(cql) {
            return Ok(statement.clone());
        }
        let mut statement =
            BRIDGE.block_on_timeout(self.settings.timeout, connection.session.prepare(cql))??;
        statement.set_is_idempotent(true);
        connection.prepared.lock().insert(cql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// Changes the schema, and waits until the nodes agree on it.
    pub fn define(&self, cql: &str) -> Result<(), Failure> {
        self.retrying(|connection| {
            Ok(BRIDGE.block_on(connection.session.query_unpaged(cql, ()))?.map(drop)?)
        })
    }

    /// Runs a statement once for each row of values, several at a time. Gives what those found that have a result.
    pub fn run_each(&self, cql: &str, values: &[impl SerializeRow]) -> Result<Vec<Found>, Failure> {
        let results = self.retrying(|connection| {
            let statement = self.prepare(connection, cql)?;
            let calls =
                stream::iter(values).map(|values| connection.session.execute_unpaged(&statement, values));
            Ok(BRIDGE.block_on(calls.buffered(IN_FLIGHT).try_collect::<Vec<_>>())??)
        })?;
        let with_rows = results.into_iter().filter(|result| result.is_rows());
        with_rows.map(|result| result.into_rows_result().map(Found).map_err(damaged)).collect()
    }

    pub fn run(&self, cql: &str, values: impl SerializeRow) -> Result<(), Failure> {
        self.run_each(cql, &[values]).map(drop)
    }

    pub fn select(&self, cql: &str, values: impl SerializeRow) -> Result<Found, Failure> {
        self.run_each(cql, &[values])?.pop().ok_or_else(|| damaged("the reply has no rows"))
    }

    /// Runs a conditional statement. If it was not applied, an earlier try of it may have been.
    pub fn applies(&self, cql: &str, values: impl SerializeRow) -> Result<bool, Failure> {
        let found = self.select(cql, values)?;
        let rows = found.rows::<Row>()?;
        Ok(matches!(rows.first().and_then(|row| row.columns.first()), Some(Some(CqlValue::Boolean(true)))))
    }

    /// Runs a statement for every row of values, as one batch for each group. A group lies in one partition.
    pub fn run_batches<R: SerializeRow>(&self, cql: &str, groups: &[&[R]]) -> Result<(), Failure> {
        self.retrying(|connection| {
            let statement = &self.prepare(connection, cql)?;
            let calls = stream::iter(groups).map(|&group| async move {
                let statements = vec![statement.clone().into(); group.len()];
                let mut batch = Batch::new_with_statements(BatchType::Unlogged, statements);
                batch.set_is_idempotent(true);
                connection.session.batch(&batch, group).await.map(drop)
            });
            Ok(BRIDGE.block_on(calls.buffer_unordered(IN_FLIGHT).try_collect::<()>())??)
        })
    }
}

impl Found {
    pub fn rows<'a, R: DeserializeRow<'a, 'a>>(&'a self) -> Result<Vec<R>, Failure> {
        self.0.rows().map_err(damaged)?.collect::<Result<_, _>>().map_err(damaged)
    }

    pub fn bytes_per_row(&self) -> Option<usize> {
        self.0.rows_bytes_size().checked_div(self.0.rows_num())
    }
}
