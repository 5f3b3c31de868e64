//! A map on a database that cannot take every write in one atomic step.
//!
//! Such a write is first saved as a *journal*. A conditional change of its lane commits it, and then it is applied, by
//! its writer or else by whoever raises the fence next. Until then, readers lay the journal over the rows.

mod map;
mod rows;
mod table;

pub use map::Journaled;
pub use rows::row_key;
pub use table::{INLINE_NOTE, LaneParts, PART, Page, Table};
