//! A tuple as Storm writes it: a JSON array of its values.

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::ser::{self, Impossible};

/// A Rust tuple gives a value for each member. Anything else is one value.
pub(crate) fn to_json_row<T: Serialize>(tuple: &T) -> serde_json::Result<String> {
    let is_tuple = matches!(tuple.serialize(TupleProbe), Err(Shape::Tuple));
    if is_tuple { serde_json::to_string(tuple) } else { serde_json::to_string(&[tuple]) }
}

/// Reads a `T` from the row's only value, or else from all its values in order.
pub(crate) fn from_json_row<T: DeserializeOwned>(row: &str) -> serde_json::Result<T> {
    serde_json::from_str(row).map(|(only,)| only).or_else(|as_one| {
        let has_one_value = || serde_json::from_str::<(IgnoredAny,)>(row).is_ok();
        serde_json::from_str(row).map_err(|as_all| if has_one_value() { as_one } else { as_all })
    })
}

/// Tells a tuple from a list, which JSON writes alike, by stopping at a value's first call.
struct TupleProbe;

#[derive(Debug)]
enum Shape {
    Tuple,
    Other,
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Shape {}

impl ser::Error for Shape {
    fn custom<T>(_: T) -> Self {
        Self::Other
    }
}

type Never = Impossible<(), Shape>;

macro_rules! not_tuples {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $ok:ty;)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<$ok, Shape> {
            Err(Shape::Other)
        }
    )*};
}

impl ser::Serializer for TupleProbe {
    type Ok = ();
    type Error = Shape;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    fn serialize_tuple(self, _: usize) -> Result<Never, Shape> {
        Err(Shape::Tuple)
    }

    not_tuples! {
        serialize_bool(bool) -> ();
        serialize_i8(i8) -> ();
        serialize_i16(i16) -> ();
        serialize_i32(i32) -> ();
        serialize_i64(i64) -> ();
        serialize_u8(u8) -> ();
        serialize_u16(u16) -> ();
        serialize_u32(u32) -> ();
        serialize_u64(u64) -> ();
        serialize_f32(f32) -> ();
        serialize_f64(f64) -> ();
        serialize_char(char) -> ();
        serialize_str(&str) -> ();
        serialize_bytes(&[u8]) -> ();
        serialize_none() -> ();
        serialize_some<T>(&T) -> ();
        serialize_unit() -> ();
        serialize_unit_struct(&'static str) -> ();
        serialize_unit_variant(&'static str, u32, &'static str) -> ();
        serialize_newtype_struct<T>(&'static str, &T) -> ();
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> ();
        serialize_seq(Option<usize>) -> Never;
        serialize_tuple_struct(&'static str, usize) -> Never;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_struct(&'static str, usize) -> Never;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Never;
    }
}
