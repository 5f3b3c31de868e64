//! Sums without rounding, so that a value can be taken back, and the order of the rows does not matter.

use num_bigint::{BigInt, Sign};
use num_traits::{Float, ToPrimitive, Zero};

use crate::row::{Cell, Cells, Row};

/// `digits` × 2^`twos` × 10^`tens`, and how many NaNs and infinities of each sign there are.
#[derive(Clone, Debug, Default)]
pub(super) struct Exact {
    digits: BigInt,
    twos: i64,
    tens: i64,
    not_finite: [i64; 3],
}

fn power_of_ten(exponent: i64) -> BigInt {
    BigInt::from(10).pow(exponent.clamp(0, 200) as u32)
}

impl Exact {
    pub(super) fn of(number: Cell<'_>) -> Self {
        let mut exact = Self::default();
        match number {
            Cell::Int(integer) => exact.digits = integer.into(),
            Cell::Decimal { digits, scale } => {
                (exact.digits, exact.tens) = (digits.into(), -i64::from(scale))
            }
            Cell::Float(float) if float.is_nan() => exact.not_finite[0] = 1,
            Cell::Float(float) if float.is_infinite() => exact.not_finite[1 + usize::from(float < 0.0)] = 1,
            Cell::Float(float) if float != 0.0 => {
                let (mantissa, exponent, sign) = float.integer_decode();
                exact.digits = ((mantissa >> mantissa.trailing_zeros()) as i64 * i64::from(sign)).into();
                exact.twos = i64::from(exponent) + i64::from(mantissa.trailing_zeros());
            }
            _ => {}
        }
        exact
    }

    pub(super) fn of_integer(integer: i128) -> Self {
        Self { digits: integer.into(), ..Self::default() }
    }

    pub(super) fn times(self, copies: i64) -> Self {
        Self { digits: self.digits * copies, not_finite: self.not_finite.map(|count| count * copies), ..self }
    }

    /// Of the finite part.
    pub(super) fn squared(&self) -> Self {
        Self {
            digits: &self.digits * &self.digits,
            twos: 2 * self.twos,
            tens: 2 * self.tens,
            not_finite: [0; 3],
        }
    }

    pub(super) fn add(&mut self, mut other: Self) {
        self.not_finite = std::array::from_fn(|at| self.not_finite[at] + other.not_finite[at]);
        if self.digits.is_zero() {
            (self.digits, self.twos, self.tens) = (other.digits, other.twos, other.tens);
        } else if !other.digits.is_zero() {
            let (twos, tens) = (self.twos.min(other.twos), self.tens.min(other.tens));
            self.lower_to(twos, tens);
            other.lower_to(twos, tens);
            self.digits += other.digits;
        }
    }

    fn lower_to(&mut self, twos: i64, tens: i64) {
        self.digits <<= std::mem::replace(&mut self.twos, twos) - twos;
        if self.tens > tens {
            self.digits *= power_of_ten(std::mem::replace(&mut self.tens, tens) - tens);
        }
    }

    pub(super) fn is_finite(&self) -> bool {
        self.not_finite == [0; 3]
    }

    /// The float that is nearest to it divided by `divisor`, which is positive.
    pub(super) fn float(&self, divisor: i128) -> f64 {
        match self.not_finite.map(|count| count > 0) {
            [true, ..] | [_, true, true] => return f64::NAN,
            [_, true, _] => return f64::INFINITY,
            [.., true] => return f64::NEG_INFINITY,
            _ => {}
        }
        let (above, below) =
            (self.digits.magnitude().clone(), (power_of_ten(-self.tens) * divisor).magnitude().clone());
        // The quotient gets about 100 bits, and what is left over only breaks a tie.
        let shift = 100 + below.bits() as i64 - above.bits() as i64;
        let (above, below) = (above << shift.max(0), below << (-shift).max(0));
        let quotient = (&above / &below).to_u128().unwrap_or(0) | u128::from(!(above % below).is_zero());
        let exponent = (self.twos - shift).clamp(-2000, 2000) as i32;
        // In two steps, since the whole factor may be no float.
        let float = quotient as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
        if self.digits.sign() == Sign::Minus { -float } else { float }
    }

    /// The digits of it divided by `divisor`, with further places cut off. It must not be a sum of floats.
    pub(super) fn decimal(&self, divisor: i128, scale: i8) -> Option<i128> {
        let places = self.tens + i64::from(scale);
        (&self.digits * power_of_ten(places) / (power_of_ten(-places) * divisor)).to_i128()
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let numbers = [self.twos, self.tens].into_iter().chain(self.not_finite).map(Cell::Int);
        let digits = self.digits.to_signed_bytes_le();
        Cell::Struct(Row::of(std::iter::once(Cell::Bytes(&digits)).chain(numbers)).cells()).write(out);
    }

    pub(super) fn read(cells: Cells<'_>) -> Option<Self> {
        let number = |at| if let Cell::Int(number) = cells.at(at).cell() { Some(number) } else { None };
        Some(Self {
            digits: BigInt::from_signed_bytes_le(cells.at(0).payload()),
            twos: number(1)?,
            tens: number(2)?,
            not_finite: [number(3)?, number(4)?, number(5)?],
        })
    }
}
