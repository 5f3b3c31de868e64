//! Writes Parquet. A file cannot be read before its footer, nor added to after it, so rows are first *staged*.
//!
//! Staged rows are frames of a count, a length and so many bytes. With a count of 0 those are the schema as JSON, and
//! otherwise so many rows in Avro's encoding.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use crate::datum::{read_bytes, read_count, read_length, read_long, write_bytes, write_long};
use crate::ranged::{damaged, read_array, read_vec, within_limit};
use crate::schema::{DataType, Field, Schema};
use crate::value::model::Value;

/// A row group ends once its staged rows have so many bytes, or its columns so many values.
const GROUP_BYTES: usize = 32 << 20;
const GROUP_VALUES: usize = 2 << 20;

pub(crate) fn staged_header(schema: &Schema) -> anyhow::Result<Vec<u8>> {
    schema.check().map_err(anyhow::Error::msg)?;
    let mut header = Vec::new();
    write_staged(&mut header, 0, &serde_json::to_vec(schema)?)?;
    Ok(header)
}

pub(crate) fn write_staged(out: &mut Vec<u8>, count: usize, rows: &[u8]) -> io::Result<()> {
    write_long(out, count as i64);
    write_bytes(out, rows);
    Ok(())
}

fn read_frame(input: &mut impl Read) -> io::Result<(u64, Bytes)> {
    let count = read_length(input)?;
    let len = within_limit("a run of staged rows", read_length(input)?)?;
    Ok((count, read_vec(input, len)?.into()))
}

pub(crate) fn finish(staged: &mut dyn Read, out: &mut (dyn Write + Send)) -> io::Result<()> {
    let mut staged = BufReader::new(staged);
    let (_, header) = read_frame(&mut staged)?;
    let schema: Schema = serde_json::from_slice(&header).map_err(damaged)?;
    schema.check().map_err(damaged)?;
    let root =
        Type::group_type_builder("schema").with_fields(types(&schema.fields).map_err(unwrapped)?).build();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, Arc::new(root.map_err(unwrapped)?), Arc::new(properties))
        .map_err(unwrapped)?;
    let mut leaves: Vec<Leaf> = file.schema_descr().columns().iter().map(|_| Leaf::default()).collect();
    let mut bytes = 0;
    while !staged.fill_buf()?.is_empty() {
        let (count, frame) = read_frame(&mut staged)?;
        if count == 0 && frame != header {
            return Err(damaged("the staged rows have different schemas"));
        }
        let mut input = &frame[..];
        for _ in 0..count {
            let mut shredder = Shredder { frame: &frame, input: &mut input, leaves: &mut leaves, next: 0 };
            schema.fields.iter().try_for_each(|field| shredder.field(field, Levels::default()))?;
        }
        bytes += frame.len();
        if bytes >= GROUP_BYTES || leaves.iter().map(|leaf| leaf.defined.len()).sum::<usize>() >= GROUP_VALUES
        {
            write_group(&mut file, &mut leaves).map_err(unwrapped)?;
            bytes = 0;
        }
    }
    write_group(&mut file, &mut leaves).and_then(|()| file.close()).map(drop).map_err(unwrapped)
}

