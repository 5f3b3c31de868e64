//! Views that are kept in the store.
//!
//! Between verbs, one is a stream of rows that come and go. A verb that must remember rows packs them into bytes, and
//! keeps each with its weight in a state with rows.

mod aggregate;
mod changes;
mod join;
mod maintain;
mod materialize;
mod source;
mod sum;
mod view;

pub use sum::ExactSum;
pub use view::DurableView;
