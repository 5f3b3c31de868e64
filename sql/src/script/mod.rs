//! A job's statements, each checked and planned in turn.

mod insert;
#[allow(clippy::module_inception)]
mod script;
mod select;
mod statements;
mod tables;

pub(crate) use script::{Output, Script, Target};
pub(crate) use select::{is_sorted, reads_only_views};
