//! Rows, as they flow and as they are stored.

pub(crate) mod arrays;
mod cell;
mod key;
mod order;
#[allow(clippy::module_inception)]
mod row;

pub(crate) use cell::{Cell, Cells, Raw};
pub(crate) use key::Key;
pub(crate) use order::{Direction, Sorted};
pub(crate) use row::{Delta, Origin, Row};
