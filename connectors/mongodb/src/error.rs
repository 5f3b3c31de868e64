//! Sorts the errors of the driver and the server by what the engine should do about them.

use leister_core::{Error, ErrorKind};
use mongodb::bson::RawDocument;
use mongodb::error::{ErrorKind as Driver, TRANSIENT_TRANSACTION_ERROR};

pub(crate) const LOCK_TIMEOUT: i32 = 24;
pub(crate) const NAMESPACE_NOT_FOUND: i32 = 26;
pub(crate) const NAMESPACE_EXISTS: i32 = 48;
pub(crate) const WRITE_CONFLICT: i32 = 112;
pub(crate) const DUPLICATE_KEY: i32 = 11000;

/// An error, with what the server said about it.
pub(crate) struct Failure {
    pub error: Error,
    pub code: Option<i32>,
    /// Whether another try may work at once.
    pub is_transient: bool,
}

impl Failure {
    fn from_server(code: i32, message: &str) -> Self {
        let kind = match code {
            // Permissions, logins, a server without transactions, and a command that it does not know.
            13 | 18 | 20 | 59 | 73 | 166 | 263 | 8000 | 13297 => ErrorKind::Config,
            // What an index or a validator refuses.
            2 | 15 | 121 | 171 | 10334 | 16755 | 17280 | DUPLICATE_KEY => ErrorKind::Input,
            _ => ErrorKind::Unavailable,
        };
        let advice = if kind == ErrorKind::Input {
            "; if an index or validator on the state's collection refuses this, drop it"
        } else {
            ""
        };
        let error = Error::new(kind, format_args!("{message:.500} (code {code}){advice}"));
        // An interruption, such as that of a session which a new run has ended.
        Self { error, code: Some(code), is_transient: matches!(code, 237 | 11601 | 11602) }
    }

    /// A write that fails still gets a reply that says "ok".
    pub fn check_reply(reply: &RawDocument) -> Result<(), Self> {
        let first = reply.get_array("writeErrors").and_then(|errors| errors.get_document(0));
        let Ok(error) = first.or_else(|_| reply.get_document("writeConcernError")) else { return Ok(()) };
        Err(Self::from_server(error.get_i32("code")?, error.get_str("errmsg")?))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, code: None, is_transient: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub(crate) fn damaged(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Corrupt, format_args!("a document is not as Leister wrote it: {error}"))
}

impl From<mongodb::bson::error::Error> for Failure {
    fn from(error: mongodb::bson::error::Error) -> Self {
        damaged(error).into()
    }
}

impl From<mongodb::error::Error> for Failure {
    fn from(error: mongodb::error::Error) -> Self {
        let text = error.kind.to_string();
        let of_kind = |kind, advice: &str| Self::from(Error::new(kind, format_args!("{text:.1000}{advice}")));
        let labelled = error.contains_label(TRANSIENT_TRANSACTION_ERROR);
        match &*error.kind {
            Driver::Command(reply) => {
                let failure = Self::from_server(reply.code, &reply.message);
                Self { is_transient: labelled || failure.is_transient, ..failure }
            }
            // The driver keeps only the text of what its monitors met.
            _ if text.contains("certificate verify failed") => {
                of_kind(ErrorKind::Config, "; check the host name and tlsCAFile")
            }
            Driver::Io(_) | Driver::ConnectionPoolCleared { .. } => {
                Self { is_transient: true, ..of_kind(ErrorKind::Unavailable, "") }
            }
            Driver::Authentication { .. } => {
                of_kind(ErrorKind::Config, "; check the user, the password and authSource")
            }
            Driver::InvalidTlsConfig { .. } => {
                of_kind(ErrorKind::Config, "; check tlsCAFile and tlsCertificateKeyFile")
            }
            Driver::InvalidArgument { .. } | Driver::IncompatibleServer { .. } => {
                of_kind(ErrorKind::Config, "")
            }
            _ => of_kind(ErrorKind::Unavailable, ""),
        }
    }
}
