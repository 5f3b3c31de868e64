//! The spool: numbered messages in a folder of segment files, which are only appended to.

mod folder;
mod frame;
mod message;
mod queue;
mod reader;
mod writer;

pub(crate) use message::{Message, Messages, Origin, Shape};
pub(crate) use queue::Queue;
pub(crate) use reader::Reader;
pub(crate) use writer::{Writer, Writing};
