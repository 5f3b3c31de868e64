//! Gives the rows of decoded columns to serde, on a worker.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, StringViewArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType as Arrow, Fields, TimeUnit};
use leister_core::time::TimeFormat;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

use crate::plan::Plan;
use crate::value::model::{Mismatch, NANOS, Value};

pub(super) struct Column<'a> {
    nulls: Option<&'a NullBuffer>,
    data: Data<'a>,
}

/// The usual types are read with no call.
enum Data<'a> {
    Int(&'a [i32]),
    Long(&'a [i64]),
    Double(&'a [f64]),
    Text(&'a StringViewArray),
    Decimal(&'a [i128], u8),
    Instant { ticks: &'a [i64], per_second: i64, is_local: bool },
    Other(Box<dyn Fn(usize) -> Value<'a> + 'a>),
}

pub(super) type Members<'a> = Vec<(&'a str, Column<'a>)>;

/// `arrays` are those that the plan has had read.
pub(super) fn members<'a>(fields: &'a Fields, arrays: &'a [ArrayRef], plan: &'a Plan) -> Members<'a> {
    let names: Vec<_> = match plan {
        Plan::Fields(members) => members.iter().flatten().map(|(name, plan)| (&**name, plan)).collect(),
        _ => fields.iter().map(|field| (&**field.name(), &Plan::Whole)).collect(),
    };
    names.into_iter().zip(arrays).map(|((name, plan), array)| (name, Column::new(array, plan))).collect()
}

pub(super) fn record<'a>(members: &Members<'a>, at: usize) -> Value<'a> {
    Value::Map(members.iter().map(|(name, column)| (Value::text(name), column.value(at))).collect())
}

impl<'a> Column<'a> {
    fn new(array: &'a dyn Array, plan: &'a Plan) -> Self {
        let column =
            Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), data: data(array, plan) };
        if let Plan::Time(format) = plan { column.timed(format) } else { column }
    }

    fn timed(self, format: &'a TimeFormat) -> Self {
        Self { nulls: None, data: other(move |at| self.value(at).timed(format)) }
    }

    #[inline(always)]
    fn value(&self, at: usize) -> Value<'a> {
        match self.data {
            _ if self.nulls.is_some_and(|nulls| nulls.is_null(at)) => Value::Null,
            Data::Int(numbers) => Value::Int(numbers[at].into()),
            Data::Long(numbers) => Value::Int(numbers[at]),
            Data::Double(numbers) => Value::Double(numbers[at]),
            Data::Text(texts) => Value::text(texts.value(at)),
            Data::Decimal(digits, scale) => Value::Decimal(digits[at], scale),
            Data::Instant { ticks, per_second, is_local } => {
                Value::Instant { ticks: ticks[at], per_second, is_local }
            }
            Data::Other(ref value) => value(at),
        }
    }
}

fn other<'a>(value: impl Fn(usize) -> Value<'a> + 'a) -> Data<'a> {
    Data::Other(Box::new(value))
}

fn values<P: ArrowPrimitiveType>(array: &dyn Array) -> &[P::Native] {
    array.as_primitive::<P>().values()
}

fn each<'a, P: ArrowPrimitiveType>(
    array: &'a dyn Array,
    value: impl Fn(P::Native) -> Value<'a> + 'a,
) -> Data<'a> {
    let values = values::<P>(array);
    other(move |at| value(values[at]))
}

