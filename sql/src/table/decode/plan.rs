//! What to read of a record, worked out once for a spout.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::DataType;
use parking_lot::Mutex;

use super::scalar::Scalar;
use super::times::Clocks;
use crate::mistake::{Mistake, Result};
use crate::syntax::types::sql_name;
use crate::table::columns::{Columns, entry_types};
use crate::table::selection::Selection;

/// How a format gives its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Json,
    Csv,
    /// Parquet, Avro or a database.
    Typed,
}

/// What a table's options say about reading its records.
#[derive(Clone)]
pub(crate) struct Rules {
    pub syntax: Syntax,
    pub clocks: Clocks,
    /// Whether a record may lack a column. By default only JSON may, and not all of them.
    pub may_lack: Option<bool>,
    /// What CSV has for NULL. An empty cell is then an empty text.
    pub null_literal: Option<String>,
}

pub(super) enum Kind {
    Scalar(Scalar),
    List(Box<Kind>),
    Map(Scalar, Box<Kind>),
    Row(Fields),
}

pub(super) struct Fields {
    pub all: Vec<Field>,
    /// Those that records hold, as formats want them.
    pub names: &'static [&'static str],
    /// The places of those, by the hashes of their folded names.
    folded: Vec<(u64, usize)>,
    /// The places of those that a record must have, or that must not be NULL.
    pub checked: Vec<usize>,
    /// A record with other fields and none of these is of some other table.
    pub needs_any: bool,
}

pub(super) struct Field {
    pub name: String,
    /// `None` if nothing reads it.
    pub kind: Option<Kind>,
    pub not_null: bool,
    /// A record must have it, if only as NULL.
    pub is_required: bool,
    /// It is in the name of a folder, and not in the record.
    pub in_path: bool,
}

/// `userId`, `user_id` and `User ID` are alike, but not `_id` and `id`.
fn fold(name: &str) -> impl Iterator<Item = char> {
    let kept = name.trim().char_indices().filter(|&(at, c)| at == 0 || !matches!(c, '_' | '-' | ' '));
    kept.flat_map(|(_, c)| c.to_lowercase())
}

fn folded_hash(name: &str) -> u64 {
    fold(name).fold(0, |hash: u64, c| hash.wrapping_mul(131).wrapping_add(c.into()))
}

/// Serde wants names that last for ever. Each list is leaked once.
fn lasting(names: Vec<&str>) -> &'static [&'static str] {
    static LISTS: Mutex<BTreeSet<&'static [&'static str]>> = Mutex::new(BTreeSet::new());
    let mut lists = LISTS.lock();
    let known = lists.iter().copied().find(|list| **list == *names);
    let list =
        known.unwrap_or_else(|| Vec::from_iter(names.iter().map(|&name| &*name.to_owned().leak())).leak());
    lists.insert(list);
    list
}

impl Fields {
    fn new(all: Vec<Field>) -> Self {
        let held = || all.iter().enumerate().filter(|(_, field)| !field.in_path);
        let mut folded = Vec::from_iter(held().map(|(at, field)| (folded_hash(&field.name), at)));
        folded.sort_unstable();
        let checked = (0..all.len()).filter(|&at| all[at].not_null || all[at].is_required).collect();
        let names = lasting(held().map(|(_, field)| &*field.name).collect());
        Self { all, names, folded, checked, needs_any: false }
    }

    pub(super) fn of_table(columns: Columns<'_>, selection: &Selection, rules: &Rules) -> Result<Self> {
        let mut planner = Planner { rules, timed: BTreeSet::new() };
        let all = columns.all.iter().enumerate().map(|(at, column)| {
            let not_null = column.not_null || columns.primary_key.contains(&at);
            // A constraint holds whichever columns the job reads.
            let selection = (!not_null).then_some(selection);
            let field = planner.field(&column.name.spelled, &column.data_type, "", &[at], selection);
            let field = field.map_err(|mistake| mistake.at(column.name.span))?;
            let in_path = columns.partitioned_by.contains(&at);
            // A header shows a misspelt column before any query reads it.
            let is_required =
                field.is_required || rules.syntax == Syntax::Csv && rules.may_lack != Some(true);
            Ok(Field { not_null, in_path, is_required: is_required && !in_path, ..field })
        });
        let fields = Self::new(all.collect::<Result<_>>()?);
        if let Some((name, ..)) = rules.clocks.fields.iter().find(|(name, ..)| !planner.timed.contains(name))
        {
            return Err(Mistake::new(format_args!(
                "'fields.{name}.format' names no TIMESTAMP or DATE of its table"
            )));
        }
        let needs_any = rules.syntax == Syntax::Json && rules.may_lack.is_none() && fields.names.len() > 1;
        Ok(Self { needs_any, ..fields })
    }

