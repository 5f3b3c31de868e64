use std::fmt;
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
    /// A queue is full. Try again later.
    Overloaded,
    /// The topology has stopped, or is stopping.
    Stopped,
}

/// An error of Leister's. Its message says what failed, where, and what to do.
///
/// Connectors and user code return [`anyhow::Error`]. To choose how the engine reacts, put one of these
/// inside it; any other error counts as [`ErrorKind::Failed`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same error, with the place where it happened in front of its message.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{place}: {self}"))
    }
}

impl From<anyhow::Error> for Error {
    /// Joins the chain of causes into one message, and keeps the kind of an [`Error`] among them.
    fn from(error: anyhow::Error) -> Self {
        let own =
            error.downcast_ref::<Self>().or_else(|| error.chain().find_map(|cause| cause.downcast_ref()));
        Self::new(own.map_or(ErrorKind::Failed, Self::kind), format_args!("{error:#}"))
    }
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

impl std::error::Error for Error {}
