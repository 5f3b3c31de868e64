//! A connection, and what the engine should do about its errors.

use std::error::Error as _;
use std::io;

use leister_core::{Error, ErrorKind, tls};
use leister_database::cells;
use mysql::consts::ColumnType;
use mysql::prelude::Queryable;
use mysql::{Column, Conn, DriverError, Value};

use crate::settings::{Settings, SslMode};

/// Each query sees what has committed before it, and writes times in UTC. The server waits for a job that is slow.
const SESSION: [&str; 3] = [
    "SET NAMES utf8mb4",
    "SET autocommit = 1, time_zone = '+00:00', net_write_timeout = 86400, wait_timeout = 172800, \
     sql_select_limit = 18446744073709551615",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
];

const BINARY_CHARSET: u16 = 63;

pub(crate) struct Client {
    connection: Conn,
    address: String,
}

impl Client {
    pub fn connect(settings: &Settings) -> Result<Self, Error> {
        let address = settings.address();
        if let Some(path) = &settings.ca_file {
            tls::read_roots(path)?;
        }
        let encrypts = settings.ssl_mode != SslMode::Disabled;
        if encrypts {
            // The client asks rustls for its default, which panics if two providers are linked and none is chosen.
            let _ = (*tls::provider()).clone().install_default();
        }
        let connection = match Conn::new(settings.options(encrypts).init(SESSION.to_vec())) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
                if settings.ssl_mode == SslMode::Preferred =>
            {
                Conn::new(settings.options(false).init(SESSION.to_vec()))
            }
            outcome => outcome,
        };
        Ok(Self { connection: connection.map_err(|error| sort(&error).at(&address))?, address })
    }

    /// Gives `row` the cells of each row as it arrives.
    pub fn select(
        &mut self,
        sql: &str,
        row: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let failed = |error| sort(&error).at(&self.address);
        let result = self.connection.query_iter(sql).map_err(failed)?;
        let is_binary: Vec<bool> = result.columns().as_ref().iter().map(is_binary).collect();
        let mut bytes = Vec::new();
        for values in result {
            let values = values.map_err(failed)?;
            bytes.clear();
            for (index, &is_binary) in is_binary.iter().enumerate() {
                match values.as_ref(index) {
                    Some(Value::Bytes(raw)) if is_binary => {
                        cells::push(&mut bytes, Some(format!("\\x{}", hex::encode(raw)).as_bytes()));
                    }
                    Some(Value::Bytes(text)) => cells::push(&mut bytes, Some(text)),
                    _ => cells::push(&mut bytes, None),
                }
            }
            row(&bytes)?;
        }
        Ok(())
    }

    /// All rows, in which NULL is empty.
    pub fn rows<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>, Error> {
        let rows: Vec<mysql::Row> =
            self.connection.query(sql).map_err(|error| sort(&error).at(&self.address))?;
        let text = |row: &mysql::Row, index| match row.as_ref(index) {
            Some(Value::Bytes(text)) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        };
        Ok(rows.iter().map(|row| std::array::from_fn(|index| text(row, index))).collect())
    }

    pub fn run(&mut self, sql: &str) -> Result<(), Error> {
        self.rows::<0>(sql).map(drop)
    }

    pub fn refusal(&self, message: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Config, message).at(&self.address)
    }
}

/// A string literal, whatever the `sql_mode`. It takes the collation of the column that it is compared with.
pub(crate) fn literal(text: &str) -> String {
    format!("_utf8mb4 X'{}'", hex::encode(text))
}

/// Numbers and times have the binary character set too.
fn is_binary(column: &Column) -> bool {
    use ColumnType::*;
    let holds_bytes = matches!(
        column.column_type(),
        MYSQL_TYPE_STRING
            | MYSQL_TYPE_VAR_STRING
            | MYSQL_TYPE_VARCHAR
            | MYSQL_TYPE_TINY_BLOB
            | MYSQL_TYPE_BLOB
            | MYSQL_TYPE_MEDIUM_BLOB
            | MYSQL_TYPE_LONG_BLOB
            | MYSQL_TYPE_GEOMETRY
    );
    holds_bytes && column.character_set() == BINARY_CHARSET
}

fn sort(error: &mysql::Error) -> Error {
    use mysql::Error::{CodecError, DriverError as Driver, IoError, MySqlError};
    let of_io = |error: &io::Error| match error.kind() {
        _ if tls::is_refusal(error) => {
            (ErrorKind::Config, format!("{error}; check the host name and the CA file"))
        }
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            (ErrorKind::Unavailable, "the server did not answer within the `timeout`".to_owned())
        }
        _ => (ErrorKind::Unavailable, error.to_string()),
    };
    let (kind, message) = match error {
        MySqlError(reply) => {
            // Connections, deadlocks and interruptions; too many connections, shutdown, locks, and a killed session.
            let is_outage = ["08", "40", "70"].iter().any(|class| reply.state.starts_with(class))
                || [1040, 1053, 1203, 1205, 1226, 1927].contains(&reply.code);
            (
                if is_outage { ErrorKind::Unavailable } else { ErrorKind::Config },
                format!("{:.500}", reply.message),
            )
        }
        IoError(error) => of_io(error),
        CodecError(error) => match error.source().and_then(|source| source.downcast_ref()) {
            Some(error) => of_io(error),
            None => (ErrorKind::Unavailable, error.to_string()),
        },
        Driver(
            error @ (DriverError::ConnectTimeout | DriverError::CouldNotConnect(_) | DriverError::Timeout),
        ) => (ErrorKind::Unavailable, error.to_string()),
        Driver(error) => (ErrorKind::Config, error.to_string()),
        other => (ErrorKind::Config, other.to_string()),
    };
    Error::new(kind, message)
}
