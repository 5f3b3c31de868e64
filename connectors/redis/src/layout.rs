//! How keys and records are spelled in Redis. Part of the stored format.

use std::borrow::Cow;
use std::io::Write as _;

use leister_core::store::{Record, Role};
use leister_core::{Error, ErrorKind, Guarantee, Txid, key_text};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// How a [`RedisStore`](crate::RedisStore) writes values. A non-transactional state holds the bare value in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RedisLayout {
    /// Storm's JSON: `[txid,value,previous]` if opaque, and `[txid,value]` if transactional. Its readers take
    /// null for "absent", so a value that encodes as null is refused.
    #[default]
    Storm,
    /// `{"txid":7,"value":null,"previous":3}`, without `previous` if there is none. It holds any value.
    Tagged,
}

/// What a map keeps of each record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Log,
    Bare,
    Transactional,
    Opaque,
}

#[derive(Deserialize)]
struct Stored<'a> {
    txid: Txid,
    #[serde(borrow)]
    value: &'a RawValue,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    previous: Option<&'a RawValue>,
}

fn even_if_null<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Shape {
    pub fn of(role: Role) -> Self {
        match role {
            Role::Log => Self::Log,
            Role::State(Guarantee::NonTransactional) => Self::Bare,
            Role::State(Guarantee::Transactional) => Self::Transactional,
            _ => Self::Opaque,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Bare => "non-transactional",
            Self::Transactional => "transactional",
            Self::Opaque => "opaque",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Log, Self::Bare, Self::Transactional, Self::Opaque]
            .into_iter()
            .find(|shape| shape.name() == name)
    }

    /// Appends the name that Redis knows a key by.
    pub fn encode_key(self, key: &[u8], out: &mut Vec<u8>) {
        if self == Self::Log {
            return out.extend_from_slice(key);
        }
        key_text::encode(key, out);
    }

    pub fn decode_key(self, name: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
        if self == Self::Log {
            return Ok(name.into());
        }
        key_text::decode(name).map_err(|error| damaged(name, error))
    }

    pub fn encode(self, layout: RedisLayout, record: Record<'_>, out: &mut Vec<u8>) {
        let (open, after_txid, before_previous, close) = match (self, layout) {
            (Self::Log | Self::Bare, _) => return out.extend_from_slice(record.value),
            (_, RedisLayout::Storm) => ("[", ",", ",", b']'),
            (_, RedisLayout::Tagged) => (r#"{"txid":"#, r#","value":"#, r#","previous":"#, b'}'),
        };
        let _ = write!(out, "{open}{}{after_txid}", record.txid);
        out.extend_from_slice(record.value);
        let absent = (layout == RedisLayout::Storm).then_some(&b"null"[..]);
        if let Some(previous) = record.previous.or(absent).filter(|_| self == Self::Opaque) {
            out.extend_from_slice(before_previous.as_bytes());
            out.extend_from_slice(previous);
        }
        out.push(close);
    }

    pub fn decode<'a>(self, name: &[u8], stored: &'a [u8]) -> Result<Record<'a>, Error> {
        if matches!(self, Self::Log | Self::Bare) {
            return Ok(Record::new(0, stored));
        }
        // Serde reads a struct from an array as well as from an object.
        let Stored { txid, value, previous } =
            serde_json::from_slice(stored).map_err(|error| damaged(name, error))?;
        let previous = previous.map(|json| json.get().as_bytes());
        let previous = previous.filter(|json| *json != b"null" || stored.starts_with(b"{"));
        Ok(Record::new(txid, value.get().as_bytes()).with_previous(previous))
    }
}

fn damaged(name: &[u8], cause: impl std::fmt::Display) -> Error {
    let name = name[..name.len().min(100)].escape_ascii();
    let message = format!("the entry \"{name}\" is not in Leister's layout ({cause}); mend or delete it");
    Error::new(ErrorKind::Corrupt, message)
}
