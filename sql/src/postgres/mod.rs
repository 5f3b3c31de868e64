//! Serves a job's views by PostgreSQL's protocol. `pgwire` has its messages and the start of TLS.

mod decode;
mod encode;
mod error;
mod server;
mod session;
mod settings;
mod statement;
mod wire;

pub(crate) use server::serve;
