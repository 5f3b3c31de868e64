//! Finding keys in memory.

mod index;
pub(crate) mod table;

pub(crate) use index::{Groups, KeyIndex, fetch};
