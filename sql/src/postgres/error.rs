//! Errors, with the codes that PostgreSQL's clients go by.

use std::fmt::Display;

use leister::ErrorKind;
use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::response::ErrorResponse;

use crate::read::{Cause, Failure};

pub(super) const CANCELLED: &str = "57014";
pub(super) const FAILED_TRANSACTION: &str = "25P02";
pub(super) const INVALID_VALUE: &str = "22000";
pub(super) const LIMIT: &str = "54000";
pub(super) const NO_SUCH_PORTAL: &str = "34000";
pub(super) const NO_SUCH_SETTING: &str = "42704";
pub(super) const NO_SUCH_STATEMENT: &str = "26000";
pub(super) const NOT_ADMITTED: &str = "28000";
pub(super) const PROTOCOL: &str = "08P01";
pub(super) const TOO_MANY_CONNECTIONS: &str = "53300";
pub(super) const UNSUPPORTED: &str = "0A000";
pub(super) const WRONG_PASSWORD: &str = "28P01";

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

pub(super) struct Error {
    fields: Vec<(u8, String)>,
    /// The connection ends with it.
    pub is_fatal: bool,
}

impl Error {
    pub(super) fn new(code: &str, message: impl Display) -> Self {
        Self { fields: vec![(b'C', code.to_owned()), (b'M', message.to_string())], is_fatal: false }
    }

    pub(super) fn fatal(code: &str, message: impl Display) -> Self {
        Self { is_fatal: true, ..Self::new(code, message) }
    }

    /// The client draws the caret in `text`.
    pub(super) fn of(Failure { cause, mistake }: Failure, text: &str) -> Self {
        let code = match cause {
            Cause::Mistake => "42000",
            Cause::Writes => "25006",
            Cause::Value => INVALID_VALUE,
            Cause::Limit => LIMIT,
            Cause::Timeout | Cause::Cancelled | Cause::Job(ErrorKind::Timeout) => CANCELLED,
            Cause::Job(ErrorKind::Overloaded) => "53000",
            Cause::Job(ErrorKind::Stopped) => "57P01",
            Cause::Job(_) => "XX000",
        };
        let position = mistake.span.map(|span| {
            let before = text.split_inclusive('\n').take((span.start.line as usize).saturating_sub(1));
            before.map(|line| line.chars().count()).sum::<usize>() + span.start.column as usize
        });
        let mut error = Self::new(code, &mistake.message);
        error.fields.extend(mistake.help.map(|help| (b'H', help)));
        error.fields.extend(position.map(|position| (b'P', position.to_string())));
        error
    }

    pub(super) fn message(self) -> PgWireBackendMessage {
        let severity =
            [b'S', b'V'].map(|field| (field, if self.is_fatal { "FATAL" } else { "ERROR" }.to_owned()));
        // A NUL would end the field.
        let fields = self.fields.into_iter().map(|(field, text)| (field, text.replace('\0', " ")));
        PgWireBackendMessage::ErrorResponse(ErrorResponse::new(severity.into_iter().chain(fields).collect()))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::fatal("08006", error)
    }
}

impl From<pgwire::error::PgWireError> for Error {
    fn from(error: pgwire::error::PgWireError) -> Self {
        Self::fatal(PROTOCOL, error)
    }
}
