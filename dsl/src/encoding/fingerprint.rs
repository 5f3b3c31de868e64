//! Looks at a value as serde shows it, to tell whether it comes back equal from its encoding.
//!
//! Values need not implement `PartialEq`, so two are compared by a hash of what they serialize.

use serde::{Deserialize, Serialize, ser};
use xxhash_rust::xxh3::xxh3_64;

type Done = Result<(), serde::de::value::Error>;

/// The ways from the top of a value to its parts that have been met, each in the slot that it hashes to or in
/// one of the next few.
pub(crate) struct Paths(Box<[u64; 512]>);

impl Default for Paths {
    fn default() -> Self {
        Self(Box::new([0; 512]))
    }
}

impl Paths {
    /// Returns whether the path is new.
    #[inline]
    fn insert(&mut self, path: u64) -> bool {
        self.0[path as usize % 512] != path && self.insert_further(path)
    }

    /// Two paths that drove each other out would have every value read back.
    fn insert_further(&mut self, path: u64) -> bool {
        let home = path as usize % 512;
        let fitting = (home..home + 8).map(|slot| slot % 512).find(|&slot| [0, path].contains(&self.0[slot]));
        std::mem::replace(&mut self.0[fitting.unwrap_or(home)], path) != path
    }
}

/// Which kinds of 128-bit integer have been met. MessagePack stores both alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WideIntegers {
    pub signed: bool,
    pub unsigned: bool,
}

impl WideIntegers {
    pub fn absorb(&mut self, other: Self) {
        self.signed |= other.signed;
        self.unsigned |= other.unsigned;
    }
}

/// What a walk over one value found.
#[derive(Default)]
pub(crate) struct Findings {
    /// The same in any order of a collection's items, since a hash set gives them in another each time.
    pub fingerprint: u64,
    /// The value has a part on a path that was not known.
    pub novel: bool,
    pub not_finite: bool,
    /// It holds `Some` of something that is written as null.
    pub some_null: bool,
    pub wide: WideIntegers,
}

impl Findings {
    /// With `known`, it looks for new paths, and adds them. Without, it takes the fingerprint.
    #[inline]
    pub fn of<T: Serialize + ?Sized>(value: &T, known: Option<&mut Paths>) -> Self {
        let mut walk = Walk { found: Self::default(), known, path: 1, in_some: false };
        // A value that cannot be serialized has already failed to encode.
        walk.found.novel |= value.serialize(&mut walk).is_err();
        walk.found
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Bool,
    Integer,
    Wide,
    Float,
    Text,
    Bytes,
    None,
    Some,
    Unit,
    Variant,
    Collection,
    Item,
    Entry,
    Field,
    Skipped,
}

struct Walk<'a> {
    found: Findings,
    known: Option<&'a mut Paths>,
    path: u64,
    in_some: bool,
}

#[inline]
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x243f_6a88_85a3_08d3) * u128::from(b ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

impl<'a> Walk<'a> {
    /// Goes down one step, and gives the path to come back to.
    #[inline]
    fn enter(&mut self, kind: Kind, number: u64) -> u64 {
        let above = self.path;
        self.path = mix(above, number << 4 | kind as u64);
        self.in_some = false;
        match &mut self.known {
            Some(known) => self.found.novel |= known.insert(self.path),
            None => self.found.fingerprint = self.found.fingerprint.wrapping_add(self.path),
        }
        above
    }

    #[inline]
    fn leaf(&mut self, kind: Kind, content: &[u8]) -> Done {
        let number = if self.known.is_some() { 0 } else { xxh3_64(content) };
        self.path = self.enter(kind, number);
        Ok(())
    }

    #[inline]
    fn null(&mut self, kind: Kind) -> Done {
        self.found.some_null |= self.in_some;
        self.leaf(kind, &[])
    }

    #[inline]
    fn within<T: Serialize + ?Sized>(&mut self, kind: Kind, number: u64, value: &T) -> Done {
        let above = self.enter(kind, number);
        self.in_some = matches!(kind, Kind::Some);
        value.serialize(&mut *self)?;
        self.path = above;
        Ok(())
    }

    #[inline]
    fn open<'w>(&'w mut self, kind: Kind, number: u32) -> Result<Parts<'w, 'a>, serde::de::value::Error> {
        let above = self.enter(kind, number.into());
        Ok(Parts { walk: self, above, fields: 0 })
    }
}

/// The parts of a collection, tuple or struct.
struct Parts<'w, 'a> {
    walk: &'w mut Walk<'a>,
    above: u64,
    fields: u64,
}

impl Parts<'_, '_> {
    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.fields += 1;
        self.walk.within(Kind::Field, self.fields, value)
    }

    #[inline]
    fn skip(&mut self) -> Done {
        self.fields += 1;
        self.walk.path = self.walk.enter(Kind::Skipped, self.fields);
        Ok(())
    }

    #[inline]
    fn close(self) -> Done {
        self.walk.path = self.above;
        Ok(())
    }
}

