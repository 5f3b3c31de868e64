//! Reads ordinary, valid JSON faster than `serde_json`, and gives up on all else.
//!
//! It keeps no place and makes no message, since `serde_json` then reads the text again. Whatever it does read, a type
//! sees just as `serde_json` would show it.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, MapDeserializer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::scanner::{GaveUp, Number, Scanned, Scanner};
use crate::seed::{AS_WRITTEN, Place, Seed};

/// Whether some crate has turned on `arbitrary_precision`, with which `serde_json` shows a number as its digits.
const KEEPS_DIGITS: bool = std::mem::needs_drop::<serde_json::Number>();

#[inline]
pub(super) fn read<T>(seed: &impl Seed<T>, text: &str, place: Place<'_>) -> Option<T> {
    let mut scanner = Scanner::new(text);
    GaveUp::take_mark();
    seed.read(&mut scanner, place).ok().filter(|_| !GaveUp::take_mark() && scanner.is_at_end())
}

fn float(text: &str, is_single: bool) -> Scanned<f64> {
    let float = if is_single { text.parse::<f32>().map(f64::from) } else { text.parse() };
    float.ok().filter(|float| float.is_finite()).ok_or_else(GaveUp::new)
}

#[inline]
fn visit_number<'de, V: Visitor<'de>>(
    from: &mut Scanner<'_>,
    is_single: bool,
    visitor: V,
) -> Scanned<V::Value> {
    match from.number()? {
        Number::Unsigned(number) => visitor.visit_u64(number),
        Number::Negative(number) => visitor.visit_i64(number),
        Number::Float(text) => visitor.visit_f64(float(text, is_single)?),
    }
}

macro_rules! methods {
    ($($($method:ident($($argument:ty),*))+ => |$from:pat_param, $visitor:pat_param| $body:expr;)+) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* $visitor: V) -> Scanned<V::Value> {
            let $from = self;
            $body
        }
    )+)+};
}

