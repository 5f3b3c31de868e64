//! Errors as Storm's clients know them.

use std::fmt::Display;

use hyper::StatusCode;

use crate::{Error, ErrorKind};

/// Storm's `DRPCExceptionType`, with its Thrift values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StormType {
    InternalError = 0,
    ServerShutdown = 1,
    ServerTimeout = 2,
    FailedRequest = 3,
}

impl StormType {
    pub fn name(self) -> &'static str {
        match self {
            Self::InternalError => "INTERNAL_ERROR",
            Self::ServerShutdown => "SERVER_SHUTDOWN",
            Self::ServerTimeout => "SERVER_TIMEOUT",
            Self::FailedRequest => "FAILED_REQUEST",
        }
    }
}

/// Why a request got no answer.
#[derive(Debug)]
pub(super) struct Failure {
    pub status: StatusCode,
    /// None if the request was no query, or never came as far as being one.
    pub storm_type: Option<StormType>,
    pub message: String,
}

impl Failure {
    pub fn refused(status: StatusCode, why: impl Display) -> Self {
        Self { status, storm_type: None, message: why.to_string() }
    }

    pub fn bad_query(status: StatusCode, why: impl Display) -> Self {
        Self::storm(status, StormType::FailedRequest, "Request failed", why)
    }

    pub fn too_large(what: &str, limit: usize) -> Self {
        let why =
            format_args!("the {what} is over the limit of {limit} bytes; send less, or raise the limit");
        Self::bad_query(StatusCode::PAYLOAD_TOO_LARGE, why)
    }

    /// Storm has no type for overload. This is the one that goes with 503, and that clients retry.
    pub fn overloaded(why: impl Display) -> Self {
        Self::storm(StatusCode::SERVICE_UNAVAILABLE, StormType::ServerShutdown, "Server Overloaded", why)
    }

    fn storm(status: StatusCode, storm_type: StormType, summary: &str, why: impl Display) -> Self {
        Self { status, storm_type: Some(storm_type), message: format!("{summary}: {why}") }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, storm_type, summary) = match error.kind() {
            ErrorKind::NotFound => return Self::bad_query(StatusCode::NOT_FOUND, error),
            ErrorKind::Failed | ErrorKind::Input => return Self::bad_query(StatusCode::BAD_REQUEST, error),
            ErrorKind::Overloaded => return Self::overloaded(error),
            ErrorKind::Timeout => (StatusCode::GATEWAY_TIMEOUT, StormType::ServerTimeout, "Timed Out"),
            ErrorKind::Stopped => {
                (StatusCode::SERVICE_UNAVAILABLE, StormType::ServerShutdown, "Server Shutting Down")
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, StormType::InternalError, "Internal Error"),
        };
        Self::storm(status, storm_type, summary, error)
    }
}