macro_rules! integers {
    ($($method:ident($type:ty))+) => {$(
        #[inline]
        fn $method(self, number: $type) -> Done {
            self.leaf(Kind::Integer, &i128::from(number).to_le_bytes())
        }
    )+};
}

impl<'w, 'a> ser::Serializer for &'w mut Walk<'a> {
    type Ok = ();
    type Error = serde::de::value::Error;
    type SerializeSeq = Parts<'w, 'a>;
    type SerializeTuple = Parts<'w, 'a>;
    type SerializeTupleStruct = Parts<'w, 'a>;
    type SerializeTupleVariant = Parts<'w, 'a>;
    type SerializeMap = Parts<'w, 'a>;
    type SerializeStruct = Parts<'w, 'a>;
    type SerializeStructVariant = Parts<'w, 'a>;

    integers!(serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64));
    integers!(serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64));

    fn serialize_i128(self, number: i128) -> Done {
        self.found.wide.signed = true;
        self.leaf(Kind::Wide, &number.to_le_bytes())
    }

    fn serialize_u128(self, number: u128) -> Done {
        self.found.wide.unsigned = true;
        self.leaf(Kind::Wide, &number.to_le_bytes())
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Done {
        self.leaf(Kind::Bool, &[value.into()])
    }

    #[inline]
    fn serialize_f32(self, number: f32) -> Done {
        self.serialize_f64(number.into())
    }

    #[inline]
    fn serialize_f64(self, number: f64) -> Done {
        self.found.not_finite |= !number.is_finite();
        self.leaf(Kind::Float, &if number.is_nan() { f64::NAN } else { number }.to_le_bytes())
    }

    fn serialize_char(self, letter: char) -> Done {
        self.serialize_str(letter.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Done {
        self.leaf(Kind::Text, text.as_bytes())
    }

    #[inline]
    fn collect_str<T: std::fmt::Display + ?Sized>(self, text: &T) -> Done {
        // A path does not depend on the text, which is slow to make.
        if self.known.is_some() { self.serialize_str("") } else { self.serialize_str(&text.to_string()) }
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.leaf(Kind::Bytes, bytes)
    }

    #[inline]
    fn serialize_none(self) -> Done {
        self.null(Kind::None)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.within(Kind::Some, 0, value)
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        self.null(Kind::Unit)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Done {
        self.null(Kind::Unit)
    }

    fn serialize_unit_variant(self, _: &'static str, index: u32, _: &'static str) -> Done {
        self.open(Kind::Variant, index)?.close()
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        index: u32,
        _: &'static str,
        value: &T,
    ) -> Done {
        self.within(Kind::Variant, index.into(), value)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'w, 'a>, Self::Error> {
        self.open(Kind::Collection, 0)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Parts<'w, 'a>, Self::Error> {
        self.open(Kind::Collection, 1)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Parts<'w, 'a>, Self::Error> {
        self.open(Kind::Collection, 1)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        index: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Parts<'w, 'a>, Self::Error> {
        self.open(Kind::Variant, index)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'w, 'a>, Self::Error> {
        self.open(Kind::Collection, 2)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Parts<'w, 'a>, Self::Error> {
        self.open(Kind::Collection, 3)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        index: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Parts<'w, 'a>, Self::Error> {
        self.open(Kind::Variant, index)
    }
}

macro_rules! parts {
    ($($trait:ident { $($method:item)+ })+) => {$(
        impl ser::$trait for Parts<'_, '_> {
            type Ok = ();
            type Error = serde::de::value::Error;

            $(#[inline] $method)+

            #[inline]
            fn end(self) -> Done {
                self.close()
            }
        }
    )+};
}

parts! {
    SerializeSeq {
        fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Done {
            self.walk.within(Kind::Item, 0, item)
        }
    }
    SerializeMap {
        fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
            self.walk.within(Kind::Entry, 0, key)
        }
        fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
            self.walk.within(Kind::Entry, 1, value)
        }
    }
    SerializeTuple {
        fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done { self.field(value) }
    }
    SerializeTupleStruct {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, value: &T) -> Done { self.field(value) }
    }
    SerializeTupleVariant {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, value: &T) -> Done { self.field(value) }
    }
    SerializeStruct {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, _: &'static str, value: &T) -> Done {
            self.field(value)
        }
        fn skip_field(&mut self, _: &'static str) -> Done { self.skip() }
    }
    SerializeStructVariant {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, _: &'static str, value: &T) -> Done {
            self.field(value)
        }
        fn skip_field(&mut self, _: &'static str) -> Done { self.skip() }
    }
}
