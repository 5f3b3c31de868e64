//! The types of an Avro schema, and how their values are read.

use std::collections::HashMap;
use std::io;

use apache_avro::Schema as Parsed;
use apache_avro::schema::{InnerDecimalSchema, Name, UuidSchema};

use crate::datum::{read_bytes, read_count, read_length, read_long, take};
use crate::plan::{Parts, Plan};
use crate::ranged::{damaged, read_array};
use crate::schema::{DataType, Field, MAX_DEPTH, Schema};
use crate::value::model::{NANOS, Value};

/// The most values in one record. Nulls take no bytes, so its size does not bound them.
const MAX_VALUES: usize = 1 << 22;
/// How deep the values of a record may nest, counting unions.
const MAX_NESTING: usize = 128;
/// The most fields of a schema, once each named type is spelled out wherever it is used.
const MAX_FIELDS: usize = 1 << 16;

/// Types refer to each other by their places.
enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Text,
    /// With the size, if that is fixed.
    Bytes(Option<u64>),
    Decimal {
        size: Option<u64>,
        precision: i64,
        scale: i64,
    },
    BigDecimal,
    Uuid,
    Date,
    Time {
        per_second: i64,
    },
    Instant {
        per_second: i64,
        is_local: bool,
    },
    Enum(Vec<String>),
    List(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(String, usize)>),
}

pub(super) struct Types {
    all: Vec<Type>,
    /// That of the whole record.
    pub root: usize,
}

impl Types {
    pub fn parse(json: &str) -> Result<Self, String> {
        let parsed = std::panic::catch_unwind(|| Parsed::parse_str(json).map_err(|cause| cause.to_string()));
        let parsed = parsed.unwrap_or_else(|_| Err("it cannot be parsed".to_owned()));
        let mut types = Self { all: Vec::new(), root: 0 };
        let added = parsed.and_then(|parsed| types.add(&parsed, &mut HashMap::new()));
        added.map(|_| types).map_err(|cause| format!("the schema is not valid: {cause:.1000}"))
    }

