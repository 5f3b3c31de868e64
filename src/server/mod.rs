//! DRPC over HTTP and Storm's Thrift protocol, health checks, metrics and the dashboard.
//!
//! [`ServerConfig`] says where to listen, who may ask, and what the limits are. [`Routes`] serves the same from a
//! program's own server.

mod accept;
mod access;
mod config;
mod connection;
mod context;
mod dashboard;
mod entries;
mod events;
mod failure;
mod http;
mod listeners;
mod mount;
mod port;
#[cfg(test)]
mod tests;
mod thread;
mod thrift;
#[cfg(feature = "tls")]
mod tls;

#[cfg(feature = "cli")]
pub(crate) use access::load_token;
pub use config::ServerConfig;
#[cfg(feature = "cli")]
pub(crate) use config::TokenSource;
pub(crate) use listeners::Listeners;
#[cfg(feature = "cli")]
pub(crate) use listeners::is_loopback;
pub use mount::{Routes, RoutesBody};
#[doc(hidden)]
pub use port::Port;
pub(crate) use thread::Server;