fn data<'a>(array: &'a dyn Array, plan: &'a Plan) -> Data<'a> {
    match array.data_type() {
        Arrow::Null => other(|_| Value::Null),
        Arrow::Boolean => {
            let truths = array.as_boolean();
            other(move |at| Value::Bool(truths.value(at)))
        }
        Arrow::Int8 => each::<Int8Type>(array, |number| Value::Int(number.into())),
        Arrow::Int16 => each::<Int16Type>(array, |number| Value::Int(number.into())),
        Arrow::Int32 => Data::Int(values::<Int32Type>(array)),
        Arrow::Int64 => Data::Long(values::<Int64Type>(array)),
        Arrow::UInt8 => each::<UInt8Type>(array, |number| Value::Int(number.into())),
        Arrow::UInt16 => each::<UInt16Type>(array, |number| Value::Int(number.into())),
        Arrow::UInt32 => each::<UInt32Type>(array, |number| Value::Int(number.into())),
        Arrow::UInt64 => each::<UInt64Type>(array, |number| Value::integer(number.into())),
        Arrow::Float16 => each::<Float16Type>(array, |number| Value::Float(number.to_f32())),
        Arrow::Float32 => each::<Float32Type>(array, Value::Float),
        Arrow::Float64 => Data::Double(values::<Float64Type>(array)),
        &Arrow::Decimal128(_, scale @ 0..) => Data::Decimal(values::<Decimal128Type>(array), scale as u8),
        &Arrow::Decimal256(_, scale) => {
            each::<Decimal256Type>(array, move |digits| Value::decimal(&digits.to_be_bytes(), scale.into()))
        }
        Arrow::Utf8View => Data::Text(array.as_string_view()),
        Arrow::BinaryView => {
            let bytes = array.as_binary_view();
            other(move |at| Value::Bytes(bytes.value(at).into()))
        }
        Arrow::FixedSizeBinary(_) => {
            let bytes = array.as_fixed_size_binary();
            other(move |at| {
                bytes.value(at).try_into().map_or(Value::Bytes(bytes.value(at).into()), Value::Uuid)
            })
        }
        Arrow::Date32 => each::<Date32Type>(array, Value::Date),
        Arrow::Time32(TimeUnit::Millisecond) => {
            each::<Time32MillisecondType>(array, |millis| Value::Time(i64::from(millis) * 1_000_000))
        }
        Arrow::Time64(TimeUnit::Microsecond) => {
            each::<Time64MicrosecondType>(array, |micros| Value::Time(micros.saturating_mul(1000)))
        }
        Arrow::Time64(TimeUnit::Nanosecond) => each::<Time64NanosecondType>(array, Value::Time),
        Arrow::Timestamp(unit, zone) => {
            let (ticks, per_second) = match unit {
                TimeUnit::Second => (values::<TimestampSecondType>(array), 1),
                TimeUnit::Millisecond => (values::<TimestampMillisecondType>(array), 1000),
                TimeUnit::Microsecond => (values::<TimestampMicrosecondType>(array), 1_000_000),
                TimeUnit::Nanosecond => (values::<TimestampNanosecondType>(array), NANOS),
            };
            Data::Instant { ticks, per_second, is_local: zone.is_none() }
        }
        Arrow::Struct(fields) => {
            let members = members(fields, array.as_struct().columns(), plan);
            other(move |at| record(&members, at))
        }
        Arrow::List(_) => {
            let list = array.as_list::<i32>();
            let items = Column::new(list.values(), plan.items());
            other(move |at| Value::List(span(list.value_offsets(), at).map(|at| items.value(at)).collect()))
        }
        Arrow::Map(..) => {
            let map = array.as_map();
            let (keys, items) =
                (Column::new(map.keys(), &Plan::Whole), Column::new(map.values(), plan.items()));
            let entry = move |at| (keys.value(at), items.value(at));
            other(move |at| Value::Map(span(map.value_offsets(), at).map(&entry).collect()))
        }
        kind => other(move |_| Value::Invalid(format!("its type, {kind}, is not read"))),
    }
}

fn span(offsets: &[i32], at: usize) -> std::ops::Range<usize> {
    offsets[at] as usize..offsets[at + 1] as usize
}

/// A row that is read as a struct, with no value made of the whole.
pub(super) struct Row<'m, 'a> {
    pub members: &'m [(&'a str, Column<'a>)],
    pub at: usize,
}

impl<'de> Deserializer<'de> for Row<'_, 'de> {
    type Error = Mismatch;

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq
        tuple tuple_struct map struct enum identifier ignored_any
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_map(self)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_some(self)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }
}

impl<'de> MapAccess<'de> for Row<'_, 'de> {
    type Error = Mismatch;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        self.members.first().map(|(name, _)| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let (name, column) =
            self.members.split_off_first().ok_or_else(|| Mismatch::new("no value is left"))?;
        // These hold nothing to free, and the compiler sees their kind.
        let plain = |value| std::mem::ManuallyDrop::new(value);
        match column.data {
            _ if column.nulls.is_some_and(|nulls| nulls.is_null(self.at)) => {
                seed.deserialize(&*plain(Value::Null))
            }
            Data::Long(numbers) => seed.deserialize(&*plain(Value::Int(numbers[self.at]))),
            Data::Text(texts) => seed.deserialize(&*plain(Value::text(texts.value(self.at)))),
            Data::Other(ref value) => seed.deserialize(&value(self.at)),
            _ => seed.deserialize(&*plain(column.value(self.at))),
        }
        .map_err(|cause| cause.within(name))
    }
}
