//! Why a query got no answer.

use datafusion::error::DataFusionError;
use leister::{Error, ErrorKind};

use crate::mistake::Mistake;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Mistake,
    /// It is no `SELECT`.
    Writes,
    /// A value overflows, divides by zero, or cannot be cast.
    Value,
    Limit,
    Timeout,
    Cancelled,
    /// The job has not answered.
    Job(ErrorKind),
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub cause: Cause,
    pub mistake: Box<Mistake>,
}

impl Cause {
    pub(crate) fn with(self, mistake: Mistake) -> Failure {
        Failure { cause: self, mistake: Box::new(mistake) }
    }
}

impl Failure {
    /// A mistake is shown in its text, with a caret.
    pub(crate) fn show(&self, name: &str, text: &str) -> Error {
        let kind = match self.cause {
            Cause::Timeout => ErrorKind::Timeout,
            Cause::Job(kind) => kind,
            _ => ErrorKind::Input,
        };
        Error::new(kind, self.mistake.show(name, text))
    }
}

impl From<Mistake> for Failure {
    fn from(mistake: Mistake) -> Self {
        Cause::Mistake.with(mistake)
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::ArrowError(..) | DataFusionError::Execution(_) => Cause::Value,
            DataFusionError::ResourcesExhausted(_) => Cause::Limit,
            _ => Cause::Mistake,
        }
        .with(error.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Cause::Job(error.kind()).with(Mistake::new(error))
    }
}