impl<'de> Deserializer<'de> for &mut Scanner<'de> {
    type Error = GaveUp;

    methods! {
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_f64() => |from, visitor| visit_number(from, false, visitor);
        deserialize_f32() => |from, visitor| visit_number(from, true, visitor);
        deserialize_bool() => |from, visitor| visitor.visit_bool(from.boolean()?);
        deserialize_char() deserialize_string() deserialize_identifier() => |from, visitor| from.deserialize_str(visitor);
        deserialize_unit() deserialize_unit_struct(&str) => |from, visitor| {
            from.word("null")?;
            visitor.visit_unit()
        };
        deserialize_ignored_any() => |from, visitor| {
            from.skip()?;
            visitor.visit_unit()
        };
        deserialize_tuple(usize) deserialize_tuple_struct(&str, usize) => |from, visitor| from.deserialize_seq(visitor);
        deserialize_struct(&str, &[&str]) => |from, visitor| from.deserialize_map(visitor);
        deserialize_u128() deserialize_i128() deserialize_bytes() deserialize_byte_buf() => |_, _| Err(GaveUp::new());
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        match self.peek() {
            b'"' => self.deserialize_str(visitor),
            b'{' => self.deserialize_map(visitor),
            b'[' => self.deserialize_seq(visitor),
            b't' | b'f' => self.deserialize_bool(visitor),
            b'n' => self.deserialize_unit(visitor),
            _ if KEEPS_DIGITS => Err(GaveUp::new()),
            _ => visit_number(self, false, visitor),
        }
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        match self.string()? {
            Some(text) => visitor.visit_borrowed_str(text),
            None => visitor.visit_str(&self.unescaped),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        if self.peek() != b'n' {
            return visitor.visit_some(self);
        }
        self.word("null")?;
        visitor.visit_none()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Scanned<V::Value> {
        if name == AS_WRITTEN {
            let entry = (AS_WRITTEN, BorrowedStrDeserializer::new(self.as_written()?));
            return visitor.visit_map(MapDeserializer::new(std::iter::once(entry)));
        }
        if name.starts_with('$') { Err(GaveUp::new()) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.open(b'[')?;
        let value = visitor.visit_seq(Items { from: self, is_first: true })?;
        self.close(b']')?;
        Ok(value)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.open(b'{')?;
        let value = visitor.visit_map(Items { from: self, is_first: true })?;
        self.close(b'}')?;
        Ok(value)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Scanned<V::Value> {
        if self.peek() == b'"' {
            return visitor.visit_enum(BorrowedStrDeserializer::new(self.string()?.ok_or_else(GaveUp::new)?));
        }
        self.open(b'{')?;
        let value = visitor.visit_enum(MapAccessDeserializer::new(Items { from: self, is_first: true }))?;
        self.close(b'}')?;
        Ok(value)
    }
}

/// Those of an array or an object.
struct Items<'s, 'de> {
    from: &'s mut Scanner<'de>,
    is_first: bool,
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = GaveUp;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Scanned<Option<S::Value>> {
        if !self.from.has_item(b']', &mut self.is_first)? {
            return Ok(None);
        }
        Ok(Some(seed.deserialize(&mut *self.from)?))
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = GaveUp;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Scanned<Option<S::Value>> {
        if !self.from.has_item(b'}', &mut self.is_first)? {
            return Ok(None);
        }
        if self.from.peek() != b'"' {
            return Err(GaveUp::new());
        }
        Ok(Some(seed.deserialize(&mut *self.from)?))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Scanned<S::Value> {
        self.from.expect(b':')?;
        seed.deserialize(&mut *self.from)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Deserializer};
    use serde_json::Value;
    use serde_json::value::RawValue;

    use super::{Place, SeqAccess, Visitor};

    fn read<T: DeserializeOwned>(text: &str) -> Option<T> {
        super::read(&crate::seed::Typed, text, Place::new(&"".into(), 1))
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "values are compared as printed")]
    struct Event {
        #[serde(alias = "name")]
        id: String,
        size: Option<i64>,
        #[serde(default)]
        share: (f32, f64),
        #[serde(default)]
        kinds: Vec<Kind>,
        #[serde(default, deserialize_with = "or_none")]
        wide: Option<u128>,
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "values are compared as printed")]
    enum Kind {
        Unit,
        Pair(bool, char),
        Named { at: u64 },
    }

    #[derive(Debug, Deserialize)]
    #[serde(untagged)]
    #[expect(dead_code, reason = "values are compared as printed")]
    enum Either {
        List(Vec<f64>),
        Flat {
            #[serde(flatten)]
            all: BTreeMap<String, Value>,
        },
    }

    fn or_none<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u128>, D::Error> {
        Ok(u128::deserialize(from).ok())
    }

    const VALID: [&str; 6] = [
        r#"{"id":"a rather long name, é","size":-9223372036854775808,"other":{"a":[1.5e3,null,"\n"],"b":{}}}"#,
        r#" { "name" : "\u00e9\ud83d\ude00\"\\" , "size" : null , "share" : [ 0.1 , 2.2250738585072011e-308 ] } "#,
        r#"{"id":"","kinds":["Unit",{"Unit":null},{"Pair":[true,"x"]},{"Named":{"at":18446744073709551615}}]}"#,
        r#"{"id":"a","share":[1.00000017881393432617187499,-1],"size":10}"#,
        r#"[0,-0.0,1E+2,123456789012345678901.5,1e-400,-12]"#,
        r#"{"1":2,"3":4}"#,
    ];

    /// Returns whether the quick reader took the text.
    fn agrees<T: DeserializeOwned + Debug>(text: &str) -> bool {
        let Some(quick) = read::<T>(text) else { return false };
        assert_eq!(format!("Ok({quick:?})"), format!("{:?}", serde_json::from_str::<T>(text)), "{text}");
        true
    }

    #[test]
    fn ordinary_texts_are_read() {
        assert!(VALID.iter().all(|text| agrees::<Value>(text)));
        assert!(VALID[..4].iter().all(|text| agrees::<Event>(text)));
    }

    #[test]
    fn whatever_is_read_of_a_damaged_text_is_what_serde_json_reads() {
        let mut rng = fastrand::Rng::with_seed(1);
        let parts: Vec<_> =
            r#"" \ , : { } [ ] 0 9 - + . e e999 null é \ud800 "wide":1, "#.split(' ').collect();
        let parts = [&parts[..], &[" ", "\t", "\u{1}", "\0", "!", "#"]].concat();
        for _ in 0..20_000 {
            let mut text = VALID[rng.usize(..VALID.len())].to_owned();
            for _ in 0..rng.usize(1..3) {
                let at = text.floor_char_boundary(rng.usize(..=text.len()));
                text.replace_range(
                    at..text.ceil_char_boundary(at + rng.usize(..3)),
                    parts[rng.usize(..parts.len())],
                );
            }
            agrees::<Value>(&text);
            agrees::<Event>(&text);
            agrees::<Either>(&text);
            agrees::<BTreeMap<u8, u8>>(&text);
            agrees::<Vec<Box<RawValue>>>(&text);
        }
    }

    #[test]
    fn a_visitor_that_skips_bad_items_comes_to_an_end() {
        struct Skipping;

        impl<'de> Visitor<'de> for Skipping {
            type Value = ();

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("numbers")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
                assert!((0..10).any(|_| matches!(items.next_element::<u32>(), Ok(None))));
                Ok(())
            }
        }

        impl<'de> serde::Deserialize<'de> for Skipping {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_seq(Self).map(|()| Self)
            }
        }

        assert!(read::<Skipping>(r#"[1,"x",2]"#).is_none());
    }

    #[test]
    fn a_swallowed_error_and_a_deep_text_are_left_to_serde_json() {
        #[derive(Deserialize)]
        struct Lenient(#[serde(deserialize_with = "or_empty")] String);

        fn or_empty<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
            Ok(u8::deserialize(from).map_or_else(|error| error.to_string(), |_| String::new()))
        }

        assert_eq!(read::<Lenient>("1").unwrap().0, "");
        assert!(read::<Lenient>("256").is_none());
        assert!(read::<Value>(&"[".repeat(100_000)).is_none());
        assert!(read::<serde::de::IgnoredAny>(&"[".repeat(100_000)).is_none());
    }
}
