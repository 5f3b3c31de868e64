mod count;
mod sum;

pub use count::Count;
pub use sum::{Sum, Summand};
