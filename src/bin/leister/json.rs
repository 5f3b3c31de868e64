//! A stored key or value of any type, as JSON.

use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// JSON text. A `serde_json::Value` would round 128-bit integers, and refuse bytes and maps with other keys than text.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Json(pub String);

impl Json {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::json!(value).to_string())
    }

    /// Drops the white space outside of strings, and leaves every number as it is written.
    pub fn compact(json: &RawValue) -> Self {
        let mut quoted = false;
        let mut escaped = false;
        let significant = |&next: &char| {
            quoted ^= next == '"' && !escaped;
            escaped = next == '\\' && !escaped;
            quoted || !next.is_ascii_whitespace()
        };
        Self(json.get().chars().filter(significant).collect())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(Self::compact)
    }
}

/// What was stored as MessagePack, with its 128-bit integers read as `i128`s or as `u128`s.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Unpacked<const SIGNED: bool>(pub Json);

impl<'de, const SIGNED: bool> Deserialize<'de> for Unpacked<SIGNED> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FromMessagePack::<SIGNED>).map(Self)
    }
}

struct FromMessagePack<const SIGNED: bool>;

macro_rules! as_they_are {
    ($($visit:ident($type:ty)),+) => {$(
        fn $visit<E: Error>(self, value: $type) -> Result<Json, E> {
            Ok(Json::of(&value))
        }
    )+};
}

impl<'de, const SIGNED: bool> Visitor<'de> for FromMessagePack<SIGNED> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    as_they_are!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    fn visit_unit<E: Error>(self) -> Result<Json, E> {
        Ok(Json::of(&()))
    }

    fn visit_f32<E: Error>(self, number: f32) -> Result<Json, E> {
        self.visit_f64(number.to_string().parse().map_err(E::custom)?)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Json, E> {
        Ok(if number.is_finite() { Json::of(&number) } else { Json::of(&number.to_string()) })
    }

    /// MessagePack has no 128-bit integers, so those are stored as 16 bytes.
    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Json, E> {
        Ok(match bytes.try_into() {
            Ok(bytes) if SIGNED => Json(i128::from_be_bytes(bytes).to_string()),
            Ok(bytes) => Json(u128::from_be_bytes(bytes).to_string()),
            Err(_) => Json::of(bytes),
        })
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Json, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(Unpacked::<SIGNED>(Json(item))) = seq.next_element()? {
            items.push(item);
        }
        Ok(Json(format!("[{}]", items.join(","))))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let mut members = Vec::new();
        while let Some((Unpacked::<SIGNED>(Json(key)), Unpacked::<SIGNED>(Json(value)))) = map.next_entry()? {
            let name = if key.starts_with('"') { key } else { Json::of(&key).0 };
            members.push(format!("{name}:{value}"));
        }
        Ok(Json(format!("{{{}}}", members.join(","))))
    }
}
