//! Queries: their queue, their stamps and their answers.

mod service;

pub use service::Answer;
pub(crate) use service::Service;
