//! Between SQL's types and those of Parquet and Avro.

use datafusion::arrow::datatypes::{DataType as Sql, Field as SqlField, TimeUnit};
use leister::format::{DataType, Field, Schema};

use super::columns::entry_types;
use super::encode::{Encoder, OPERATION};
use crate::syntax::types::TIMESTAMP;

/// Of the rows that an encoder gives.
pub(super) fn schema_of(encoder: &Encoder) -> Schema {
    let operation = encoder.style.with_operation.then(|| Field::new(OPERATION, DataType::Text));
    Schema::new(operation.into_iter().chain(encoder.columns.iter().map(|(_, name, sql)| field(name, sql))))
}

fn field(name: &str, sql: &Sql) -> Field {
    let data_type = match sql {
        Sql::Boolean => DataType::Boolean,
        Sql::Int8 | Sql::Int16 | Sql::Int32 => DataType::Int,
        Sql::Int64 => DataType::Long,
        Sql::Float32 => DataType::Float,
        Sql::Float64 => DataType::Double,
        &Sql::Decimal128(precision, scale) => DataType::Decimal { precision, scale: scale.unsigned_abs() },
        Sql::Binary => DataType::Bytes,
        Sql::Date32 => DataType::Date,
        Sql::Time64(_) => DataType::Time,
        Sql::Timestamp(..) => DataType::Timestamp,
        Sql::List(item) => DataType::List(Box::new(field("item", item.data_type()))),
        _ if let Some((_, value)) = entry_types(sql) => DataType::Map(Box::new(field("item", value))),
        Sql::Struct(fields) => {
            DataType::Struct(fields.iter().map(|it| field(it.name(), it.data_type())).collect())
        }
        _ => DataType::Text,
    };
    Field::new(name, data_type).nullable()
}

pub(super) fn sql_type(data_type: &DataType) -> Sql {
    let named = |name: &str, field: &Field| SqlField::new(name, sql_type(&field.data_type), true);
    match data_type {
        DataType::Boolean => Sql::Boolean,
        DataType::Int => Sql::Int32,
        DataType::Long => Sql::Int64,
        DataType::Float => Sql::Float32,
        DataType::Double => Sql::Float64,
        &DataType::Decimal { precision, scale } => Sql::Decimal128(precision, scale.cast_signed()),
        DataType::Bytes => Sql::Binary,
        DataType::Date => Sql::Date32,
        DataType::Time => Sql::Time64(TimeUnit::Microsecond),
        DataType::Timestamp => TIMESTAMP,
        DataType::List(item) => Sql::new_list(sql_type(&item.data_type), true),
        DataType::Map(item) => {
            let entry = vec![SqlField::new("key", Sql::Utf8, false), named("value", item)];
            Sql::Map(SqlField::new_struct("entries", entry, false).into(), false)
        }
        DataType::Struct(fields) => {
            Sql::Struct(fields.iter().map(|field| named(&field.name, field)).collect())
        }
        _ => Sql::Utf8,
    }
}
