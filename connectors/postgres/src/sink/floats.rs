//! Serializes NaN and the infinities as the strings that PostgreSQL parses, where JSON would have null.

use serde::ser::{self, Serialize, Serializer};

/// Wraps a value, and in turn each serializer that the value's parts go through.
pub(super) struct NamedFloats<T>(pub T);

impl<T: Serialize + ?Sized> Serialize for NamedFloats<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(NamedFloats(serializer))
    }
}

fn name(float: f64) -> &'static str {
    match float {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

type Name = &'static str;

/// Methods that pass their arguments on, and wrap the inner value or the result.
macro_rules! forward {
    (plain $($method:ident($($argument:ident: $kind:ty),*);)*) => {$(
        fn $method(self, $($argument: $kind),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument),*)
        }
    )*};
    (inner $($method:ident($($argument:ident: $kind:ty),*);)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($argument: $kind,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument,)* &NamedFloats(value))
        }
    )*};
    (compound $($method:ident($($argument:ident: $kind:ty),*) -> $parts:ident;)*) => {$(
        type $parts = NamedFloats<S::$parts>;

        fn $method(self, $($argument: $kind),*) -> Result<Self::$parts, S::Error> {
            self.0.$method($($argument),*).map(NamedFloats)
        }
    )*};
}

impl<S: Serializer> Serializer for NamedFloats<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_f32(self, value: f32) -> Result<S::Ok, S::Error> {
        if value.is_finite() { self.0.serialize_f32(value) } else { self.0.serialize_str(name(value.into())) }
    }

    fn serialize_f64(self, value: f64) -> Result<S::Ok, S::Error> {
        if value.is_finite() { self.0.serialize_f64(value) } else { self.0.serialize_str(name(value)) }
    }

    forward! { plain
        serialize_bool(value: bool); serialize_char(value: char); serialize_str(value: &str);
        serialize_i8(value: i8); serialize_i16(value: i16); serialize_i32(value: i32);
        serialize_i64(value: i64); serialize_i128(value: i128);
        serialize_u8(value: u8); serialize_u16(value: u16); serialize_u32(value: u32);
        serialize_u64(value: u64); serialize_u128(value: u128);
        serialize_bytes(value: &[u8]); serialize_none(); serialize_unit(); serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    forward! { inner
        serialize_some();
        serialize_newtype_struct(name: Name);
        serialize_newtype_variant(name: Name, index: u32, variant: Name);
    }

    forward! { compound
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant;
    }
}

macro_rules! forward_parts {
    ($($parts:ident: $($method:ident($($key:ident)?)),+;)*) => {$(
        impl<S: ser::$parts> ser::$parts for NamedFloats<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &NamedFloats(value))
            })+

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

forward_parts! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(key);
    SerializeStructVariant: serialize_field(key);
}
