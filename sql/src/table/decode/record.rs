//! The visitors. A row is the only thing that they allocate.

use std::cell::RefCell;
use std::fmt;

use leister::format::{Place, RecordSeed, with_digits};
use leister::time::Timestamp;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::assemble::{Record, Scratch, Target, list, row};
use super::plan::{Fields, Kind, Rules, Syntax};
use super::scalar::Scalar;
use crate::row::{Cell, Cells, Delta, Origin, Row};
use crate::table::connector::Reading;

/// Makes a row of a record.
pub(crate) struct RowSeed {
    fields: Fields,
    syntax: Syntax,
    null_literal: Option<String>,
}

impl RowSeed {
    pub(crate) fn new(reading: &Reading<'_>, rules: &Rules) -> crate::mistake::Result<Self> {
        let fields = Fields::of_table(reading.columns, reading.selection, rules)?;
        Ok(Self { fields, syntax: rules.syntax, null_literal: rules.null_literal.clone() })
    }
}

impl RecordSeed for RowSeed {
    type Record = Delta;

    #[inline]
    fn deserialize<'de, D: Deserializer<'de>>(&self, from: D, place: Place<'_>) -> Result<Delta, D::Error> {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        let mut read = Ok(());
        let row = SCRATCH.with_borrow_mut(|scratch| {
            scratch.found.clear();
            Row::build(|out| {
                let to =
                    Target { out, scratch, syntax: self.syntax, null_literal: self.null_literal.as_deref() };
                let record = Record { fields: &self.fields, to, source: place.source };
                read = from.deserialize_struct("Row", self.fields.names, record);
            })
        });
        read?;
        Ok(Delta { row, diff: 1, origin: Some(Origin { source: place.source.clone(), line: place.line }) })
    }
}

/// Hands a key's text to a function.
struct Key<F>(F);

impl<'de, R, F: FnOnce(&str) -> R> DeserializeSeed<'de> for Key<F> {
    type Value = R;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<R, D::Error> {
        from.deserialize_str(self)
    }
}

impl<R, F: FnOnce(&str) -> R> Visitor<'_> for Key<F> {
    type Value = R;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text")
    }

    #[inline]
    fn visit_str<E>(self, text: &str) -> Result<R, E> {
        Ok(self.0(text))
    }
}

impl<'de> Visitor<'de> for Record<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let (fields, mut progress) = (self.fields, self.begin());
        let (mut next, mut has_others) = (0, false);
        while let Some(key) = map.next_key_seed(Key(|key: &str| fields.find(key, next)))? {
            let Some((at, is_exact)) = key else {
                has_others = true;
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            next = at + 1;
            let (field, earlier) = (&fields.all[at], &self.to.scratch.found[progress.base + at]);
            if !earlier.cell.is_empty() && (earlier.is_exact || !is_exact) {
                if earlier.is_exact == is_exact && field.kind.is_some() {
                    return Err(Error::custom(format_args!("two fields are named like `{}`", field.name)));
                }
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            let read = self.field(&mut progress, (at, is_exact), |to| match &field.kind {
                Some(kind) => map.next_value_seed(Nullable(Value { kind, to })),
                None => map.next_value::<IgnoredAny>().map(drop),
            });
            // The other formats name the column themselves.
            read.map_err(|cause| match self.to.syntax {
                Syntax::Json => Error::custom(format_args!("field `{}`: {cause}", field.name)),
                _ => cause,
            })?;
        }
        if fields.needs_any && has_others && progress.written == 0 {
            let cause = "none of its fields is a column of the table; correct those, or set 'missing-columns' = 'null'";
            return Err(Error::custom(cause));
        }
        self.end(progress).map_err(Error::custom)
    }

    /// CSV without a header.
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut cells: A) -> Result<(), A::Error> {
        match self.to.syntax {
            Syntax::Csv => {}
            Syntax::Json => {
                return Err(Error::custom(
                    "it is not an object; an array of them needs 'json.layout' = 'any'",
                ));
            }
            Syntax::Typed => return Err(Error::invalid_type(serde::de::Unexpected::Seq, &self)),
        }
        let (fields, mut progress) = (self.fields, self.begin());
        let wrong = |how| {
            Error::custom(format_args!("the row has {how} cells than the table's {}", fields.names.len()))
        };
        for (at, field) in fields.all.iter().enumerate().filter(|(_, field)| !field.in_path) {
            self.field(&mut progress, (at, true), |to| {
                let cell = match &field.kind {
                    Some(kind) => cells.next_element_seed(Nullable(Value { kind, to }))?,
                    None => cells.next_element::<IgnoredAny>()?.map(drop),
                };
                if cell.is_none() && field.is_required { Err(wrong("fewer")) } else { Ok(()) }
            })?;
        }
        while let Some(is_empty) = cells.next_element_seed(Key(str::is_empty))? {
            if !is_empty {
                return Err(wrong("more"));
            }
        }
        self.end(progress).map_err(Error::custom)
    }
}

/// Writes one cell.
struct Nullable<'a>(Value<'a>);

impl<'de> DeserializeSeed<'de> for Nullable<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        match (self.0.to.null_literal, self.0.kind) {
            (Some(null), Kind::Scalar(Scalar::Text)) => from.deserialize_str(Key(|text: &str| {
                if text == null { Cell::Null } else { Cell::Text(text) }.write(self.0.to.out);
            })),
            _ => from.deserialize_option(self),
        }
    }
}

