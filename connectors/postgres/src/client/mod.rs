//! Connections to the server, for the store, the sink and the spouts.

mod certificate;
mod connect;
mod error;
mod lock;
mod login;
mod pool;
mod settings;
mod tls;
mod wire;

pub(crate) use error::Failure;
pub(crate) use lock::Lock;
pub(crate) use pool::{Pool, Session, Statement};
pub(crate) use settings::Settings;
pub(crate) use wire::{Message, ONLY_READS, TEXT_SETTINGS, Wire};
