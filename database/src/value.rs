//! Gives one cell's text to serde, as what is asked for or else as what its column holds.

use std::borrow::Cow;

use serde::de::value::{Error, SeqDeserializer, StrDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::array::{self, Element};
use crate::table::Kind;

#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    /// `None` is NULL.
    pub text: Option<&'a str>,
    pub kind: Kind,
    pub is_array: bool,
}

impl<'a> Value<'a> {
    fn required(&self) -> Result<&'a str, Error> {
        self.text.ok_or_else(|| Error::custom("it is NULL, so its field must be an `Option`"))
    }

    fn integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.required()?;
        if let Ok(number) = text.parse() {
            return visitor.visit_i64(number);
        }
        let whole = text.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
        let digits = whole.map_or(text, |(digits, _)| digits);
        match (digits.parse(), digits.parse(), digits.parse()) {
            (Ok(number), _, _) => visitor.visit_i64(number),
            (_, Ok(number), _) => visitor.visit_u64(number),
            (_, _, Ok(number)) => visitor.visit_i128(number),
            _ => Err(not_a(text, "whole number")),
        }
    }

    fn time<'de, V: Visitor<'de>>(self, zone: &str, visitor: V) -> Result<V::Value, Error> {
        let text = self.required()?;
        match text.split_once(' ') {
            Some((date, time)) if !time.ends_with("BC") => {
                visitor.visit_string([date, "T", time.strip_suffix("+00").unwrap_or(time), zone].concat())
            }
            _ => visitor.visit_str(text),
        }
    }

    fn bytes(self) -> Result<Cow<'a, [u8]>, Error> {
        let text = self.required()?;
        match text.strip_prefix("\\x").filter(|_| self.kind == Kind::Bytes) {
            Some(digits) => hex::decode(digits).map(Cow::Owned).map_err(Error::custom),
            None => Ok(text.as_bytes().into()),
        }
    }

    fn json<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut json = serde_json::Deserializer::from_reader(self.required()?.as_bytes());
        json.deserialize_any(visitor).and_then(|value| json.end().map(|()| value)).map_err(Error::custom)
    }

    fn array<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.required()?;
        let elements = array::elements(text).ok_or_else(|| not_a(text, "list"))?;
        let values = elements.iter().map(|element| match element {
            Element::Null => Value { text: None, is_array: false, ..self },
            Element::Text(text) => Value { text: Some(text), is_array: false, ..self },
            Element::Array(text) => Value { text: Some(text), ..self },
        });
        SeqDeserializer::new(values).deserialize_any(visitor)
    }
}

fn not_a(text: &str, what: &str) -> Error {
    Error::custom(format_args!("`{text:.80}` is not a {what}"))
}

macro_rules! forward {
    ($to:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$to(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.kind {
            _ if self.text.is_none() => visitor.visit_unit(),
            _ if self.is_array => self.array(visitor),
            Kind::Boolean => self.deserialize_bool(visitor),
            Kind::Integer => self.integer(visitor),
            Kind::Float => self.deserialize_f64(visitor),
            Kind::Json => self.json(visitor),
            // `Timestamp` asks in this way, and needs a zone.
            Kind::Instant | Kind::DateTime => self.time("Z", visitor),
            Kind::Bytes | Kind::Decimal | Kind::Text => self.deserialize_str(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.required()? {
            "t" | "true" | "1" => visitor.visit_bool(true),
            "f" | "false" | "0" => visitor.visit_bool(false),
            text => Err(not_a(text, "boolean")),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.required()?;
        visitor.visit_f64(text.parse().map_err(|_| not_a(text, "number"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.kind {
            Kind::Instant if !self.is_array => self.time("Z", visitor),
            Kind::DateTime if !self.is_array => self.time("", visitor),
            _ => visitor.visit_str(self.required()?),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_byte_buf(self.bytes()?.into_owned())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text {
            None => visitor.visit_none(),
            Some("null") if self.kind == Kind::Json => visitor.visit_none(),
            Some(_) => visitor.visit_some(self),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.kind {
            _ if self.is_array => self.array(visitor),
            Kind::Bytes => SeqDeserializer::new(self.bytes()?.iter().copied()).deserialize_any(visitor),
            // MariaDB's JSON is text.
            _ => self.json(visitor),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.json(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let text = self.required()?;
        if self.kind != Kind::Json {
            return visitor.visit_enum(StrDeserializer::new(text));
        }
        let mut json = serde_json::Deserializer::from_reader(text.as_bytes());
        json.deserialize_enum(name, variants, visitor).map_err(Error::custom)
    }

    forward!(integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    forward!(integer: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_str: deserialize_char deserialize_string deserialize_identifier);
    forward!(deserialize_bytes: deserialize_byte_buf);
    forward!(deserialize_unit: deserialize_ignored_any);
    forward!(json: deserialize_map);
}

impl IntoDeserializer<'_> for Value<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
