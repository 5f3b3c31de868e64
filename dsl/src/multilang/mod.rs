//! Storm's multi-language protocol, as a bolt speaks it.

mod bolt;
mod flight;
mod process;
mod protocol;
mod session;
mod watchdog;

pub use bolt::ShellBolt;
pub(crate) use flight::Outcome;
pub(crate) use protocol::{Task, excerpt, to_row};
pub(crate) use session::Session;
