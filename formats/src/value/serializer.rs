//! Turns a user's row into a value. Enums take the form that they have in JSON.

use serde::ser::{self, Serialize, Serializer};

use super::model::{Mismatch, Value};

type Made = Result<Value<'static>, Mismatch>;

/// Marks what the value alone does not tell, for tracing a schema.
pub(crate) mod mark {
    pub const SOME: &str = "some";
    pub const INT: &str = "int";
    pub const WIDE: &str = "wide";
    pub const BYTE: &str = "byte";
    pub const STRUCT: &str = "struct";
    pub const TUPLE: &str = "tuple";
    pub const MAP: &str = "map";
    pub const VARIANT: &str = "variant";
}

#[derive(Clone, Copy)]
pub(crate) struct ToValue {
    /// Each [mark] becomes a map of one entry, and there are no other maps but directly within those.
    pub marks: bool,
}

impl ToValue {
    fn marked(self, mark: &'static str, value: Value<'static>) -> Value<'static> {
        if self.marks { Value::Map(vec![(Value::text(mark), value)]) } else { value }
    }

    fn variant(self, name: &'static str, value: Value<'static>) -> Value<'static> {
        self.marked(mark::VARIANT, Value::Map(vec![(Value::text(name), value)]))
    }

    fn compound(
        self,
        mark: Option<&'static str>,
        variant: Option<&'static str>,
    ) -> Result<Compound, Mismatch> {
        Ok(Compound { to: self, mark, variant, items: Vec::new(), entries: Vec::new() })
    }
}

macro_rules! scalars {
    ($($method:ident($kind:ty) => |$to:pat_param, $value:ident| $body:expr;)*) => {$(
        fn $method(self, $value: $kind) -> Made {
            let $to = self;
            Ok($body)
        }
    )*};
}

impl Serializer for ToValue {
    type Ok = Value<'static>;
    type Error = Mismatch;
    type SerializeSeq = Compound;
    type SerializeTuple = Compound;
    type SerializeTupleStruct = Compound;
    type SerializeTupleVariant = Compound;
    type SerializeMap = Compound;
    type SerializeStruct = Compound;
    type SerializeStructVariant = Compound;

    scalars! {
        serialize_bool(bool) => |_, truth| Value::Bool(truth);
        serialize_u8(u8) => |to, number| to.marked(mark::BYTE, Value::Int(number.into()));
        serialize_i8(i8) => |to, number| to.marked(mark::INT, Value::Int(number.into()));
        serialize_i16(i16) => |to, number| to.marked(mark::INT, Value::Int(number.into()));
        serialize_u16(u16) => |to, number| to.marked(mark::INT, Value::Int(number.into()));
        serialize_i32(i32) => |to, number| to.marked(mark::INT, Value::Int(number.into()));
        serialize_u32(u32) => |_, number| Value::Int(number.into());
        serialize_i64(i64) => |_, number| Value::Int(number);
        serialize_u64(u64) => |_, number| Value::integer(number.into());
        serialize_i128(i128) => |to, number| to.marked(mark::WIDE, Value::integer(number));
        serialize_f32(f32) => |_, number| Value::Float(number);
        serialize_f64(f64) => |_, number| Value::Double(number);
        serialize_char(char) => |_, letter| Value::Text(letter.to_string().into());
        serialize_str(&str) => |_, text| Value::Text(text.to_owned().into());
        serialize_bytes(&[u8]) => |_, bytes| Value::Bytes(bytes.to_vec().into());
    }

    fn serialize_u128(self, number: u128) -> Made {
        i128::try_from(number)
            .map_or_else(|_| self.collect_str(&number), |number| self.serialize_i128(number))
    }

    fn serialize_none(self) -> Made {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Made {
        Ok(self.marked(mark::SOME, value.serialize(self)?))
    }

    fn serialize_unit(self) -> Made {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &str) -> Made {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &'static str) -> Made {
        Ok(Value::text(variant))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Made {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        value: &T,
    ) -> Made {
        Ok(self.variant(name, value.serialize(self)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound, Mismatch> {
        self.compound(None, None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound, Mismatch> {
        self.compound(Some(mark::TUPLE), None)
    }

    fn serialize_tuple_struct(self, _: &str, len: usize) -> Result<Compound, Mismatch> {
        self.serialize_tuple(len)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Compound, Mismatch> {
        self.compound(Some(mark::TUPLE), Some(name))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Compound, Mismatch> {
        self.compound(Some(mark::MAP), None)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Compound, Mismatch> {
        self.compound(Some(mark::STRUCT), None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Compound, Mismatch> {
        self.compound(Some(mark::STRUCT), Some(name))
    }
}

pub(crate) struct Compound {
    to: ToValue,
    mark: Option<&'static str>,
    variant: Option<&'static str>,
    items: Vec<Value<'static>>,
    entries: Vec<(Value<'static>, Value<'static>)>,
}

impl Compound {
    fn finish(self) -> Made {
        let Self { to, mark, variant, items, entries } = self;
        let value = match mark {
            None => Value::List(items),
            Some(mark::TUPLE) => to.marked(mark::TUPLE, Value::List(items)),
            Some(mark) => to.marked(mark, Value::Map(entries)),
        };
        Ok(match variant {
            Some(name) => to.variant(name, value),
            None => value,
        })
    }
}

macro_rules! compounds {
    ($($kind:ident::$method:ident($($name:ident)?) => |$this:ident, $value:ident| $body:expr;)*) => {$(
        impl ser::$kind for Compound {
            type Ok = Value<'static>;
            type Error = Mismatch;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), Mismatch> {
                let $value = value.serialize(self.to)?;
                let $this = self;
                $body;
                Ok(())
            }

            fn end(self) -> Made {
                self.finish()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() => |this, value| this.items.push(value);
    SerializeTuple::serialize_element() => |this, value| this.items.push(value);
    SerializeTupleStruct::serialize_field() => |this, value| this.items.push(value);
    SerializeTupleVariant::serialize_field() => |this, value| this.items.push(value);
    SerializeStruct::serialize_field(name) => |this, value| this.entries.push((Value::text(name), value));
    SerializeStructVariant::serialize_field(name) => |this, value| this.entries.push((Value::text(name), value));
}

impl ser::SerializeMap for Compound {
    type Ok = Value<'static>;
    type Error = Mismatch;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Mismatch> {
        self.items.push(key.serialize(self.to)?);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Mismatch> {
        self.entries.push((self.items.pop().unwrap_or(Value::Null), value.serialize(self.to)?));
        Ok(())
    }

    fn end(self) -> Made {
        self.finish()
    }
}
