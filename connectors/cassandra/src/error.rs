//! Sorts the errors of the driver and the server by what the engine should do about them.

use std::fmt;

use leister_core::remote::timed_out;
use leister_core::{Error, ErrorKind, tls};
use scylla::errors::{
    ConnectionError, ConnectionPoolError, ConnectionSetupRequestErrorKind as Setup, DbError, ExecutionError,
    MetadataError, NewSessionError, PrepareError, RequestAttemptError,
};

pub(crate) struct Failure {
    pub error: Error,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A new connection may work.
    Disconnected,
    /// The server gave up on a statement that it may take the next time.
    Busy,
    MissingTable,
    Other,
}

impl Failure {
    fn new(kind: ErrorKind, cause: Cause, message: impl fmt::Display) -> Self {
        Self { error: Error::new(kind, format_args!("{:.1000}", message.to_string())), cause }
    }
}

pub(crate) fn damaged(cause: impl fmt::Display) -> Failure {
    Failure::new(ErrorKind::Corrupt, Cause::Other, format_args!("a row is not as Leister wrote it: {cause}"))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, cause: Cause::Other }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<RequestAttemptError> for Failure {
    fn from(error: RequestAttemptError) -> Self {
        let RequestAttemptError::DbError(code, message) = &error else {
            return match error {
                RequestAttemptError::SerializationError(_) => {
                    Self::new(ErrorKind::Config, Cause::Other, error)
                }
                _ => Self::new(ErrorKind::Unavailable, Cause::Disconnected, error),
            };
        };
        let says = |words| message.contains(words);
        let (kind, cause) = match code {
            DbError::Invalid if says("does not exist") || says("unconfigured table") => {
                (ErrorKind::Mismatch, Cause::MissingTable)
            }
            DbError::Invalid | DbError::SyntaxError | DbError::ConfigError => {
                (ErrorKind::Config, Cause::Other)
            }
            DbError::Unauthorized | DbError::AuthenticationError => (ErrorKind::Config, Cause::Other),
            DbError::ReadTimeout { .. } | DbError::WriteTimeout { .. } | DbError::Overloaded => {
                (ErrorKind::Unavailable, Cause::Busy)
            }
            // A table that is being created.
            DbError::ServerError if says("Unknown CF") => (ErrorKind::Unavailable, Cause::Busy),
            _ => (ErrorKind::Unavailable, Cause::Other),
        };
        Self::new(kind, cause, message)
    }
}

impl From<ConnectionPoolError> for Failure {
    fn from(error: ConnectionPoolError) -> Self {
        let refused = |message: fmt::Arguments<'_>| Self::new(ErrorKind::Config, Cause::Other, message);
        let ConnectionPoolError::Broken { last_connection_error: error } = error else {
            return Self::new(ErrorKind::Unavailable, Cause::Disconnected, error);
        };
        match &error {
            ConnectionError::IoError(io) if tls::is_refusal(io) => {
                return refused(format_args!("{io}; check the host name and ca_file"));
            }
            ConnectionError::ConnectionSetupRequestError(setup) => match &setup.error {
                Setup::MissingAuthentication => {
                    return refused(format_args!(
                        "the server wants a user and a password; put them in the URL"
                    ));
                }
                // The server says so too when it cannot reach the nodes that hold the passwords.
                Setup::DbError(DbError::AuthenticationError, message)
                    if !message.contains("Unable to perform") =>
                {
                    return refused(format_args!("{message}"));
                }
                _ => {}
            },
            _ => {}
        }
        Self::new(ErrorKind::Unavailable, Cause::Disconnected, error)
    }
}

impl From<PrepareError> for Failure {
    fn from(error: PrepareError) -> Self {
        match error {
            PrepareError::ConnectionPoolError(error) => error.into(),
            PrepareError::AllAttemptsFailed { first_attempt } => first_attempt.into(),
            _ => Self::new(ErrorKind::Unavailable, Cause::Other, error),
        }
    }
}

impl From<ExecutionError> for Failure {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::PrepareError(error) => error.into(),
            ExecutionError::ConnectionPoolError(error) => error.into(),
            ExecutionError::LastAttemptError(error) => error.into(),
            ExecutionError::RequestTimeout(limit) => timed_out(limit).into(),
            _ => Self::new(ErrorKind::Unavailable, Cause::Disconnected, error),
        }
    }
}

impl From<NewSessionError> for Failure {
    fn from(error: NewSessionError) -> Self {
        match error {
            NewSessionError::MetadataError(MetadataError::ConnectionPoolError(error)) => error.into(),
            _ => Self::new(ErrorKind::Unavailable, Cause::Other, error),
        }
    }
}
