//! Sorts the errors of the client and the server by what the engine should do about them.

use std::error::Error as _;
use std::time::Duration;
use std::{fmt, io};

use leister_core::{Error, ErrorKind, remote, tls};
use tokio_postgres::error::{DbError, Severity, SqlState};

/// An error, with what the server said about it.
pub(crate) struct Failure {
    error: Error,
    code: Option<SqlState>,
    /// The connection is gone, and another may work.
    pub(super) disconnected: bool,
}

impl Failure {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Error::new(kind, message).into()
    }

    pub(super) fn timed_out(timeout: Duration) -> Self {
        remote::timed_out(timeout).into()
    }

    pub(super) fn from_reply(code: SqlState, message: &str, detail: Option<&str>) -> Self {
        let detail = detail.map(|detail| format!(" ({detail:.500})")).unwrap_or_default();
        let error = Error::new(kind_of(code.code(), message), format_args!("{message:.500}{detail}"));
        Self { error, code: Some(code), disconnected: false }
    }

    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    pub fn is(&self, code: &SqlState) -> bool {
        self.code.as_ref() == Some(code)
    }

    pub fn is_missing_table(&self) -> bool {
        self.is(&SqlState::UNDEFINED_TABLE) || self.is(&SqlState::INVALID_SCHEMA_NAME)
    }

    /// Whether the server answered, and goes on listening.
    pub fn is_reply(&self) -> bool {
        self.code.is_some() && !self.disconnected && self.kind() != ErrorKind::Unavailable
    }

    pub fn advise(self, advice: &str) -> Self {
        Self { error: Error::new(self.kind(), format_args!("{}; {advice}", self.error)), ..self }
    }

    pub fn at(self, place: impl fmt::Display) -> Error {
        self.error.at(place)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl From<Failure> for anyhow::Error {
    fn from(failure: Failure) -> Self {
        failure.error.into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, code: None, disconnected: false }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(if tls::is_refusal(&error) { ErrorKind::Config } else { ErrorKind::Unavailable }, error)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(reply) = error.as_db_error() {
            let failure = Self::from_reply(reply.code().clone(), reply.message(), reply.detail());
            return Self { disconnected: is_fatal(reply), ..failure };
        }
        let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        let outage = io.is_some_and(|io| io.kind() != io::ErrorKind::InvalidInput && !tls::is_refusal(io));
        let disconnected = outage || error.is_closed();
        let kind = if disconnected { ErrorKind::Unavailable } else { ErrorKind::Config };
        let advice =
            if io.is_some_and(tls::is_refusal) { "; check the host name and the CA file" } else { "" };
        let error = Error::new(kind, format_args!("{:#}{advice}", anyhow::Error::new(error)));
        Self { error, code: None, disconnected }
    }
}

/// A server translates the severity, and adds an untranslated one. PgBouncer does neither.
fn is_fatal(reply: &DbError) -> bool {
    match reply.parsed_severity() {
        Some(severity) => matches!(severity, Severity::Fatal | Severity::Panic),
        None => reply.severity() == "FATAL",
    }
}

fn kind_of(code: &str, message: &str) -> ErrorKind {
    // PgBouncer has one code for all of its errors.
    let bad_login = ["authentication failed", "no such database", "no such user", "unsupported startup"];
    match code.get(..2).unwrap_or_default() {
        "08" if bad_login.iter().any(|words| message.contains(words)) => ErrorKind::Config,
        // Connections, transaction state (a demoted primary), deadlocks, resources, locks, shutdown, I/O.
        "08" | "25" | "40" | "53" | "57" | "58" => ErrorKind::Unavailable,
        "55" if code == "55P03" => ErrorKind::Unavailable,
        // Bad data, constraints, limits, and exceptions from triggers.
        "21" | "22" | "23" | "54" | "P0" => ErrorKind::Input,
        "XX" if code != "XX000" => ErrorKind::Corrupt,
        "XX" => ErrorKind::Failed,
        _ => ErrorKind::Config,
    }
}
