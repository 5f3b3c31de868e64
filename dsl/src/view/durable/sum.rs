//! Sums that a value can be taken back from exactly.
//!
//! A key's rows are the digits of one wide fixed-point number, each with any carry still in its weight.

use smallvec::SmallVec;

use super::maintain::{Emit, weight};
use crate::rows::{Tree, damaged};
use crate::{Error, Value};

/// The rows above the digits count values.
pub(super) const COUNT: u8 = 255;
const NAN: u8 = 254;
const INFINITY: u8 = 253;
const NEGATIVE_INFINITY: u8 = 252;

const DIGIT_BITS: u32 = 32;

/// Enough for the largest float, and for carries.
const DIGITS: usize = 70;

/// A number that a [`DurableView`](super::DurableView) can sum: an integer of up to 64 bits, or a float.
pub trait ExactSum: Value + sealed::Sealed {
    /// `i64`, `u64` or `f64`.
    type Total: Value;
}

pub(super) mod sealed {
    use super::{Digits, Emit};

    pub trait Sealed {
        fn digits(&self, emit: &mut Emit<'_>);

        /// The MessagePack of the total, unless it overflows.
        fn total(digits: &Digits) -> Option<Vec<u8>>;
    }
}

/// The rows that have a weight.
pub struct Digits(SmallVec<[(u8, i128); 4]>);

impl Digits {
    pub(super) fn read(tree: &mut Tree<'_>) -> Result<Self, Error> {
        let mut digits = SmallVec::new();
        tree.visit(0..u64::MAX, false, &mut |row, value| {
            digits.push((*row.first().ok_or_else(damaged)?, weight(value)?));
            Ok(())
        })?;
        Ok(Self(digits))
    }

    fn get(&self, row: u8) -> i128 {
        self.0.iter().find(|digit| digit.0 == row).map_or(0, |digit| digit.1)
    }

    pub(super) fn count(&self) -> u64 {
        self.get(COUNT) as u64
    }

    /// Rounded once, to the nearest.
    fn float(&self) -> f64 {
        match [NAN, INFINITY, NEGATIVE_INFINITY].map(|row| self.get(row) > 0) {
            [true, ..] | [_, true, true] => return f64::NAN,
            [_, true, _] => return f64::INFINITY,
            [.., true] => return f64::NEG_INFINITY,
            _ => {}
        }
        let (sign, digits) = self.carried(1).map_or_else(|| (-1.0, self.carried(-1)), |it| (1.0, Some(it)));
        let digits = digits.unwrap_or([0; DIGITS]);
        let lowest = digits.iter().rposition(|&digit| digit != 0).unwrap_or(0).saturating_sub(3);
        let top = digits[lowest..lowest + 4]
            .iter()
            .rev()
            .fold(0, |top, &digit| top << DIGIT_BITS | u128::from(digit));
        // Whatever is below only breaks a tie.
        let sticky = u128::from(digits[..lowest].iter().any(|&digit| digit != 0));
        let exponent = lowest as i32 * DIGIT_BITS as i32 - 1074;
        // In two steps, since the whole factor may be no float.
        sign * (top | sticky) as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
    }

    /// The digits of the number times `sign`, unless that is negative.
    fn carried(&self, sign: i128) -> Option<[u32; DIGITS]> {
        let mut carry = 0_i128;
        let digits = std::array::from_fn(|index| {
            carry = carry.wrapping_add(sign.wrapping_mul(self.get(index as u8)));
            let digit = carry as u32;
            carry >>= DIGIT_BITS;
            digit
        });
        (carry >= 0).then_some(digits)
    }
}

fn float_digits(float: f64, emit: &mut Emit<'_>) {
    if !float.is_finite() {
        let infinity = if float > 0.0 { INFINITY } else { NEGATIVE_INFINITY };
        return emit(&[if float.is_nan() { NAN } else { infinity }], 1);
    }
    let exponent = (float.to_bits() >> 52 & 0x7ff) as u32;
    let mantissa = i128::from(float.to_bits() & ((1 << 52) - 1) | u64::from(exponent > 0) << 52);
    // In units of the least subnormal.
    let shift = exponent.max(1) - 1;
    emit(
        &[(shift / DIGIT_BITS) as u8],
        (if float < 0.0 { -mantissa } else { mantissa }) << (shift % DIGIT_BITS),
    );
}

macro_rules! exact_sums {
    ($($total:ty, |$value:ident, $emit:ident| $digits:expr, $read:expr, [$($number:ty)*];)*) => {$($(
        impl ExactSum for $number {
            type Total = $total;
        }

        impl sealed::Sealed for $number {
            fn digits(&self, $emit: &mut Emit<'_>) {
                let $value = *self as $total;
                $digits;
            }

            fn total(digits: &Digits) -> Option<Vec<u8>> {
                rmp_serde::to_vec::<$total>(&$read(digits)?).ok()
            }
        }
    )*)*};
}

fn integer<T: TryFrom<i128>>(digits: &Digits) -> Option<T> {
    digits.get(0).try_into().ok()
}

exact_sums! {
    i64, |value, emit| emit(&[0], value.into()), integer, [i8 i16 i32 i64 isize];
    u64, |value, emit| emit(&[0], value.into()), integer, [u8 u16 u32 u64 usize];
    f64, |value, emit| float_digits(value, emit), |digits: &Digits| Some(digits.float()), [f32 f64];
}
