//! Connections to the server, for the store and the sink alike.

mod certificate;
mod connect;
mod error;
mod lock;
mod pool;
mod settings;
mod tls;

pub(crate) use error::Failure;
pub(crate) use lock::Lock;
pub(crate) use pool::{Pool, Session, Statement};
pub(crate) use settings::Settings;
