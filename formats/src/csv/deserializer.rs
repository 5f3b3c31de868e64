//! Gives the cells of a row to serde. A nested struct, tuple or list takes as many cells as it needs.

use std::num::ParseIntError;
use std::str::FromStr;

use csv::StringRecord;
use serde::de::value::{BorrowedStrDeserializer, Error};
use serde::de::{self, DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor};

use super::names::variant;
use crate::number::{may_be_thousands, whole};
use crate::options::RecordOptions;
use crate::seed::AS_WRITTEN;

pub(crate) struct Cells<'a> {
    cells: &'a StringRecord,
    names: Option<&'a StringRecord>,
    /// The columns that have a time format, with their times as RFC 3339.
    times: &'a [(usize, String)],
    options: &'a RecordOptions,
    separator: u8,
    next_cell: usize,
    next_name: usize,
    failed_at: Option<usize>,
}

impl<'a> Cells<'a> {
    #[inline]
    pub fn new(
        cells: &'a StringRecord,
        names: Option<&'a StringRecord>,
        times: &'a [(usize, String)],
        options: &'a RecordOptions,
        separator: u8,
    ) -> Self {
        Self { cells, names, times, options, separator, next_cell: 0, next_name: 0, failed_at: None }
    }

    /// The column that an error is about.
    pub fn failed_at(&self) -> Option<usize> {
        self.failed_at
    }

    #[inline]
    fn take(&mut self) -> Result<&'a str, Error> {
        let at = self.next_cell;
        let cell = self.cells.get(at).ok_or_else(|| Error::custom("the row has too few cells"))?;
        self.next_cell += 1;
        Ok(self.times.iter().find(|(column, _)| *column == at).map_or(cell, |(_, time)| time))
    }

    fn value<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let before = self.next_cell;
        seed.deserialize(&mut *self).inspect_err(|_| {
            if self.next_cell > before {
                self.failed_at.get_or_insert(self.next_cell - 1);
            }
        })
    }

    fn integer<N: FromStr<Err = ParseIntError>>(&mut self) -> Result<N, Error> {
        let cell = self.take()?;
        let notation = self.options.notation;
        let number = notation.plain(cell).ok_or_else(|| self.not_a_number(cell, "it is not a number"))?;
        number.parse().or_else(|cause| {
            // Where the comma is no separator, it may be the decimal mark.
            if notation.decimal.is_none() && self.separator != b',' && may_be_thousands(&number) {
                return Err(Error::custom("the point may group thousands; set `decimal_mark`"));
            }
            match whole(&number) {
                Some(digits) => digits.parse().map_err(Error::custom),
                None if number.contains(['.', 'e', 'E']) && number.parse::<f64>().is_ok() => {
                    Err(Error::custom("it is not a whole number with all of its digits"))
                }
                None => Err(self.not_a_number(cell, cause)),
            }
        })
    }

    fn float<N: FromStr>(&mut self) -> Result<N, Error> {
        let cell = self.take()?;
        let number = self.options.notation.plain(cell).and_then(|number| number.parse().ok());
        number.ok_or_else(|| self.not_a_number(cell, "it is not a number"))
    }

    fn not_a_number(&self, cell: &str, cause: impl std::fmt::Display) -> Error {
        let is_mark = |c: char| ",.'’".contains(c) || c.is_whitespace();
        let advice = if !cell.contains(char::is_numeric) {
            "; a cell with no value needs an `Option`, and `null_value` unless it is empty"
        } else if cell.contains(is_mark) && !cell.contains(char::is_alphabetic) {
            "; see `decimal_mark` and `thousands_separator`"
        } else {
            ""
        };
        Error::custom(format_args!("{cause}{advice}"))
    }
}

macro_rules! numbers {
    ($parse:ident: $($method:ident $visit:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.$parse()?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Cells<'de> {
    type Error = Error;

    numbers!(integer: deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32);
    numbers!(integer: deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32);
    numbers!(integer: deserialize_u64 visit_u64 deserialize_u128 visit_u128);
    numbers!(integer: deserialize_i64 visit_i64 deserialize_i128 visit_i128);
    numbers!(float: deserialize_f32 visit_f32 deserialize_f64 visit_f64);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let cell = self.take()?;
        let number = self.options.notation.plain(cell).unwrap_or_default();
        // A time is spared every attempt.
        if number.as_bytes().get(13) == Some(&b':') {
            visitor.visit_str(cell)
        } else if let Ok(truth) = cell.parse() {
            visitor.visit_bool(truth)
        } else if let Ok(number) = number.parse() {
            visitor.visit_u64(number)
        } else if let Ok(number) = number.parse() {
            visitor.visit_i64(number)
        } else if let Ok(number) = number.parse() {
            visitor.visit_u128(number)
        } else if let Ok(number) = number.parse() {
            visitor.visit_i128(number)
        } else if let Ok(number) = number.parse() {
            visitor.visit_f64(number)
        } else {
            visitor.visit_str(cell)
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let cell = self.take()?;
        let is = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
        let truth = is(["true", "t", "yes", "y", "1"]);
        if !truth && !is(["false", "f", "no", "n", "0"]) {
            return Err(Error::custom("it is neither true nor false"));
        }
        visitor.visit_bool(truth)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_char(self.take()?.parse().map_err(|_| Error::custom("it is not a single character"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.take()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.take()?)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_bytes(self.take()?.as_bytes())
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_byte_buf(self.take()?.into())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.cells.get(self.next_cell) {
            Some(cell) if !self.options.is_null(cell) => visitor.visit_some(self),
            cell => {
                self.next_cell += usize::from(cell.is_some());
                visitor.visit_none()
            }
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        if name != AS_WRITTEN {
            return visitor.visit_newtype_struct(self);
        }
        let cell = self.take()?;
        let number = self.options.notation.plain(cell);
        visitor.visit_str(&number.ok_or_else(|| self.not_a_number(cell, "it is not a number"))?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.names.is_some() { visitor.visit_map(self) } else { visitor.visit_seq(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(BorrowedStrDeserializer::new(variant(variants, self.take()?)))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.take()?;
        visitor.visit_unit()
    }
}

impl<'de> SeqAccess<'de> for Cells<'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        (self.next_cell < self.cells.len()).then(|| self.value(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Cells<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(names) = self.names else { return Ok(None) };
        // A separator at the end of each row makes no column.
        while names.range(self.next_name).is_some_and(|name| name.is_empty())
            && self.cells.get(self.next_cell) == Some("")
            && !self.options.shape.fields.contains(&"")
        {
            self.next_name += 1;
            self.next_cell += 1;
        }
        let Some(name) = names.get(self.next_name) else { return Ok(None) };
        self.next_name += 1;
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value(seed)
    }
}
