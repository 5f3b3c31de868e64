//! Why a part of an object cannot be read on.

use leister_core::Error;

use crate::storage::Object;

#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// The fault is not the object's, so nothing of it is rejected.
    Service(Error),
    /// Its key now holds another version, or nothing.
    Changed(Option<Object>),
    /// Its content is at fault, for this cause.
    Damaged(String),
    /// It is in this format, which is not the spout's.
    Foreign(&'static str),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Service(error)
    }
}
