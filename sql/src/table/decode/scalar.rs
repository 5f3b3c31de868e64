//! Values that hold no others.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{NaiveTime, Timelike};
use leister_formats::scaled;

use super::times::{Clock, DAY_MILLIS};
use crate::row::Cell;

/// Up to here a float holds every integer.
const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Why a value is rejected.
pub(super) type Read = Result<(), String>;

pub(super) enum Scalar {
    Bool,
    /// Of so many bits.
    Int(u32),
    Real,
    Double,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Text,
    Bytes,
    Date(Box<Clock>),
    Time,
    Timestamp(Box<Clock>),
}

impl Scalar {
    pub(super) fn name(&self) -> String {
        match self {
            Self::Bool => "BOOLEAN",
            Self::Int(8) => "TINYINT",
            Self::Int(16) => "SMALLINT",
            Self::Int(32) => "INT",
            Self::Int(_) => "BIGINT",
            Self::Real => "REAL",
            Self::Double => "DOUBLE",
            Self::Decimal { precision, scale } => return format!("DECIMAL({precision}, {scale})"),
            Self::Text => "VARCHAR",
            Self::Bytes => "BYTES in Base64",
            Self::Date(_) => "DATE",
            Self::Time => "TIME",
            Self::Timestamp(_) => "TIMESTAMP",
        }
        .to_owned()
    }

    #[cold]
    pub(super) fn unlike(&self, value: &dyn std::fmt::Display) -> String {
        format!("`{:.60}` is no {}", value.to_string(), self.name())
    }

    #[cold]
    fn beyond(&self, value: &dyn std::fmt::Display) -> String {
        format!("{:.60} is out of the range of {}", value.to_string(), self.name())
    }

    #[inline]
    pub(super) fn integer(&self, number: i64, out: &mut Vec<u8>) -> Read {
        match *self {
            Self::Int(bits) if matches!(number >> (bits - 1), 0 | -1) => Cell::Int(number).write(out),
            Self::Real | Self::Double => return self.float(number as f64, out),
            _ => return self.text(&number.to_string(), out),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn float(&self, number: f64, out: &mut Vec<u8>) -> Read {
        match self {
            Self::Double => Cell::Float(number).write(out),
            Self::Real if (number as f32).is_finite() != number.is_finite() => {
                return Err(self.beyond(&format_args!("{number:?}")));
            }
            Self::Real => Cell::Float((number as f32).into()).write(out),
            // Its last digits may have been lost.
            Self::Int(_) if number.abs() >= EXACT => return Err(self.beyond(&format_args!("{number:?}"))),
            _ => return self.text(&number.to_string(), out),
        }
        Ok(())
    }

    /// A time of a format that has a type for them.
    pub(super) fn instant(&self, millis: i64, out: &mut Vec<u8>) -> Read {
        match self {
            Self::Date(_) if millis % DAY_MILLIS != 0 => {
                return Err("a DATE cannot have a time of day".to_owned());
            }
            Self::Date(_) => Cell::Date(millis / DAY_MILLIS).write(out),
            _ => Cell::Timestamp(millis).write(out),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn text(&self, text: &str, out: &mut Vec<u8>) -> Read {
        match self {
            Self::Text => {
                Cell::Text(text).write(out);
                Ok(())
            }
            Self::Date(clock) | Self::Timestamp(clock) => {
                self.instant(clock.parse(text).map_err(|cause| cause.to_string())?, out)
            }
            _ => self.other_text(text.trim(), out),
        }
    }

    fn other_text(&self, text: &str, out: &mut Vec<u8>) -> Read {
        let unlike = || self.unlike(&text);
        let is = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        match *self {
            Self::Bool if is(["true", "t", "yes", "y", "1"]) => Cell::Bool(true).write(out),
            Self::Bool if is(["false", "f", "no", "n", "0"]) => Cell::Bool(false).write(out),
            Self::Int(bits) => {
                let (digits, _) = scaled(text, 0).filter(|(_, is_exact)| *is_exact).ok_or_else(unlike)?;
                if !matches!(digits >> (bits - 1), 0 | -1) {
                    return Err(self.beyond(&text));
                }
                Cell::Int(digits as i64).write(out);
            }
            Self::Real | Self::Double => {
                let number: f64 = text.parse().map_err(|_| unlike())?;
                if number.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
                    return Err(self.beyond(&text));
                }
                return self.float(number, out);
            }
            Self::Decimal { precision, scale } => {
                let (digits, _) = scaled(text, scale.into()).ok_or_else(unlike)?;
                if digits.unsigned_abs() >= 10_u128.pow(precision.into()) {
                    return Err(self.beyond(&text));
                }
                Cell::Decimal { digits, scale }.write(out);
            }
            Self::Bytes => Cell::Bytes(&BASE64_STANDARD.decode(text).map_err(|_| unlike())?).write(out),
            Self::Time => {
                let time = text.parse().ok().filter(|time: &NaiveTime| time.nanosecond() < 1_000_000_000);
                let time = time.ok_or_else(unlike)?;
                let seconds = i64::from(time.num_seconds_from_midnight());
                Cell::Time(seconds * 1_000_000 + i64::from(time.nanosecond() / 1000)).write(out);
            }
            _ => return Err(unlike()),
        }
        Ok(())
    }
}