    /// The earlier schemas define names that the last one uses.
    pub fn parse_last(schemas: &[String]) -> Result<Self, String> {
        let fields = (0..).zip(schemas).map(|(at, json)| format!(r#"{{"name":"_{at}","type":{json}}}"#));
        let fields = fields.collect::<Vec<_>>().join(",");
        let mut types = Self::parse(&format!(r#"{{"type":"record","name":"__all","fields":[{fields}]}}"#))?;
        if let Some(Type::Record(fields)) = types.all.first() {
            types.root = fields.last().map_or(0, |(_, last)| *last);
        }
        Ok(types)
    }

    fn add(&mut self, parsed: &Parsed, names: &mut HashMap<Name, usize>) -> Result<usize, String> {
        let at = self.all.len();
        let name = match parsed {
            Parsed::Ref { name } => {
                return names.get(name).copied().ok_or(format!("`{name}` is not defined"));
            }
            Parsed::Record(record) => Some(&record.name),
            Parsed::Enum(symbols) => Some(&symbols.name),
            Parsed::Fixed(fixed) | Parsed::Duration(fixed) | Parsed::Uuid(UuidSchema::Fixed(fixed)) => {
                Some(&fixed.name)
            }
            Parsed::Decimal(decimal) => match &decimal.inner {
                InnerDecimalSchema::Fixed(fixed) => Some(&fixed.name),
                InnerDecimalSchema::Bytes => None,
            },
            _ => None,
        };
        names.extend(name.map(|name| (name.clone(), at)));
        self.all.push(Type::Null);
        let instant = |per_second, is_local| Type::Instant { per_second, is_local };
        let mut add = |parsed| self.add(parsed, names);
        let added = match parsed {
            Parsed::Null | Parsed::Ref { .. } => Type::Null,
            Parsed::Boolean => Type::Boolean,
            Parsed::Int => Type::Int,
            Parsed::Long => Type::Long,
            Parsed::Float => Type::Float,
            Parsed::Double => Type::Double,
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Type::Text,
            Parsed::Bytes | Parsed::Uuid(UuidSchema::Bytes) => Type::Bytes(None),
            Parsed::Uuid(UuidSchema::Fixed(fixed)) if fixed.size == 16 => Type::Uuid,
            Parsed::Fixed(fixed) | Parsed::Duration(fixed) | Parsed::Uuid(UuidSchema::Fixed(fixed)) => {
                Type::Bytes(Some(fixed.size as u64))
            }
            Parsed::Decimal(decimal) => {
                let size = match &decimal.inner {
                    InnerDecimalSchema::Fixed(fixed) => Some(fixed.size as u64),
                    InnerDecimalSchema::Bytes => None,
                };
                Type::Decimal { size, precision: decimal.precision.get() as i64, scale: decimal.scale as i64 }
            }
            Parsed::BigDecimal => Type::BigDecimal,
            Parsed::Date => Type::Date,
            Parsed::TimeMillis => Type::Time { per_second: 1000 },
            Parsed::TimeMicros => Type::Time { per_second: 1_000_000 },
            Parsed::TimestampMillis => instant(1000, false),
            Parsed::TimestampMicros => instant(1_000_000, false),
            Parsed::TimestampNanos => instant(NANOS, false),
            Parsed::LocalTimestampMillis => instant(1000, true),
            Parsed::LocalTimestampMicros => instant(1_000_000, true),
            Parsed::LocalTimestampNanos => instant(NANOS, true),
            Parsed::Enum(symbols) => Type::Enum(symbols.symbols.clone()),
            Parsed::Array(array) => Type::List(add(&array.items)?),
            Parsed::Map(map) => Type::Map(add(&map.types)?),
            Parsed::Union(union) => Type::Union(union.variants().iter().map(add).collect::<Result<_, _>>()?),
            Parsed::Record(record) => {
                let fields = record.fields.iter().map(|field| Ok((field.name.clone(), add(&field.schema)?)));
                Type::Record(fields.collect::<Result<_, String>>()?)
            }
        };
        self.all[at] = added;
        Ok(at)
    }

    pub fn parts(&self, at: usize) -> Parts<'_, usize> {
        match &self.all[at] {
            Type::Record(fields) => Parts::Fields(fields.iter().map(|(name, at)| (&**name, *at)).collect()),
            Type::List(item) => Parts::List(*item),
            Type::Map(item) => Parts::Map(*item),
            Type::Union(branches) => Parts::Union(branches.clone()),
            _ => Parts::None,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        let fields = if let Type::Record(fields) = &self.all[self.root] { &fields[..] } else { &[] };
        fields.iter().map(|(name, _)| &**name)
    }

    pub fn schema(&self) -> Schema {
        match self.field("value", self.root, &mut Vec::new(), &mut { MAX_FIELDS }) {
            Field { data_type: DataType::Struct(fields), .. } => Schema::new(fields),
            single => Schema::new([single]),
        }
    }

    /// A union of several types is text, and so is a type within itself.
    fn field(&self, name: &str, at: usize, path: &mut Vec<usize>, left: &mut usize) -> Field {
        if path.contains(&at) || path.len() > MAX_DEPTH || *left == 0 {
            return Field::new(name, DataType::Text).nullable();
        }
        *left -= 1;
        path.push(at);
        let mut nullable = false;
        let mut field = |name: &str, at| self.field(name, at, path, left);
        let data_type = match &self.all[at] {
            Type::Boolean => DataType::Boolean,
            Type::Int => DataType::Int,
            Type::Long => DataType::Long,
            Type::Float => DataType::Float,
            Type::Double => DataType::Double,
            Type::Null | Type::Text | Type::Enum(_) | Type::Uuid | Type::BigDecimal => DataType::Text,
            Type::Bytes(_) => DataType::Bytes,
            Type::Decimal { precision, scale, .. } => DataType::decimal(*precision, *scale),
            Type::Date => DataType::Date,
            Type::Time { .. } => DataType::Time,
            Type::Instant { .. } => DataType::Timestamp,
            Type::List(item) => DataType::List(Box::new(field("item", *item))),
            Type::Map(item) => DataType::Map(Box::new(field("item", *item))),
            Type::Record(fields) => {
                DataType::Struct(fields.iter().map(|(name, at)| field(name, *at)).collect())
            }
            Type::Union(branches) => {
                let others: Vec<_> =
                    branches.iter().filter(|&&at| !matches!(self.all[at], Type::Null)).collect();
                nullable = others.len() < branches.len();
                if let [only] = others[..] { field(name, *only).data_type } else { DataType::Text }
            }
        };
        path.pop();
        Field { name: name.to_owned(), data_type, nullable: nullable || matches!(self.all[at], Type::Null) }
    }

    /// Reads what `plan` asks for of the next record.
    pub fn read<'a>(&'a self, input: &mut &'a [u8], plan: &'a Plan) -> io::Result<Value<'a>> {
        Reading { types: &self.all, input, values: 0 }.record(self.root, Some(plan))
    }

    /// Passes the next record, and counts its values.
    pub fn pass<'a>(&'a self, input: &mut &'a [u8]) -> io::Result<usize> {
        let mut reading = Reading { types: &self.all, input, values: 0 };
        reading.record(self.root, None)?;
        Ok(reading.values)
    }
}

struct Reading<'i, 'a> {
    types: &'a [Type],
    input: &'i mut &'a [u8],
    values: usize,
}

impl<'a> Reading<'_, 'a> {
    fn record(&mut self, root: usize, plan: Option<&'a Plan>) -> io::Result<Value<'a>> {
        self.value(root, plan, 0).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => damaged("a record ends before its schema does"),
            _ => error,
        })
    }

    fn value(&mut self, at: usize, plan: Option<&'a Plan>, depth: usize) -> io::Result<Value<'a>> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_NESTING {
            let message = format!("a record has over {MAX_VALUES} values, or nests over {MAX_NESTING} deep");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        let types = self.types;
        Ok(match &types[at] {
            Type::Union(branches) => {
                let branch = usize::try_from(read_length(self.input)?).unwrap_or(usize::MAX);
                let at = branches.get(branch).ok_or_else(|| damaged("a union has no such branch"))?;
                self.value(*at, plan.map(|plan| plan.branch(branch)), depth + 1)?
            }
            Type::Record(fields) => {
                let mut entries = Vec::with_capacity(plan.map_or(0, |_| fields.len()));
                for (place, (name, at)) in fields.iter().enumerate() {
                    let member = plan.and_then(|plan| plan.member(place, name));
                    let value = self.value(*at, member.map(|(_, plan)| plan), depth + 1)?;
                    entries.extend(member.map(|(name, _)| (Value::text(name), value)));
                }
                Value::Map(entries)
            }
            Type::List(item) => {
                let mut items = Vec::new();
                while let count @ 1.. = read_count(self.input)? {
                    for _ in 0..count {
                        let value = self.value(*item, plan.map(Plan::items), depth + 1)?;
                        items.extend(plan.map(|_| value));
                    }
                }
                Value::List(items)
            }
            Type::Map(item) => {
                let mut entries = Vec::new();
                while let count @ 1.. = read_count(self.input)? {
                    for _ in 0..count {
                        let key = read_bytes(self.input)?;
                        let value = self.value(*item, plan.map(Plan::items), depth + 1)?;
                        entries.extend(plan.map(|_| (text(key), value)));
                    }
                }
                Value::Map(entries)
            }
            Type::Text if plan.is_none() => Value::Bytes(read_bytes(self.input)?.into()),
            scalar => match (read_scalar(scalar, self.input)?, plan) {
                (value, Some(Plan::Time(format))) => value.timed(format),
                (value, _) => value,
            },
        })
    }
}

