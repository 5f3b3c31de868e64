//! Matches the names of columns to the fields of a type.

use serde::de::{self, Visitor};

use crate::seed::Seed;

/// Signs that make a name mean something else: `qty %` is not `qty`.
const MEANINGFUL: &str = "%‰+±<>=≤≥";

/// What a type asks of a row.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape {
    /// The names of a struct's fields and their aliases; none for any other type.
    pub fields: &'static [&'static str],
    /// How many cells a tuple or a single value takes.
    pub cells: Option<usize>,
}

/// How closely a column's name matches a field's, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NameMatch {
    Exact,
    CaseAndSpacing,
    Punctuation,
}

pub(crate) fn name_match(column: &str, field: &str) -> Option<NameMatch> {
    fn letters(name: &str, keep: fn(&char) -> bool) -> impl Iterator<Item = char> {
        name.chars().filter(keep).flat_map(char::to_lowercase)
    }
    let alike =
        |keep| letters(field, keep).next().is_some() && letters(column, keep).eq(letters(field, keep));
    if column == field {
        Some(NameMatch::Exact)
    } else if alike(|&c| !c.is_whitespace() && c != '_' && c != '-') {
        Some(NameMatch::CaseAndSpacing)
    } else {
        alike(|&c| c.is_alphanumeric() || MEANINGFUL.contains(c)).then_some(NameMatch::Punctuation)
    }
}

/// The one variant that this text names in any case, or else the text.
pub(crate) fn variant<'a>(variants: &[&'a str], text: &'a str) -> &'a str {
    let mut alike = variants.iter().filter(|name| name.eq_ignore_ascii_case(text));
    match (alike.next(), alike.next()) {
        (Some(name), None) => name,
        _ => text,
    }
}

impl Shape {
    pub fn of<T>(seed: &impl Seed<T>) -> Self {
        let mut shape = Self::default();
        seed.probe(FieldCollector(&mut shape));
        shape
    }

    /// The field of each column. A field goes to its closest column, or to all that are equally close.
    pub(crate) fn fields_of<'a>(
        &self,
        header: impl IntoIterator<Item = &'a str>,
    ) -> Vec<Option<&'static str>> {
        let closest = |column| {
            let alike =
                self.fields.iter().enumerate().filter_map(|(at, f)| Some((name_match(column, f)?, at)));
            alike.min()
        };
        let matches: Vec<_> = header.into_iter().map(closest).collect();
        let mut best = vec![NameMatch::Punctuation; self.fields.len()];
        matches.iter().flatten().for_each(|&(name_match, at)| best[at] = best[at].min(name_match));
        let field = |(name_match, at): (NameMatch, usize)| (name_match == best[at]).then(|| self.fields[at]);
        matches.into_iter().map(|found| found.and_then(field)).collect()
    }
}

/// Notes what a type asks for, and gives it nothing.
struct FieldCollector<'a>(&'a mut Shape);

impl<'de> de::Deserializer<'de> for FieldCollector<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.deserialize_tuple(1, visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only the shape is wanted"))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0.fields = fields;
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Self::Error> {
        self.0.cells = Some(len);
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.deserialize_tuple(len, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct enum identifier ignored_any
    }
}
