//! Live views: tables that are worked out from states, and kept current as those change.
//!
//! [`state.view()`](ToView::view) gives a [`View`], which has one value for each key. Regrouping gives a
//! [`GroupedView`], which has any number, until an aggregate makes it a `View` again. [`View::materialize`] ends
//! the chain in a [`MapState`](crate::state::MapState), which is queried like any other and at the same txid.
//!
//! Those are kept in memory, and rebuilt at every start. A [`DurableView`] is kept in the store instead.
//!
//! When a key changes, its old row is taken back by running the same functions on it again. So every function
//! must depend on its arguments alone.
//!
//! ```
//! use leister::{prelude::*, testing::collect};
//!
//! // How many words have been seen once, how many twice, and so on.
//! let changes = collect([vec!['a', 'b'], vec!['a', 'b']], |words| {
//!     let counts = words.group_by(|word| *word).persistent_aggregate("counts", Opaque::memory(), Count);
//!     let histogram = counts.view().regroup(|_, count| (count, ())).count().materialize("histogram");
//!     histogram.changes_stream().sorted_by(Ord::cmp)
//! })?;
//! assert_eq!(changes, [(1, Some(2)), (1, None), (2, Some(2))]);
//! # anyhow::Ok(())
//! ```

// Between verbs, a view is an ordinary stream of rows that come and go. A verb that must remember rows has them
// sent by key to a private differential dataflow on each worker, or for a ranking to a sorted map. A failure throws
// those away with the worker.
mod aggregate;
mod circuit;
mod datum;
mod durable;
mod grouped;
mod join;
mod leaders;
mod rows;
mod source;
mod table;
mod top;

pub use datum::Row;
pub use durable::{DurableView, ExactSum};
pub use grouped::GroupedView;
pub use source::ToView;
pub use table::View;
pub use top::Ranked;
