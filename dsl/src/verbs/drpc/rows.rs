//! A reply as Storm writes it: a JSON array with an array for each tuple.

use serde::Serialize;
use serde::ser::{self, Impossible};

use crate::tuples::{AnyValue, unbox};
use crate::{Error, ErrorKind};

pub(super) fn to_json<T: Serialize + 'static>(rows: AnyValue, max_bytes: usize) -> Result<String, Error> {
    let mut json = String::from("[");
    for (index, tuple) in unbox::<Vec<T>>(rows).iter().enumerate() {
        let is_tuple = matches!(tuple.serialize(TupleProbe), Err(Shape::Tuple));
        let row = if is_tuple { serde_json::to_string(tuple) } else { serde_json::to_string(&[tuple]) };
        let row =
            row.map_err(|cause| Error::new(ErrorKind::Failed, format!("a row is not JSON: {cause}")))?;
        json.extend([if index == 0 { "" } else { "," }, &row]);
        if json.len() >= max_bytes {
            let message =
                format!("the reply is over the limit of {max_bytes} bytes; raise `max_reply_bytes`");
            return Err(Error::new(ErrorKind::Input, message));
        }
    }
    Ok(json + "]")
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
