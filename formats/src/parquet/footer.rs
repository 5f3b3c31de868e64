//! A file's footer, and the columns that it describes.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::{DataType as Arrow, Field as ArrowField, FieldRef, Fields, TimeUnit};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as Physical;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::schema::types::ColumnDescPtr;

use super::pages::within_file;
use super::thrift::check_footer;
use crate::plan::{Parts, Plan};
use crate::ranged::{RangeRead, damaged, fetch, within_limit};
use crate::schema::{DataType, Field, Schema};

pub(super) const MAGIC: &[u8; 4] = b"PAR1";
/// The footer's length, and the magic.
const TRAILER_BYTES: usize = 8;
/// Most footers come with the first request.
const TAIL_BYTES: u64 = 64 << 10;

pub(super) struct Footer {
    pub metadata: ParquetMetaData,
    /// The columns, as they are to be read.
    pub fields: Fields,
}

impl Footer {
    pub fn read(file: &dyn RangeRead) -> io::Result<Self> {
        let size = file.size();
        let tail = fetch(file, size.saturating_sub(TAIL_BYTES)..size)?;
        let (tail, len) = match tail.split_last_chunk::<TRAILER_BYTES>() {
            Some((tail, &[a, b, c, d, ref magic @ ..])) if magic == MAGIC => {
                (tail, u32::from_le_bytes([a, b, c, d]))
            }
            _ => return Err(no_footer(file)?),
        };
        let end = size - TRAILER_BYTES as u64;
        let len = within_limit("its footer", len.into())?;
        let start =
            end.checked_sub(len as u64).ok_or_else(|| damaged("its footer is longer than the file"))?;
        let bytes = match tail.len().checked_sub(len) {
            Some(at) => tail[at..].to_vec(),
            None => fetch(file, start..end)?,
        };
        check_footer(&bytes).map_err(within_file)?;
        guarded(|| {
            // Statistics are most of what would grow with the file.
            let options = ParquetMetaDataOptions::new()
                .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
                .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
                .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
            let metadata = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?;
            let columns = metadata.file_metadata().schema_descr();
            let leaves = &mut columns.columns().iter();
            let written = parquet_to_arrow_schema(columns, None)?;
            let fields = written.fields().iter().map(|field| as_read(field, leaves)).collect();
            Ok(Self { metadata, fields })
        })
    }

    pub fn schema(&self) -> Schema {
        Schema::new(self.fields.iter().map(|field| to_field(field)))
    }
}

fn no_footer(file: &dyn RangeRead) -> io::Result<io::Error> {
    let start = fetch(file, 0..file.size().min(4))?;
    Ok(match &start[..] {
        b"PARE" => io::Error::new(io::ErrorKind::Unsupported, "it is encrypted, which is not read"),
        start if MAGIC.starts_with(start) => io::Error::new(io::ErrorKind::UnexpectedEof, "it has no footer"),
        _ => damaged("it does not start as a Parquet file does"),
    })
}

/// Calls the library, which may panic at a damaged file.
pub(super) fn guarded<T>(call: impl FnOnce() -> anyhow::Result<T>) -> io::Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(call));
    outcome
        .map_or_else(|_| Err(damaged("its parts contradict each other")), |outcome| outcome.map_err(damaged))
}

/// Text stays in its page or dictionary, and Impala's and Spark's old times get a unit that reaches the year 9999.
fn as_read<'a>(field: &FieldRef, leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>) -> FieldRef {
    let kind = match field.data_type() {
        Arrow::Struct(fields) => Arrow::Struct(fields.iter().map(|field| as_read(field, leaves)).collect()),
        Arrow::List(item) => Arrow::List(as_read(item, leaves)),
        Arrow::Map(entry, sorted) => Arrow::Map(as_read(entry, leaves), *sorted),
        leaf => match (leaf, leaves.next().map(|column| column.physical_type())) {
            (Arrow::Utf8, _) => Arrow::Utf8View,
            (Arrow::Binary, _) => Arrow::BinaryView,
            (_, Some(Physical::INT96)) => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            _ => leaf.clone(),
        },
    };
    Arc::new(ArrowField::clone(field).with_data_type(kind))
}

/// A map's key and value.
fn entry_of(entry: &FieldRef) -> Option<(&FieldRef, &FieldRef)> {
    let Arrow::Struct(fields) = entry.data_type() else { return None };
    fields.first().zip(fields.get(1))
}

pub(super) fn parts(kind: &Arrow) -> Parts<'_, &Arrow> {
    match kind {
        Arrow::Struct(fields) => Parts::Fields(fields.iter().map(|f| (&**f.name(), f.data_type())).collect()),
        Arrow::List(item) => Parts::List(item.data_type()),
        Arrow::Map(entry, _) => {
            entry_of(entry).map_or(Parts::None, |(_, value)| Parts::Map(value.data_type()))
        }
        _ => Parts::None,
    }
}

/// Says of each leaf in turn whether `plan` needs it.
pub(super) fn mark_leaves(kind: &Arrow, plan: Option<&Plan>, is_root: bool, used: &mut Vec<bool>) {
    match kind {
        Arrow::Struct(fields) => {
            let member = |at| plan?.member(at, "").map(|(_, plan)| plan);
            // Only a member tells whether the struct is there.
            let needs_one = plan.is_some() && !is_root && (0..fields.len()).all(|at| member(at).is_none());
            for (at, field) in fields.iter().enumerate() {
                let plan = if needs_one && at == 0 { Some(&Plan::Whole) } else { member(at) };
                mark_leaves(field.data_type(), plan, false, used);
            }
        }
        Arrow::List(item) => mark_leaves(item.data_type(), plan.map(Plan::items), false, used),
        Arrow::Map(entry, _) => {
            if let Some((key, value)) = entry_of(entry) {
                mark_leaves(key.data_type(), plan.map(|_| &Plan::Whole), false, used);
                mark_leaves(value.data_type(), plan.map(Plan::items), false, used);
            }
        }
        _ => used.push(plan.is_some()),
    }
}

fn to_field(field: &ArrowField) -> Field {
    let item = |item: &FieldRef| Field::item(to_field(item).data_type, item.is_nullable());
    let data_type = match field.data_type() {
        Arrow::Boolean => DataType::Boolean,
        Arrow::Int8 | Arrow::Int16 | Arrow::Int32 | Arrow::UInt8 | Arrow::UInt16 => DataType::Int,
        Arrow::Int64 | Arrow::UInt32 => DataType::Long,
        Arrow::UInt64 => DataType::decimal(20, 0),
        Arrow::Float16 | Arrow::Float32 => DataType::Float,
        Arrow::Float64 => DataType::Double,
        Arrow::FixedSizeBinary(16) => DataType::Text,
        Arrow::BinaryView | Arrow::FixedSizeBinary(_) => DataType::Bytes,
        Arrow::Date32 => DataType::Date,
        Arrow::Time32(_) | Arrow::Time64(_) => DataType::Time,
        Arrow::Timestamp(..) => DataType::Timestamp,
        &(Arrow::Decimal128(precision, scale) | Arrow::Decimal256(precision, scale)) => {
            DataType::decimal(precision.into(), scale.into())
        }
        Arrow::List(items) => DataType::List(item(items)),
        Arrow::Map(entry, _) => {
            entry_of(entry).map_or(DataType::Text, |(_, value)| DataType::Map(item(value)))
        }
        Arrow::Struct(fields) => DataType::Struct(fields.iter().map(|field| to_field(field)).collect()),
        _ => DataType::Text,
    };
    Field { name: field.name().clone(), data_type, nullable: field.is_nullable() }
}