/// An error of the output keeps its kind.
fn unwrapped(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

fn types(fields: &[Field]) -> Result<Vec<TypePtr>, ParquetError> {
    fields.iter().map(|field| type_of(&field.name, field)).collect()
}

fn type_of(name: &str, field: &Field) -> Result<TypePtr, ParquetError> {
    let repetition = if field.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    let group = |name, repetition, logical, fields| {
        let group = Type::group_type_builder(name).with_repetition(repetition).with_logical_type(logical);
        group.with_fields(fields).build().map(Arc::new)
    };
    let leaf = |physical, logical| {
        Type::primitive_type_builder(name, physical).with_repetition(repetition).with_logical_type(logical)
    };
    let leaf = match &field.data_type {
        DataType::Struct(fields) => return group(name, repetition, None, types(fields)?),
        DataType::List(item) => {
            let items = group("list", Repetition::REPEATED, None, vec![type_of("element", item)?])?;
            return group(name, repetition, Some(LogicalType::List), vec![items]);
        }
        DataType::Map(item) => {
            let entry = vec![type_of("key", &key())?, type_of("value", item)?];
            let entries = group("key_value", Repetition::REPEATED, None, entry)?;
            return group(name, repetition, Some(LogicalType::Map), vec![entries]);
        }
        DataType::Boolean => leaf(Physical::BOOLEAN, None),
        DataType::Int => leaf(Physical::INT32, None),
        DataType::Long => leaf(Physical::INT64, None),
        DataType::Float => leaf(Physical::FLOAT, None),
        DataType::Double => leaf(Physical::DOUBLE, None),
        DataType::Text => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        DataType::Bytes => leaf(Physical::BYTE_ARRAY, None),
        DataType::Date => leaf(Physical::INT32, Some(LogicalType::Date)),
        DataType::Time => leaf(Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
        DataType::Timestamp => leaf(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        &DataType::Decimal { precision, scale } => {
            let logical = Some(LogicalType::decimal(scale.into(), precision.into()));
            let leaf = match precision {
                ..=9 => leaf(Physical::INT32, logical),
                10..=18 => leaf(Physical::INT64, logical),
                _ => leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(16),
            };
            leaf.with_precision(precision.into()).with_scale(scale.into())
        }
    };
    leaf.build().map(Arc::new)
}

fn key() -> Field {
    Field::new(String::new(), DataType::Text)
}

/// One column of a row group. Its values are in the list of its physical type.
#[derive(Default)]
struct Leaf {
    defined: Vec<i16>,
    repeated: Vec<i16>,
    truths: Vec<bool>,
    ints: Vec<i32>,
    longs: Vec<i64>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    bytes: Vec<ByteArray>,
    fixed: Vec<FixedLenByteArray>,
}

fn write_group<W: Write + Send>(
    file: &mut SerializedFileWriter<W>,
    leaves: &mut [Leaf],
) -> Result<(), ParquetError> {
    if leaves.iter().all(|leaf| leaf.defined.is_empty()) {
        return Ok(());
    }
    let mut group = file.next_row_group()?;
    for leaf in leaves.iter_mut().map(std::mem::take) {
        let Some(mut column) = group.next_column()? else { break };
        let (defined, repeated) = (Some(&leaf.defined[..]), Some(&leaf.repeated[..]));
        match column.untyped() {
            ColumnWriter::BoolColumnWriter(to) => to.write_batch(&leaf.truths, defined, repeated),
            ColumnWriter::Int32ColumnWriter(to) => to.write_batch(&leaf.ints, defined, repeated),
            ColumnWriter::Int64ColumnWriter(to) => to.write_batch(&leaf.longs, defined, repeated),
            ColumnWriter::FloatColumnWriter(to) => to.write_batch(&leaf.floats, defined, repeated),
            ColumnWriter::DoubleColumnWriter(to) => to.write_batch(&leaf.doubles, defined, repeated),
            ColumnWriter::ByteArrayColumnWriter(to) => to.write_batch(&leaf.bytes, defined, repeated),
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => to.write_batch(&leaf.fixed, defined, repeated),
            ColumnWriter::Int96ColumnWriter(_) => Ok(0),
        }?;
        column.close()?;
    }
    group.close().map(drop)
}

/// Parquet's definition and repetition levels of a value, and how many lists it is in.
#[derive(Clone, Copy, Default)]
struct Levels {
    defined: i16,
    repeated: i16,
    lists: i16,
}

/// Deals the values of one row to the columns.
struct Shredder<'s, 'a> {
    frame: &'a Bytes,
    input: &'s mut &'a [u8],
    leaves: &'s mut [Leaf],
    next: usize,
}

impl Shredder<'_, '_> {
    fn leaf(&mut self, levels: Levels) -> &mut Leaf {
        let leaf = &mut self.leaves[self.next];
        self.next += 1;
        leaf.defined.push(levels.defined);
        leaf.repeated.push(levels.repeated);
        leaf
    }

    fn absent(&mut self, kind: &DataType, levels: Levels) {
        match kind {
            DataType::Struct(fields) => fields.iter().for_each(|field| self.absent(&field.data_type, levels)),
            DataType::List(item) => self.absent(&item.data_type, levels),
            DataType::Map(item) => {
                self.leaf(levels);
                self.absent(&item.data_type, levels);
            }
            _ => _ = self.leaf(levels),
        }
    }

    fn field(&mut self, field: &Field, mut levels: Levels) -> io::Result<()> {
        if field.nullable && read_long(self.input)? == 0 {
            self.absent(&field.data_type, levels);
            return Ok(());
        }
        levels.defined += i16::from(field.nullable);
        match &field.data_type {
            DataType::Struct(fields) => fields.iter().try_for_each(|field| self.field(field, levels)),
            kind @ (DataType::List(item) | DataType::Map(item)) => {
                let first = self.next;
                let mut inner = Levels { defined: levels.defined + 1, lists: levels.lists + 1, ..levels };
                while let count @ 1.. = read_count(self.input)? {
                    for _ in 0..count {
                        self.next = first;
                        if matches!(kind, DataType::Map(_)) {
                            self.field(&key(), inner)?;
                        }
                        self.field(item, inner)?;
                        inner.repeated = inner.lists;
                    }
                }
                if self.next == first {
                    self.absent(kind, levels);
                }
                Ok(())
            }
            kind => self.scalar(kind, levels),
        }
    }

    fn scalar(&mut self, kind: &DataType, levels: Levels) -> io::Result<()> {
        self.leaf(levels);
        let (leaf, input) = (&mut self.leaves[self.next - 1], &mut *self.input);
        match *kind {
            DataType::Boolean => leaf.truths.push(read_array(input)? != [0]),
            DataType::Int | DataType::Date => leaf.ints.push(read_long(input)? as i32),
            DataType::Long | DataType::Time | DataType::Timestamp => leaf.longs.push(read_long(input)?),
            DataType::Float => leaf.floats.push(f32::from_le_bytes(read_array(input)?)),
            DataType::Double => leaf.doubles.push(f64::from_le_bytes(read_array(input)?)),
            DataType::Decimal { precision, .. } => match (Value::decimal(read_bytes(input)?, 0), precision) {
                (Value::Decimal(digits, _), ..=9) => leaf.ints.push(digits as i32),
                (Value::Decimal(digits, _), 10..=18) => leaf.longs.push(digits as i64),
                (Value::Decimal(digits, _), _) => leaf.fixed.push(digits.to_be_bytes().to_vec().into()),
                _ => return Err(damaged("a staged decimal is too long")),
            },
            _ => leaf.bytes.push(self.frame.slice_ref(read_bytes(input)?).into()),
        }
        Ok(())
    }
}
