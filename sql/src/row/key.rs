//! The key of a state. It is stored as a list of values, so that the dashboard and other programs can show it.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};
use serde::ser::{SerializeMap, SerializeSeq};
use serde::{Deserialize, Serialize, Serializer};

use super::cell::{Cell, Raw};
use super::row::Row;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key(pub Row);

impl Key {
    pub(crate) fn has_null(&self) -> bool {
        self.0.cells().raw().any(Raw::is_null)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut list = out.serialize_seq(Some(self.0.cells().raw().count()))?;
        self.0.cells().raw().try_for_each(|raw| list.serialize_element(&raw))?;
        list.end()
    }
}

/// What JSON has a sure spelling for is written plainly. The rest is `{"ms": 1}` or `{"cell": [its bytes]}`.
impl Serialize for Raw<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        fn tagged<S: Serializer>(out: S, tag: &str, value: &impl Serialize) -> Result<S::Ok, S::Error> {
            let mut map = out.serialize_map(Some(1))?;
            map.serialize_entry(tag, value)?;
            map.end()
        }
        match self.cell() {
            Cell::Null => out.serialize_unit(),
            Cell::Bool(truth) => out.serialize_bool(truth),
            Cell::Int(number) => out.serialize_i64(number),
            Cell::Text(text) => out.serialize_str(text),
            Cell::Timestamp(millis) => tagged(out, "ms", &millis),
            _ => tagged(out, "cell", &Row::new(self.bytes())),
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut read = Ok(());
        let row = Row::build(|out| read = from.deserialize_seq(Append(out)));
        read.map(|()| Self(row))
    }
}

/// Appends a cell, or a list of them.
struct Append<'a>(&'a mut Vec<u8>);

impl Append<'_> {
    fn cell<E>(self, cell: Cell<'_>) -> Result<(), E> {
        cell.write(self.0);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of the key's values")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut cells: A) -> Result<(), A::Error> {
        while cells.next_element_seed(Append(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.cell(Cell::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<(), E> {
        self.cell(Cell::Bool(truth))
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.cell(Cell::Int(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.cell(Cell::Int(number.try_into().map_err(E::custom)?))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.cell(Cell::Text(text))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Tagged {
            Ms(i64),
            Cell(Row),
        }
        match Tagged::deserialize(de::value::MapAccessDeserializer::new(map))? {
            Tagged::Ms(millis) => Cell::Timestamp(millis).write(self.0),
            Tagged::Cell(cell) => self.0.extend_from_slice(cell.bytes()),
        }
        Ok(())
    }
}
