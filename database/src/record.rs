//! Decodes a row into a user's type.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use leister_core::Rejected;
use leister_formats::{Place, RecordSeed};
use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;

use crate::cells;
use crate::layout::{Field, Layout, Wanted};
use crate::value::Value;

type Decode<T> = dyn Fn(&Layout, &[u8]) -> Result<T, Error> + Send + Sync;

/// How rows become values of type `T`.
pub struct RowType<T> {
    wanted: Wanted,
    decode: Arc<Decode<T>>,
}

impl<T: 'static> RowType<T> {
    /// By the type's own `Deserialize`.
    pub fn of() -> Self
    where
        T: DeserializeOwned,
    {
        let mut typed = Self::with_seed(Typed(PhantomData));
        typed.wanted.needs_all = false;
        typed
    }

    /// By a seed, all of whose fields the table must have.
    pub fn with_seed(seed: impl RecordSeed<Record = T>) -> Self {
        let mut fields = None;
        let _ = seed.deserialize(Probe(&mut fields), Place::new(&Arc::default(), 0));
        let decode = move |layout: &Layout, row: &[u8]| {
            let cells = layout.fields.iter().zip(cells::split(row)).filter(|(field, _)| field.name.is_some());
            seed.deserialize(Row { cells, next: None }, Place::new(&layout.table, 0))
        };
        Self { wanted: Wanted { fields, needs_all: true }, decode: Arc::new(decode) }
    }

    /// The columns that it reads.
    pub fn wanted(&self) -> Wanted {
        self.wanted
    }

    /// Decodes a row's [cells]. `key` has the places of those that a rejection names it by.
    pub fn decode(&self, layout: &Layout, row: &[u8], key: &[usize]) -> Result<T, Rejected<String>> {
        (self.decode)(layout, row).map_err(|cause| rejection(layout, row, key, &cause))
    }
}

impl<T> Clone for RowType<T> {
    fn clone(&self) -> Self {
        Self { wanted: self.wanted, decode: self.decode.clone() }
    }
}

impl<T> fmt::Debug for RowType<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.wanted.fmt(f)
    }
}

/// The row is kept as a JSON object of texts.
fn rejection(layout: &Layout, row: &[u8], key: &[usize], cause: &Error) -> Rejected<String> {
    let cell = |(field, text): (&Field, Option<String>)| {
        (field.column.name.clone(), text.map(|text| format!("{text:.1000}")).into())
    };
    let object = serde_json::Value::Object(layout.fields.iter().zip(cells::texts(row)).map(cell).collect());
    let key = cells::pick(row, key).join(", ");
    Rejected::new(object.to_string(), format_args!("the row ({key:.200}) of {}: {cause}", layout.table))
}

struct Typed<T>(PhantomData<fn() -> T>);

impl<T: DeserializeOwned + 'static> RecordSeed for Typed<T> {
    type Record = T;

    fn deserialize<'de, D: Deserializer<'de>>(&self, from: D, _: Place<'_>) -> Result<T, D::Error> {
        T::deserialize(from)
    }
}

/// Notes the fields of a struct.
struct Probe<'a>(&'a mut Option<&'static [&'static str]>);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("there is no row"))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = Some(fields);
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        seq tuple tuple_struct map enum identifier ignored_any
    }
}

type Cell<'a> = (&'a Field, Option<&'a [u8]>);

struct Row<'a, I> {
    cells: I,
    /// The cell whose name has been given.
    next: Option<Cell<'a>>,
}

fn read<'de, S: DeserializeSeed<'de>>((field, cell): Cell<'_>, seed: S) -> Result<S::Value, Error> {
    let column = &field.column;
    let text = cell.map(str::from_utf8).transpose().map_err(Error::custom);
    let value =
        text.and_then(|text| seed.deserialize(Value { text, kind: column.kind, is_array: column.is_array }));
    value.map_err(|cause| Error::custom(format_args!("column `{}`: {cause}", column.name)))
}

impl<'de, 'a, I: Iterator<Item = Cell<'a>>> MapAccess<'de> for Row<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next = self.cells.next();
        let name = self.next.and_then(|(field, _)| field.name.as_deref());
        name.map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        read(self.next.take().ok_or_else(|| Error::custom("a value was asked for before its name"))?, seed)
    }
}

impl<'de, 'a, I: Iterator<Item = Cell<'a>>> SeqAccess<'de> for Row<'a, I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.cells.next().map(|cell| read(cell, seed)).transpose()
    }
}

impl<'de, 'a, I: Iterator<Item = Cell<'a>>> Deserializer<'de> for Row<'a, I> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        map struct enum identifier ignored_any
    }
}
