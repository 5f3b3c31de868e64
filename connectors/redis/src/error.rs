//! Sorts the errors of the client and the server by what the engine should do about them.

use std::error::Error as _;
use std::sync::Arc;

use leister_core::tls;
use leister_core::{Error, ErrorKind};
use redis::{ErrorKind as Kind, RedisError};

pub(crate) fn classify(error: &RedisError) -> Error {
    let (kind, advice) = match (error.kind(), cause_code(error)) {
        _ if error.is_timeout() => {
            return Error::new(ErrorKind::Unavailable, "the server did not answer within the time-out");
        }
        _ if refused_by_tls(error) => {
            (ErrorKind::Config, "; check the host name, `ca_file` and the client certificate")
        }
        (_, Some("OOM")) => (ErrorKind::Unavailable, "; free some memory or raise `maxmemory`"),
        (
            _,
            Some(
                "LOADING" | "BUSY" | "READONLY" | "MASTERDOWN" | "MISCONF" | "NOREPLICAS" | "TRYAGAIN"
                | "UNBLOCKED",
            ),
        )
        | (Kind::Io, _) => (ErrorKind::Unavailable, ""),
        _ if error.to_string().contains("max number of clients") => (ErrorKind::Unavailable, ""),
        // The server was demoted just after a write.
        _ if error.to_string().contains("WAIT cannot be used") => (ErrorKind::Unavailable, ""),
        (_, Some("NOAUTH" | "WRONGPASS")) => return bad_login(),
        (_, Some("NOPERM")) => (ErrorKind::Config, "; allow it with ACL SETUSER"),
        (_, Some("MOVED" | "ASK" | "CROSSSLOT" | "CLUSTERDOWN")) => {
            (ErrorKind::Config, "; Redis Cluster is not supported, so use a single primary")
        }
        (_, Some("WRONGTYPE")) => {
            (ErrorKind::Mismatch, "; another program uses one of its keys, so choose another prefix")
        }
        (Kind::UnexpectedReturnType, _) => (ErrorKind::Corrupt, ""),
        // A reply that was cut short fails to parse.
        (Kind::Parse, _) => (ErrorKind::Unavailable, "; is this a Redis server?"),
        _ => (ErrorKind::Config, ""),
    };
    Error::new(kind, format_args!("{error}{advice}"))
}

/// A transaction that is refused at `EXEC` has the code of its cause in its message.
fn cause_code(error: &RedisError) -> Option<&str> {
    match (error.code(), error.detail().and_then(|detail| detail.split_once("because of: "))) {
        (Some("EXECABORT"), Some((_, cause))) => cause.split(' ').next(),
        (code, _) => code,
    }
}

/// The server's own words can quote the password.
pub(crate) fn bad_login() -> Error {
    Error::new(ErrorKind::Config, "authentication failed; check the user and password in the URL")
}

fn refused_by_tls(error: &RedisError) -> bool {
    let Some(source) = error.source() else { return false };
    let shared = source.downcast_ref::<Arc<dyn std::error::Error + Send + Sync>>();
    shared.map_or(source.downcast_ref(), |shared| shared.downcast_ref()).is_some_and(tls::is_refusal)
}
