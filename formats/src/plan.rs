//! Works out which columns of a file a type asks for, and under which names.

use std::cell::Cell;
use std::io;

use leister_core::time::TimeFormat;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};

use crate::csv::names::Shape;
use crate::options::RecordOptions;
use crate::seed::Seed;
use crate::value::model::{Mismatch, Value};

/// What lies deeper is read whole and matched by its exact names. Types that contain themselves end here.
const DEEPEST: usize = 8;

/// What to read of a value.
pub(crate) enum Plan {
    Whole,
    Time(Box<TimeFormat>),
    /// For each member of a struct that is used, the name that the type has for it.
    Fields(Vec<Option<(String, Plan)>>),
    /// For the items of a list or map.
    Items(Box<Plan>),
    Branches(Vec<Plan>),
}

/// What a type in a file consists of.
pub(crate) enum Parts<'a, N> {
    None,
    Fields(Vec<(&'a str, N)>),
    List(N),
    Map(N),
    Union(Vec<N>),
}

impl Plan {
    /// `parts` takes the file's types apart, from `root` down.
    pub fn new<'a, T, N>(
        seed: &impl Seed<T>,
        options: &RecordOptions,
        root: N,
        parts: &dyn Fn(N) -> Parts<'a, N>,
    ) -> Self {
        let want = |path: &[Step<'_>]| {
            let want = Cell::new(Want::All);
            seed.probe(Probe { path, want: &want });
            want.get()
        };
        Planner { want: &want, times: &options.times, parts }.plan(root, &[])
    }

    /// Refuses a file of some other table once, and not row by row.
    pub fn check<'a, T>(
        &self,
        seed: &impl Seed<T>,
        columns: impl Iterator<Item = &'a str>,
    ) -> io::Result<()> {
        let is_unmatched = matches!(self, Self::Fields(fields) if fields.iter().all(Option::is_none));
        if !is_unmatched || seed.probe(&Value::Map(Vec::new())) {
            return Ok(());
        }
        let columns = columns.collect::<Vec<_>>().join(", ");
        let fields = Shape::of(seed).fields.join(", ");
        let message = format!("none of its columns ({columns:.1000}) is among the fields ({fields})");
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }

    /// The name and plan of a struct's member, unless it is not used.
    #[inline]
    pub fn member<'a>(&'a self, at: usize, name: &'a str) -> Option<(&'a str, &'a Self)> {
        match self {
            Self::Fields(fields) => fields.get(at)?.as_ref().map(|(name, plan)| (&**name, plan)),
            _ => Some((name, &Self::Whole)),
        }
    }

    pub fn items(&self) -> &Self {
        if let Self::Items(plan) = self { plan } else { &Self::Whole }
    }

    pub fn branch(&self, at: usize) -> &Self {
        if let Self::Branches(plans) = self { &plans[at] } else { &Self::Whole }
    }
}

struct Planner<'p, 'a, N> {
    want: &'p dyn Fn(&[Step<'_>]) -> Want,
    times: &'p [(String, TimeFormat)],
    parts: &'p dyn Fn(N) -> Parts<'a, N>,
}

impl<N> Planner<'_, '_, N> {
    fn plan(&self, node: N, path: &[Step<'_>]) -> Plan {
        let names =
            path.iter().filter_map(|step| if let Step::Field(name) = step { Some(*name) } else { None });
        let name = names.collect::<Vec<_>>().join(".");
        let below = |node, step| self.plan(node, &[path, &[step]].concat());
        match (self.parts)(node) {
            _ if path.len() > DEEPEST => Plan::Whole,
            Parts::None => match self.times.iter().find(|(field, _)| *field == name) {
                Some((_, format)) => Plan::Time(Box::new(format.clone())),
                None => Plan::Whole,
            },
            Parts::List(item) => Plan::Items(Box::new(below(item, Step::Item))),
            Parts::Map(item) => Plan::Items(Box::new(below(item, Step::Entry))),
            Parts::Union(all) => Plan::Branches(all.into_iter().map(|node| self.plan(node, path)).collect()),
            Parts::Fields(members) => {
                let columns = members.iter().map(|(column, _)| *column);
                let names: Vec<Option<&str>> = match (self.want)(path) {
                    Want::Fields(fields) => Shape { fields, cells: None }.fields_of(columns),
                    _ if self.times.iter().any(|(field, _)| field.starts_with(&name)) => {
                        columns.map(Some).collect()
                    }
                    _ => return Plan::Whole,
                };
                let member = |(name, (_, node)): (Option<_>, _)| {
                    let step = Step::Field(name?);
                    let is_used = !matches!((self.want)(&[path, &[step]].concat()), Want::Nothing);
                    is_used.then(|| Some((str::to_owned(name?), below(node, step))))?
                };
                Plan::Fields(names.into_iter().zip(members).map(member).collect())
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Item,
    Entry,
}

#[derive(Clone, Copy)]
enum Want {
    Nothing,
    Fields(&'static [&'static str]),
    All,
}

/// Leads a type down a path, and notes what it asks for at the end.
struct Probe<'a> {
    path: &'a [Step<'a>],
    want: &'a Cell<Want>,
}

fn stop<T>() -> Result<T, Mismatch> {
    Err(Mismatch::new("only the shape is wanted"))
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Mismatch;

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct tuple
        tuple_struct enum identifier
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Mismatch> {
        stop()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Mismatch> {
        self.want.set(Want::Nothing);
        stop()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        // Whether it is there is of use, even if its content is not.
        let want = self.want;
        let is_end = self.path.is_empty();
        visitor.visit_some(self).inspect_err(|_| {
            if is_end && matches!(want.get(), Want::Nothing) {
                want.set(Want::All);
            }
        })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let [Step::Item, path @ ..] = self.path else { return stop() };
        visitor.visit_seq(SeqDeserializer::new(std::iter::once(Self { path, ..self })))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let [Step::Entry, path @ ..] = self.path else { return stop() };
        visitor.visit_map(MapDeserializer::new(std::iter::once(("", Self { path, ..self }))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.path {
            [Step::Field(name), path @ ..] => {
                return visitor
                    .visit_map(MapDeserializer::new(std::iter::once((*name, Self { path, ..self }))));
            }
            [] => self.want.set(Want::Fields(fields)),
            _ => {}
        }
        stop()
    }
}

impl<'de> IntoDeserializer<'de, Mismatch> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