    /// The field that a key names, and whether it is spelled exactly so. `next` is the likeliest.
    #[inline]
    pub(super) fn find(&self, key: &str, next: usize) -> Option<(usize, bool)> {
        match self.all.get(next) {
            Some(field) if field.name == key && !field.in_path => Some((next, true)),
            _ => self.search(key),
        }
    }

    fn search(&self, key: &str) -> Option<(usize, bool)> {
        let hash = folded_hash(key);
        let alike = &self.folded[self.folded.partition_point(|it| it.0 < hash)..];
        let mut alike = alike.iter().take_while(|it| it.0 == hash).map(|it| it.1);
        match alike.clone().find(|&at| self.all[at].name == key) {
            Some(at) => Some((at, true)),
            None => {
                let same_letters = alike.clone().find(|&at| self.all[at].name.eq_ignore_ascii_case(key));
                same_letters
                    .or_else(|| alike.find(|&at| fold(&self.all[at].name).eq(fold(key))))
                    .map(|at| (at, false))
            }
        }
    }
}

struct Planner<'a> {
    rules: &'a Rules,
    /// The paths of the dates and times that have been met.
    timed: BTreeSet<String>,
}

impl Planner<'_> {
    /// Without a selection, all is read.
    fn field(
        &mut self,
        name: &str,
        data_type: &DataType,
        outer: &str,
        places: &[usize],
        selection: Option<&Selection>,
    ) -> Result<Field> {
        let kind = self.kind(data_type, &(outer.to_owned() + &name.to_lowercase()), places, selection);
        let kind = if selection.is_none_or(|it| it.has(places)) { Some(kind?) } else { None };
        let is_required =
            kind.is_some() && !self.rules.may_lack.unwrap_or(self.rules.syntax != Syntax::Typed);
        Ok(Field { name: name.to_owned(), kind, not_null: false, is_required, in_path: false })
    }

    fn kind(
        &mut self,
        data_type: &DataType,
        path: &str,
        places: &[usize],
        selection: Option<&Selection>,
    ) -> Result<Kind> {
        Ok(match data_type {
            DataType::List(item) => Kind::List(Box::new(self.kind(item.data_type(), path, places, None)?)),
            _ if let Some((key, value)) = entry_types(data_type) => {
                Kind::Map(self.scalar(key, path)?, Box::new(self.kind(value, path, places, None)?))
            }
            DataType::Struct(fields) => {
                let outer = format!("{path}.");
                let fields = fields.iter().enumerate().map(|(at, field)| {
                    self.field(field.name(), field.data_type(), &outer, &[places, &[at]].concat(), selection)
                });
                Kind::Row(Fields::new(fields.collect::<Result<_>>()?))
            }
            _ => Kind::Scalar(self.scalar(data_type, path)?),
        })
    }

    fn scalar(&mut self, data_type: &DataType, path: &str) -> Result<Scalar> {
        let clocks = &self.rules.clocks;
        let own = clocks.fields.iter().find(|(name, ..)| name == path);
        if matches!(data_type, DataType::Date32 | DataType::Timestamp(..)) {
            self.timed.insert(path.to_owned());
        }
        Ok(match *data_type {
            DataType::Boolean => Scalar::Bool,
            DataType::Int8 => Scalar::Int(8),
            DataType::Int16 => Scalar::Int(16),
            DataType::Int32 => Scalar::Int(32),
            DataType::Int64 => Scalar::Int(64),
            DataType::Float32 => Scalar::Real,
            DataType::Float64 => Scalar::Double,
            DataType::Decimal128(precision, scale) => Scalar::Decimal { precision, scale },
            DataType::Utf8 => Scalar::Text,
            DataType::Binary => Scalar::Bytes,
            DataType::Date32 => Scalar::Date(Box::new(own.map_or(&clocks.date, |it| &it.2).clone())),
            DataType::Time64(_) => Scalar::Time,
            DataType::Timestamp(..) => {
                Scalar::Timestamp(Box::new(own.map_or(&clocks.timestamp, |it| &it.1).clone()))
            }
            _ => {
                let message = format!("'{path}' cannot be read as {}", sql_name(data_type));
                return Err(
                    Mistake::new(message).help("declare it as VARCHAR, and CAST it in a computed column")
                );
            }
        })
    }
}
