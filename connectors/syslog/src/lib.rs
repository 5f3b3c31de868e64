//! Leister's spout for syslog and for lines, over TCP and UDP.
//!
//! The network cannot be read twice. So one thread takes messages off the sockets, a second syncs them to a spool on
//! disk, many at a time, and batches are cut from the spool.

mod decode;
mod monitor;
mod net;
mod options;
mod session;
mod spool;
mod spout;
mod syslog;

pub use decode::Received;
pub use monitor::SocketMonitor;
pub use spout::SocketSpout;
pub use syslog::{SyslogElement, SyslogMessage};
