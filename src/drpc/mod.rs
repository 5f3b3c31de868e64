//! Queries: their queue, their stamps and their deadlines.

mod queue;
#[cfg(feature = "server")]
mod service;

pub(crate) use queue::{Dispatch, Dispatcher, MakeArgs, QueryQueue, Reply, Request};
#[cfg(feature = "server")]
pub(crate) use service::Service;

use crate::Txid;

/// The result of a query, and the batch that it was read at.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer<T> {
    /// The result.
    pub value: T,
    /// Every state was read as this committed batch left it.
    pub txid: Txid,
}

impl<T> Answer<T> {
    /// An answer that the program has made from what it read at this batch.
    pub fn new(value: T, txid: Txid) -> Self {
        Self { value, txid }
    }
}
