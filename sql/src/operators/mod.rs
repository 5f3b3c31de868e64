//! What each operator does with its rows. `stream` hangs these on the library's verbs.

mod calc;
mod exact;
mod frames;
mod join;
mod over;
mod top;
mod totals;

pub(crate) use calc::{Calc, Outcome, reject};
pub(crate) use join::{JoinRows, Joiner};
pub(crate) use over::{Partition, Recomputer};
pub(crate) use top::Ranking;
pub(crate) use totals::{Aggregation, Input, Totals};
