//! Ways to sum tuples up: the three traits, chains of them, and the ones that ship.
//!
//! | Trait | Runs before the exchange | Can persist | Emits |
//! |---|---|---|---|
//! | [`Combiner`] | yes, so it is the fastest | yes | one value |
//! | [`Reducer`] | no | yes | one value |
//! | [`Aggregator`] | no | no | freely |
//!
//! The combiners that ship are [`Count`], [`Sum`], [`Mean`], [`Min`], [`Max`], [`Latest`], [`TopN`],
//! [`ApproxDistinct`] and [`ApproxQuantiles`].

mod adapters;
mod builtin;
mod chain;
mod kinds;
mod members;
mod traits;

#[doc(hidden)]
pub use adapters::{Combining, Merging, Of, Reducing};
pub use adapters::{Fold, fold};
pub use builtin::*;
pub use chain::Chain;
pub use kinds::{Aggregation, BatchAggregation, PersistentAggregation};
#[doc(hidden)]
pub use kinds::{AsAggregator, AsCombiner, AsReducer, Marker};
#[doc(hidden)]
pub use members::{Append, NamedMembers};
pub use traits::{Aggregator, BatchInfo, Combiner, Reducer};
