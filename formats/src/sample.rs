//! Traces a type's schema: it makes a sample in which nothing is absent or empty, and sees how that is written.

use std::cell::{Cell, RefCell};

use leister_core::{Error, ErrorKind};
use serde::Serialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use crate::schema::{DataType, Field, MAX_DEPTH, MAX_PRECISION, Schema};
use crate::value::model::{Mismatch, Value};
use crate::value::serializer::{ToValue, mark};

const DATE: &str = "2001-02-03";
const TIME: &str = "04:05:06";
const LOCAL: &str = "2001-02-03T04:05:06";

/// A type that parses its text is offered these in turn. What it takes, and writes, shows whether it is a time.
const TEXTS: [&str; 8] = [
    "1",
    "2001-02-03T04:05:06Z",
    LOCAL,
    DATE,
    TIME,
    "192.0.2.1",
    "00000000-0000-0000-0000-000000000001",
    "a:b",
];

impl Schema {
    /// The columns that rows of this type have: a struct's fields, or a tuple's members as `_1`, `_2` and so on.
    ///
    /// An `Option` is nullable. An enum, and a type that is written as text, is text; so a decimal type needs
    /// [`with_type`](Self::with_type).
    pub fn of<T: Serialize + DeserializeOwned>() -> Result<Self, Error> {
        let traced = sample::<T>().and_then(|sample| sample.serialize(ToValue { marks: true }));
        let schema = traced.map(|value| match field("value", &value) {
            Field { data_type: DataType::Struct(fields), .. } => Self::new(fields),
            single => Self::new([single]),
        });
        let checked = schema.and_then(|schema| schema.check().map(|()| schema).map_err(Mismatch::new));
        checked.map_err(|cause| {
            let name = std::any::type_name::<T>();
            let message = format_args!("the columns of {name} cannot be told ({cause}); use `Schema::new`");
            Error::new(ErrorKind::Config, message)
        })
    }
}

fn field(name: &str, value: &Value<'_>) -> Field {
    let item = |value| Box::new(field("item", value));
    let data_type = match value {
        Value::Null => return Field::new(name, DataType::Text).nullable(),
        Value::Bool(_) => DataType::Boolean,
        Value::Int(_) => DataType::Long,
        Value::Float(_) => DataType::Float,
        Value::Double(_) => DataType::Double,
        Value::Bytes(_) => DataType::Bytes,
        Value::Text(text) if text.starts_with(LOCAL) => DataType::Timestamp,
        Value::Text(text) if text == DATE => DataType::Date,
        Value::Text(text) if text == TIME => DataType::Time,
        Value::List(items) => match items.first() {
            Some(first) if matches!(marked(first), Some((mark::BYTE, _))) => DataType::Bytes,
            first => DataType::List(item(first.unwrap_or(&Value::Null))),
        },
        _ => match marked(value) {
            Some((mark::SOME, value)) => return field(name, value).nullable(),
            Some((mark::INT | mark::BYTE, _)) => DataType::Int,
            Some((mark::WIDE, _)) => DataType::Decimal { precision: MAX_PRECISION, scale: 0 },
            Some((mark::MAP, Value::Map(entries))) => {
                DataType::Map(item(entries.first().map_or(&Value::Null, |(_, value)| value)))
            }
            Some((mark::STRUCT, Value::Map(entries))) => {
                DataType::Struct(entries.iter().map(|(name, value)| field(&name.to_text(), value)).collect())
            }
            Some((mark::TUPLE, Value::List(items))) => DataType::Struct(
                (1..).zip(items).map(|(at, value)| field(&format!("_{at}"), value)).collect(),
            ),
            _ => DataType::Text,
        },
    };
    Field::new(name, data_type)
}

fn marked<'a>(value: &'a Value<'_>) -> Option<(&'a str, &'a Value<'a>)> {
    match value {
        Value::Map(entries) => match &entries[..] {
            [(Value::Text(mark), value)] => Some((mark, value)),
            _ => None,
        },
        _ => None,
    }
}

/// Which of the texts each place that asks for one is given.
#[derive(Default)]
struct Choices {
    texts: RefCell<Vec<usize>>,
    asked: Cell<usize>,
}

fn sample<T: DeserializeOwned>() -> Result<T, Mismatch> {
    let choices = Choices::default();
    loop {
        let cause = match T::deserialize(Sample { choices: &choices, depth: 0 }) {
            Ok(sample) => return Ok(sample),
            Err(cause) => cause,
        };
        let mut texts = choices.texts.borrow_mut();
        match choices.asked.take().checked_sub(1).map(|last| &mut texts[last]) {
            Some(choice) if *choice + 1 < TEXTS.len() => *choice += 1,
            _ => return Err(cause),
        }
    }
}

#[derive(Clone, Copy)]
struct Sample<'a> {
    choices: &'a Choices,
    depth: usize,
}

impl Sample<'_> {
    fn inner(self) -> Result<Self, Mismatch> {
        if self.depth > 2 * MAX_DEPTH {
            return Err(Mismatch::new("it contains itself"));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

macro_rules! ones {
    ($($method:ident $visit:ident $value:expr;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            visitor.$visit($value)
        }
    )*};
}

impl<'de> Deserializer<'de> for Sample<'_> {
    type Error = Mismatch;

    ones! {
        deserialize_bool visit_bool true; deserialize_f32 visit_f32 1.0; deserialize_f64 visit_f64 1.0;
        deserialize_i8 visit_i8 1; deserialize_i16 visit_i16 1; deserialize_i32 visit_i32 1;
        deserialize_i64 visit_i64 1; deserialize_i128 visit_i128 1; deserialize_u8 visit_u8 1;
        deserialize_u16 visit_u16 1; deserialize_u32 visit_u32 1; deserialize_u64 visit_u64 1;
        deserialize_u128 visit_u128 1; deserialize_bytes visit_bytes &[1]; deserialize_byte_buf visit_bytes &[1];
    }
    serde::forward_to_deserialize_any!(char str string identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let at = self.choices.asked.replace(self.choices.asked.get() + 1);
        let mut texts = self.choices.texts.borrow_mut();
        let len = texts.len().max(at + 1);
        texts.resize(len, 0);
        visitor.visit_str(TEXTS[texts[at]])
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_some(self.inner()?)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self.inner()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_tuple(1, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_seq(SeqDeserializer::new(std::iter::repeat_n(self.inner()?, len)))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_map(MapDeserializer::new(std::iter::once((self.inner()?, self.inner()?))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let first = MapDeserializer::new(std::iter::once((0_u32, self.inner()?)));
        visitor.visit_enum(MapAccessDeserializer::new(first))
    }
}

impl<'de> IntoDeserializer<'de, Mismatch> for Sample<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