impl<'de> Visitor<'de> for Nullable<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    #[inline]
    fn visit_none<E>(self) -> Result<(), E> {
        Cell::Null.write(self.0.to.out);
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.visit_none()
    }

    #[inline]
    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        let (value, syntax) = (self.0.kind, self.0.to.syntax);
        let scalar = match value {
            Kind::Scalar(scalar) => scalar,
            // A cell holds a nested value as JSON.
            _ if syntax == Syntax::Csv => return from.deserialize_str(self.0),
            Kind::List(_) => return from.deserialize_seq(self.0),
            Kind::Map(..) => return from.deserialize_map(self.0),
            Kind::Row(fields) => return from.deserialize_struct("Row", fields.names, self.0),
        };
        match (scalar, syntax) {
            (Scalar::Bool | Scalar::Int(_) | Scalar::Real | Scalar::Double, Syntax::Json) => {
                from.deserialize_any(self.0)
            }
            (Scalar::Decimal { .. }, Syntax::Csv) => with_digits(from, |text| {
                let advice = "; see 'csv.decimal-mark' and 'csv.thousands-separator'";
                scalar
                    .text(text, self.0.to.out)
                    .map_err(|cause| if text.contains([',', '\'', ' ']) { cause + advice } else { cause })
            }),
            (Scalar::Decimal { .. }, _) | (_, Syntax::Json) => {
                with_digits(from, |text| scalar.text(text, self.0.to.out))
            }
            (Scalar::Bool, _) => from.deserialize_bool(self.0),
            (Scalar::Int(_), _) => from.deserialize_i64(self.0),
            (Scalar::Real | Scalar::Double, _) => from.deserialize_f64(self.0),
            (Scalar::Bytes, Syntax::Typed) => from.deserialize_bytes(self.0),
            (Scalar::Date(clock) | Scalar::Timestamp(clock), _) if !from.is_human_readable() => {
                let time = match &clock.local {
                    Some(local) => {
                        from.deserialize_str(Key(|text: &str| local.parse(text)))?.map_err(Error::custom)?
                    }
                    None => Timestamp::deserialize(from)?,
                };
                scalar.instant(time.as_millis(), self.0.to.out).map_err(Error::custom)
            }
            _ => from.deserialize_str(self.0),
        }
    }
}

/// Writes a cell that is not NULL.
struct Value<'a> {
    kind: &'a Kind,
    to: Target<'a>,
}

impl Value<'_> {
    #[inline]
    fn scalar<E: Error>(
        self,
        read: impl FnOnce(&Scalar, &mut Vec<u8>) -> Result<(), String>,
    ) -> Result<(), E> {
        match self.kind {
            Kind::Scalar(scalar) => read(scalar, self.to.out).map_err(E::custom),
            _ => Err(E::invalid_type(serde::de::Unexpected::Other("a single value"), &self)),
        }
    }

    /// A text column takes a nested value as JSON.
    #[cold]
    fn nested<'de, D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        let json = serde_json::Value::deserialize(from)?.to_string();
        match self.kind {
            Kind::Scalar(scalar) => scalar.text(&json, self.to.out).map_err(Error::custom),
            _ => Err(Error::invalid_type(serde::de::Unexpected::Other(&format!("`{json:.60}`")), &self)),
        }
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Scalar(scalar) => f.write_str(&scalar.name()),
            Kind::List(_) => f.write_str("an array"),
            Kind::Map(..) | Kind::Row(_) => f.write_str("an object"),
        }
    }

    fn visit_bool<E: Error>(self, truth: bool) -> Result<(), E> {
        self.scalar(|scalar, out| scalar.text(if truth { "true" } else { "false" }, out))
    }

    #[inline]
    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.scalar(|scalar, out| scalar.integer(number, out))
    }

    #[inline]
    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        match i64::try_from(number) {
            Ok(number) => self.visit_i64(number),
            Err(_) => self.visit_i128(number.into()),
        }
    }

    fn visit_i128<E: Error>(self, number: i128) -> Result<(), E> {
        self.scalar(|scalar, out| scalar.text(&number.to_string(), out))
    }

    #[inline]
    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.scalar(|scalar, out| scalar.float(number, out))
    }

    #[inline]
    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        if let Kind::Scalar(scalar) = self.kind {
            return scalar.text(text, self.to.out).map_err(E::custom);
        }
        let to = Target { syntax: Syntax::Json, null_literal: None, ..self.to };
        let mut json = serde_json::Deserializer::from_str(text);
        Nullable(Value { kind: self.kind, to })
            .deserialize(&mut json)
            .and_then(|()| json.end())
            .map_err(E::custom)
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<(), E> {
        self.scalar(|scalar, out| match scalar {
            Scalar::Bytes => {
                Cell::Bytes(bytes).write(out);
                Ok(())
            }
            _ => scalar.text(str::from_utf8(bytes).map_err(|_| scalar.unlike(&bytes.escape_ascii()))?, out),
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Kind::List(kind) = self.kind else { return self.nested(SeqAccessDeserializer::new(items)) };
        self.to.nest(list, |mut to| {
            while items.next_element_seed(Nullable(Value { kind, to: to.again() }))?.is_some() {}
            Ok(())
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        match self.kind {
            Kind::Row(fields) => self.to.nest(row, |to| Record { fields, to, source: "" }.visit_map(map)),
            Kind::Map(key, kind) => self.to.nest(list, |to| {
                let mut entry = to.scratch.spare.pop().unwrap_or_default();
                entry.clear();
                while let Some(read) = map.next_key_seed(Key(|text: &str| key.text(text, &mut entry)))? {
                    read.map_err(A::Error::custom)?;
                    let value = Target {
                        out: &mut entry,
                        scratch: to.scratch,
                        syntax: to.syntax,
                        null_literal: None,
                    };
                    map.next_value_seed(Nullable(Value { kind, to: value }))?;
                    row(Cells(&entry)).write(to.out);
                    entry.clear();
                }
                to.scratch.spare.push(entry);
                Ok(())
            }),
            _ => self.nested(MapAccessDeserializer::new(map)),
        }
    }
}
