use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What went wrong, for callers to match on and for the engine to decide whether to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The topology is put together wrongly, or cannot keep its guarantee. Never retried.
    Topology,
    /// A setting is wrong: a missing path, a locked folder, a port in use. Never retried.
    Config,
    /// The stored data does not belong to this topology, or to this log. Never retried.
    Mismatch,
    /// Stored data is damaged, or cannot be read as its type. Never retried.
    Corrupt,
    /// A record, key or value can never be accepted, or input is gone. Never retried.
    Input,
    /// A newer run has taken over. Never retried.
    Fenced,
    /// A store, spout or sink cannot be reached. Once the topology has started, retried without limit.
    Unavailable,
    /// A function returned an error or panicked. A batch is retried a bounded number of times.
    Failed,
    /// A batch or a query ran past its deadline.
    Timeout,
    /// No DRPC function or state has this name.
    NotFound,
    /// A queue is full. Try again later. A batch that is too large is tried again at once, from one record.
    Overloaded,
    /// The topology has stopped, or is stopping.
    Stopped,
}

/// An error of Leister's. Its message says what failed, where, and what to do.
///
/// Connectors and user code return [`anyhow::Error`]. To choose how the engine reacts, put one of these
/// inside it; any other error counts as [`ErrorKind::Failed`].
///
/// Such an error is kept as the [`source`](std::error::Error::source), for callers to downcast. The message
/// already holds its text, so print the message alone. The source does not travel between processes.
///
/// ```
/// use std::error::Error as _;
///
/// let error = leister::Error::from(anyhow::Error::new(std::fmt::Error)).at("state `counts`");
/// assert!(error.source().is_some_and(|source| source.is::<std::fmt::Error>()));
/// ```
#[derive(Clone, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    #[serde(skip)]
    source: Option<Arc<anyhow::Error>>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into(), source: None }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same error, with the place where it happened in front of its message.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {self}").into(), ..self }
    }
}

impl From<anyhow::Error> for Error {
    /// Joins the chain of causes into one message, and keeps the kind of an [`Error`] among them.
    fn from(error: anyhow::Error) -> Self {
        let under_context = error.downcast_ref::<Self>();
        let in_chain = error.chain().find_map(|cause| cause.downcast_ref::<Self>());
        let kind = under_context.or(in_chain).map_or(ErrorKind::Failed, Self::kind);
        let message = join_causes(&error).into();
        let source = match (under_context, in_chain) {
            // Context around one of these is only text, and adds nothing to downcast to.
            (Some(_), Some(own)) => own.source.clone(),
            _ => Some(Arc::new(error)),
        };
        Self { kind, message, source }
    }
}

/// Like `{:#}`, but does not repeat causes that an error's text ends with, as an [`Error`]'s does.
fn join_causes(error: &anyhow::Error) -> String {
    let join = |causes: String, text: String| {
        let before = text.strip_suffix(&causes);
        if before.is_some_and(|before| before.is_empty() || before.ends_with(": ")) {
            return text;
        }
        format!("{text}: {causes}")
    };
    error.chain().rev().map(ToString::to_string).reduce(join).unwrap_or_default()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| &**source as _)
    }
}

// The source is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    fn from_a_connector() -> Error {
        Error::from(anyhow::Error::new(io::Error::other("disk full")).context("writing")).at("sink")
    }

    #[test]
    fn the_cause_is_found_through_any_number_of_conversions() {
        let error = Error::from(anyhow::Error::new(from_a_connector()).context("batch 7"));
        assert_eq!(error.to_string(), "batch 7: sink: writing: disk full");
        assert!(anyhow::Error::new(error).root_cause().is::<io::Error>());
    }

    #[test]
    fn a_wrapper_that_passes_the_source_on_repeats_nothing() {
        let error = Error::from(anyhow::Error::new(io::Error::other(from_a_connector())));
        assert_eq!(error.to_string(), "sink: writing: disk full");
    }

    #[test]
    fn an_error_of_our_own_has_no_source() {
        let error = Error::from(anyhow::Error::new(Error::new(ErrorKind::Input, "too long")).context("key"));
        assert_eq!(format!("{error:?}"), "Input: key: too long");
        assert!(error.source().is_none());
    }

    #[test]
    fn the_source_is_not_serialized() {
        let json = serde_json::to_string(&from_a_connector()).unwrap();
        assert_eq!(json, r#"{"kind":"Failed","message":"sink: writing: disk full"}"#);
    }
}
