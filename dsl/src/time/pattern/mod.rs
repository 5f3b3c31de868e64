//! Sequences of a key's tuples within a time.

mod attempts;
mod builder;
mod operator;
mod results;
mod rules;

pub use builder::Pattern;
pub use results::{Match, Matched};
