//! Gives a value to serde, in the form that the type asks for if nothing is lost by that.

use std::borrow::Cow;

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor};

use super::model::{Mismatch, Value};
use crate::seed::AS_WRITTEN;

/// Up to here a float holds every integer.
const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

type Visited<T> = Result<T, Mismatch>;

impl Value<'_> {
    /// The integer that a float or decimal is.
    fn whole(&self) -> Option<i128> {
        let of_float =
            |number: f64| (number.fract() == 0.0 && number.abs() <= EXACT).then_some(number as i128);
        match *self {
            Self::Float(number) => of_float(number.into()),
            Self::Double(number) => of_float(number),
            Self::Decimal(digits, scale) => {
                let unit = 10_i128.checked_pow(scale.into())?;
                (digits % unit == 0).then(|| digits / unit)
            }
            _ => None,
        }
    }
}

fn visit_wide<'de, V: Visitor<'de>>(number: i128, visitor: V) -> Visited<V::Value> {
    match (i64::try_from(number), u64::try_from(number)) {
        (Ok(number), _) => visitor.visit_i64(number),
        (_, Ok(number)) => visitor.visit_u64(number),
        _ => visitor.visit_i128(number),
    }
}

fn visit_items<'de, V: Visitor<'de>>(
    items: impl Iterator<Item = impl IntoDeserializer<'de, Mismatch>>,
    visitor: V,
) -> Visited<V::Value> {
    SeqDeserializer::new(items).deserialize_any(visitor)
}

macro_rules! alike {
    ($target:ident: $($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Value<'de> {
    type Error = Mismatch;

    alike!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i128);
    alike!(deserialize_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    alike!(deserialize_f64: deserialize_f32);
    alike!(deserialize_str: deserialize_char deserialize_string deserialize_identifier);
    alike!(deserialize_bytes: deserialize_byte_buf);
    serde::forward_to_deserialize_any!(bool unit unit_struct map struct);

    /// A `Timestamp` then asks for its milliseconds, which spares writing and parsing a text.
    #[inline]
    fn is_human_readable(&self) -> bool {
        !matches!(self, Value::Instant { .. } | Value::Date(_))
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        match self {
            Value::Null => visitor.visit_unit(),
            Value::Bool(truth) => visitor.visit_bool(*truth),
            Value::Int(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f32(*number),
            Value::Double(number) => visitor.visit_f64(*number),
            Value::Decimal(digits, 0)
                if digits.unsigned_abs() <= u64::MAX.into() && *digits >= i64::MIN.into() =>
            {
                visit_wide(*digits, visitor)
            }
            Value::Text(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => match std::str::from_utf8(bytes) {
                Ok(text) => visitor.visit_str(text),
                Err(_) => visit_items(bytes.iter().copied(), visitor),
            },
            Value::Instant { is_local: true, .. } => visitor.visit_str(&(self.to_text() + "Z")),
            Value::List(items) => visit_items(items.iter(), visitor),
            Value::Map(entries) => visitor.visit_map(Entries { entries, next: 0 }),
            Value::Invalid(cause) => Err(Mismatch::new(cause)),
            other => visitor.visit_str(&other.to_text()),
        }
    }

    #[inline]
    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        if let Value::Int(number) = self {
            return visitor.visit_i64(*number);
        }
        match self.whole() {
            Some(number) => visit_wide(number, visitor),
            None => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        let number = match *self {
            Value::Double(number) => number,
            Value::Float(number) => number.into(),
            Value::Int(number) => number as f64,
            // Both are exact, so the quotient is the nearest float.
            Value::Decimal(digits, scale @ ..=18) if digits.unsigned_abs() <= EXACT as u128 => {
                digits as i64 as f64 / 10_i64.pow(scale.into()) as f64
            }
            Value::Decimal(..) => self.to_text().parse().map_err(Mismatch::new)?,
            _ => return self.deserialize_any(visitor),
        };
        visitor.visit_f64(number)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        match self {
            Value::Text(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => {
                visitor.visit_str(std::str::from_utf8(bytes).map_err(|_| Mismatch::new("it is not UTF-8"))?)
            }
            Value::Decimal(..) | Value::Instant { .. } => visitor.visit_str(&self.to_text()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        match self {
            Value::Bytes(bytes) => visitor.visit_bytes(bytes),
            Value::Text(text) => visitor.visit_bytes(text.as_bytes()),
            Value::Uuid(bytes) => visitor.visit_bytes(bytes),
            _ => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        if matches!(self, Value::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Visited<V::Value> {
        match self {
            _ if name != AS_WRITTEN => visitor.visit_newtype_struct(self),
            Value::Invalid(cause) => Err(Mismatch::new(cause)),
            _ => visitor.visit_str(&self.to_text()),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        match self {
            Value::Bytes(bytes) => visit_items(bytes.iter().copied(), visitor),
            Value::Uuid(bytes) => visit_items(bytes.iter().copied(), visitor),
            Value::Map(entries) => visit_items(entries.iter().map(|(_, value)| value), visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Visited<V::Value> {
        match self.millis() {
            Some(millis) if len == 1 => visit_items(std::iter::once(millis), visitor),
            _ => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, _: usize, visitor: V) -> Visited<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Visited<V::Value> {
        match self {
            Value::Map(entries) => {
                visitor.visit_enum(MapAccessDeserializer::new(Entries { entries, next: 0 }))
            }
            Value::Text(_) | Value::Bytes(_) => {
                let text = self.to_text();
                // That is how a variant with data is written.
                if text.starts_with('{') {
                    let json: serde_json::Value = serde_json::from_str(&text).map_err(Mismatch::new)?;
                    return json.deserialize_enum(name, variants, visitor).map_err(Mismatch::new);
                }
                visitor.visit_enum(crate::csv::names::variant(variants, &text).into_deserializer())
            }
            _ => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        visitor.visit_unit()
    }
}

impl<'de> IntoDeserializer<'de, Mismatch> for &Value<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct Entries<'a, 'de> {
    entries: &'a [(Value<'de>, Value<'de>)],
    next: usize,
}

impl<'de> MapAccess<'de> for Entries<'_, 'de> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Visited<Option<S::Value>> {
        self.entries.get(self.next).map(|(key, _)| seed.deserialize(Key(key))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Visited<S::Value> {
        let (key, value) = self.entries.get(self.next).ok_or_else(|| Mismatch::new("no value is left"))?;
        self.next += 1;
        seed.deserialize(value).map_err(|cause| cause.within(&key.to_text()))
    }
}

/// As in JSON, a key that is a number may be kept as text, and be asked for as either.
struct Key<'a, 'de>(&'a Value<'de>);

macro_rules! integer_keys {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
            visit_wide(self.0.to_text().parse().map_err(|_| Mismatch::new("a key is not an integer"))?, visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Key<'_, 'de> {
    type Error = Mismatch;

    integer_keys!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    integer_keys!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    alike!(deserialize_str: deserialize_string deserialize_identifier);
    serde::forward_to_deserialize_any! {
        bool f32 f64 char bytes byte_buf option unit unit_struct seq tuple tuple_struct map struct ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Visited<V::Value> {
        visitor.visit_str(&self.0.to_text())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Visited<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Visited<V::Value> {
        self.0.deserialize_enum(name, variants, visitor)
    }
}
