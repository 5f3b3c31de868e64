//! The narrowest type that holds some values of JSON or CSV.

use std::fmt;

use datafusion::arrow::datatypes::{DataType, Field};
use leister::format::{Place, RecordSeed};
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};

use crate::syntax::types::TIMESTAMP;
use crate::table::decode::Clocks;
use crate::table::format::{Kind, TableFormat};

/// An object with more fields, or a value that is nested deeper, is text.
const MOST_FIELDS: usize = 2000;
const DEEPEST: usize = 16;

pub(super) enum Guess {
    Null,
    Bool,
    Int,
    Float,
    Date,
    Timestamp,
    Text,
    List(Box<Self>),
    Row(Vec<(String, Self)>),
}

impl Guess {
    pub(super) fn widen(&mut self, other: Self) {
        use Guess::*;
        match (&mut *self, other) {
            (_, Null) | (Bool, Bool) | (Int | Float, Int) | (Date | Timestamp, Date) => {}
            (Null, other) | (Int | Float, other @ Float) | (Date | Timestamp, other @ Timestamp) => {
                *self = other
            }
            (List(item), List(other)) => item.widen(*other),
            (Row(_), Row(others)) => {
                others.into_iter().for_each(|(name, other)| self.widen_field(name, other))
            }
            _ => *self = Text,
        }
    }

    fn widen_field(&mut self, name: String, other: Self) {
        let Self::Row(fields) = self else { return };
        let lower = name.to_lowercase();
        let is_same = |known: &str| {
            if known.is_ascii() { known.eq_ignore_ascii_case(&name) } else { known.to_lowercase() == lower }
        };
        match fields.iter().position(|(known, _)| is_same(known)) {
            Some(at) => fields[at].1.widen(other),
            None if name.is_empty() => {}
            None if fields.len() < MOST_FIELDS => fields.push((name, other)),
            None => *self = Self::Text,
        }
    }

    /// In the order in which they first came.
    pub(super) fn columns(&self) -> Vec<(String, DataType)> {
        let Self::Row(fields) = self else { return Vec::new() };
        fields.iter().map(|(name, guess)| (name.clone(), guess.data_type(0))).collect()
    }

    fn data_type(&self, depth: usize) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp => TIMESTAMP,
            Self::List(item) if depth < DEEPEST => DataType::new_list(item.data_type(depth + 1), true),
            Self::Row(fields) if depth < DEEPEST && !fields.is_empty() => DataType::Struct(
                fields
                    .iter()
                    .map(|(name, guess)| Field::new(name, guess.data_type(depth + 1), true))
                    .collect(),
            ),
            _ => DataType::Utf8,
        }
    }
}

/// Gives the types of a record.
pub(super) struct Guesser {
    is_csv: bool,
    clocks: Clocks,
    /// The decimal mark and the separator of thousands.
    marks: (Option<char>, Option<char>),
}

impl Guesser {
    pub(super) fn new(format: &TableFormat) -> Self {
        Self {
            is_csv: format.kind == Kind::Csv,
            clocks: format.rules.clocks.clone(),
            marks: format.number_marks(),
        }
    }

    fn cell(&self, text: &str) -> Option<Guess> {
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            return Some(Guess::Bool);
        }
        let plain = text.chars().filter(|&c| Some(c) != self.marks.1);
        let plain = String::from_iter(plain.map(|c| if Some(c) == self.marks.0 { '.' } else { c }));
        match plain.strip_prefix('-').unwrap_or(&plain).as_bytes() {
            // A postal code, or a number of a telephone.
            [b'0', b'0'..=b'9', ..] => None,
            digits @ [_, ..] if digits.iter().all(u8::is_ascii_digit) => {
                plain.parse::<i64>().ok().map(|_| Guess::Int)
            }
            [b'0'..=b'9' | b'.', ..] => {
                plain.parse::<f64>().ok().filter(|it| it.is_finite()).map(|_| Guess::Float)
            }
            _ => None,
        }
    }

    fn text(&self, text: &str) -> Guess {
        let has_hours = text.contains(':');
        match self.is_csv.then(|| self.cell(text)).flatten() {
            Some(guess) => guess,
            None if text.bytes().all(|byte| byte.is_ascii_digit()) => Guess::Text,
            None if !has_hours && text.len() <= 20 && self.clocks.date.parse(text).is_ok() => Guess::Date,
            None if self.clocks.timestamp.parse(text).is_ok() => Guess::Timestamp,
            None => Guess::Text,
        }
    }
}

impl RecordSeed for Guesser {
    type Record = Guess;

    fn deserialize<'de, D: Deserializer<'de>>(&self, from: D, _: Place<'_>) -> Result<Guess, D::Error> {
        let mut guess = from.deserialize_map(self)?;
        // A column that an option gives a format is a time, even if it is written as a number.
        if let Guess::Row(fields) = &mut guess {
            let is_time = |name: &str| self.clocks.fields.iter().any(|it| it.0 == name.to_lowercase());
            fields
                .iter_mut()
                .filter(|(name, _)| is_time(name))
                .for_each(|(_, guess)| *guess = Guess::Timestamp);
        }
        Ok(guess)
    }
}

impl<'de> DeserializeSeed<'de> for &Guesser {
    type Value = Guess;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Guess, D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for &Guesser {
    type Value = Guess;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_none<E: Error>(self) -> Result<Guess, E> {
        Ok(Guess::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Guess, D::Error> {
        if self.is_csv { from.deserialize_str(self) } else { from.deserialize_any(self) }
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Guess, E> {
        Ok(Guess::Bool)
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<Guess, E> {
        Ok(Guess::Int)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Guess, E> {
        Ok(if i64::try_from(number).is_ok() { Guess::Int } else { Guess::Text })
    }

    /// A very large one may be an integer, whose digits a float would lose.
    fn visit_f64<E: Error>(self, number: f64) -> Result<Guess, E> {
        Ok(if (9e18..1e39).contains(&number.abs()) { Guess::Text } else { Guess::Float })
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Guess, E> {
        Ok(self.text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Guess, A::Error> {
        let mut all = Guess::Null;
        while let Some(item) = items.next_element_seed(self)? {
            all.widen(item);
        }
        Ok(Guess::List(Box::new(all)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Guess, A::Error> {
        let mut row = Guess::Row(Vec::new());
        while let Some(name) = map.next_key()? {
            row.widen_field(name, map.next_value_seed(self)?);
        }
        Ok(row)
    }
}