fn read_scalar<'a>(kind: &'a Type, input: &mut &'a [u8]) -> io::Result<Value<'a>> {
    let mut sized = |size| match size {
        Some(size) => take(input, size),
        None => read_bytes(input),
    };
    Ok(match *kind {
        Type::Text => text(sized(None)?),
        Type::Bytes(size) => Value::Bytes(sized(size)?.into()),
        Type::Decimal { size, scale, .. } => Value::decimal(sized(size)?, scale),
        Type::BigDecimal => {
            let inner = &mut sized(None)?;
            Value::decimal(read_bytes(inner)?, read_long(inner)?)
        }
        Type::Boolean => Value::Bool(read_array(input)? != [0]),
        Type::Int | Type::Long => Value::Int(read_long(input)?),
        Type::Float => Value::Float(f32::from_le_bytes(read_array(input)?)),
        Type::Double => Value::Double(f64::from_le_bytes(read_array(input)?)),
        Type::Uuid => Value::Uuid(read_array(input)?),
        Type::Date => {
            Value::Date(read_long(input)?.try_into().map_err(|_| damaged("a date is out of range"))?)
        }
        Type::Time { per_second } => Value::Time(read_long(input)?.saturating_mul(NANOS / per_second)),
        Type::Instant { per_second, is_local } => {
            Value::Instant { ticks: read_long(input)?, per_second, is_local }
        }
        Type::Enum(ref symbols) => {
            let symbol = usize::try_from(read_length(input)?).ok().and_then(|at| symbols.get(at));
            Value::text(symbol.ok_or_else(|| damaged("an enum has no such symbol"))?)
        }
        _ => Value::Null,
    })
}

fn text(bytes: &[u8]) -> Value<'_> {
    str::from_utf8(bytes).map_or_else(|_| Value::Invalid("it is not UTF-8".to_owned()), Value::text)
}
