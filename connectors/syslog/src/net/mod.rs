//! Takes messages off the sockets, and hands them to the spool.

mod framer;
mod intake;
mod listener;
mod tcp;
mod udp;

pub(crate) use listener::Listener;
