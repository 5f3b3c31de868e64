use std::fmt;

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Summand;
use crate::Text;

/// The [`Sum`](super::Sum) of decimals. It is exact or an error, where `Decimal`'s own `+` would round.
///
/// It is stored as a string, whichever serde features of `rust_decimal` are on. In a key it has no trailing zeros.
///
/// ```
/// # use leister::{aggregate::Decimal, prelude::*, testing::collect};
/// let sums = collect([[Decimal::new(10, 2), Decimal::new(20, 2)]], |prices| prices.aggregate(Sum))?;
/// assert_eq!(sums[0].get().to_string(), "0.30");
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DecimalSum(Decimal);

impl DecimalSum {
    /// The sum.
    pub fn get(self) -> Decimal {
        self.0
    }
}

/// The sum with as many places as the finer number has, if a `Decimal` can hold that.
fn add_unrounded(a: Decimal, b: Decimal) -> Option<Decimal> {
    let scale = a.scale().max(b.scale());
    let digits = |number: Decimal| number.mantissa().checked_mul(10_i128.pow(scale - number.scale()));
    Decimal::try_from_i128_with_scale(digits(a)?.checked_add(digits(b)?)?, scale).ok()
}

impl Summand for Decimal {
    type Total = DecimalSum;

    fn widen(&self) -> DecimalSum {
        DecimalSum(*self)
    }

    fn checked_add(a: &DecimalSum, b: &DecimalSum) -> Option<DecimalSum> {
        add_unrounded(a.0, b.0).or_else(|| add_unrounded(a.0.normalize(), b.0.normalize())).map(DecimalSum)
    }

    fn to_f64(&self) -> f64 {
        self.mantissa() as f64 / 10_i128.pow(self.scale()) as f64
    }
}

impl Summand for DecimalSum {
    type Total = Self;

    fn widen(&self) -> Self {
        *self
    }

    fn checked_add(a: &Self, b: &Self) -> Option<Self> {
        <Decimal as Summand>::checked_add(a, b)
    }

    fn to_f64(&self) -> f64 {
        self.0.to_f64()
    }
}

impl From<Decimal> for DecimalSum {
    fn from(sum: Decimal) -> Self {
        Self(sum)
    }
}

impl fmt::Display for DecimalSum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for DecimalSum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // 1.5 and 1.50 are one key.
        serializer.collect_str(&if crate::encoding::in_key() { self.0.normalize() } else { self.0 })
    }
}

impl<'de> Deserialize<'de> for DecimalSum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Decimal::from_str_exact(&Text::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}
