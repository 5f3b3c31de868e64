//! The verbs, as a user meets them.
#![allow(clippy::unwrap_used)]

mod aggregating;
mod approximations;
mod built_ins;
mod combiner_laws;
mod custom_state;
#[cfg(feature = "decimal")]
mod decimals;
mod joining;
mod many_keys;
mod misuse;
mod per_tuple;
mod persisting;
mod querying;
mod random;
mod routing;
mod sampling;
mod selecting;
mod sources;
mod support;
