//! The plan of a query over streams. Columns go by their places, and each node knows whether it only appends, its key,
//! and how its columns follow time.

mod aggregate;
mod as_of;
pub(crate) mod calc;
mod call;
mod convert;
pub(crate) mod describe;
pub(crate) mod expr;
mod interval;
mod join;
mod node;
mod over;
mod properties;
mod query;

pub(crate) use call::{Bound, Call, Frame, Function, OverCall};
pub(crate) use convert::{Leaf, convert};
pub(crate) use node::{Aggregate, Grouping, Join, JoinKind, Node, Op, Order, Over, Plan, Reach, Top};
pub(crate) use query::Query;
