mod count;
#[cfg(feature = "decimal")]
mod decimal;
mod distinct;
mod extremes;
mod mean;
mod quantiles;
mod sum;
mod top;

pub use count::Count;
#[cfg(feature = "decimal")]
pub use decimal::DecimalSum;
pub use distinct::{ApproxDistinct, Cardinality};
pub use extremes::{Latest, Max, Min};
pub use mean::{Average, Mean};
pub use quantiles::{ApproxQuantiles, Distribution};
#[cfg(feature = "decimal")]
pub use rust_decimal::Decimal;
pub use sum::{Sum, Summand};
pub use top::{Top, TopN};
