//! PostgreSQL's types for ours.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use pgwire::api::Type;
use postgres_types::Kind;

use crate::syntax::types::TIMESTAMP;

/// Each with its array, its size, and its name in SQL.
pub(super) const TYPES: [(Type, Type, i64, &str); 15] = [
    (Type::BOOL, Type::BOOL_ARRAY, 1, "boolean"),
    (Type::INT2, Type::INT2_ARRAY, 2, "smallint"),
    (Type::INT4, Type::INT4_ARRAY, 4, "integer"),
    (Type::INT8, Type::INT8_ARRAY, 8, "bigint"),
    (Type::FLOAT4, Type::FLOAT4_ARRAY, 4, "real"),
    (Type::FLOAT8, Type::FLOAT8_ARRAY, 8, "double precision"),
    (Type::NUMERIC, Type::NUMERIC_ARRAY, -1, "numeric"),
    (Type::TEXT, Type::TEXT_ARRAY, -1, "text"),
    (Type::VARCHAR, Type::VARCHAR_ARRAY, -1, "character varying"),
    (Type::BYTEA, Type::BYTEA_ARRAY, -1, "bytea"),
    (Type::DATE, Type::DATE_ARRAY, 4, "date"),
    (Type::TIME, Type::TIME_ARRAY, 8, "time without time zone"),
    (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY, 8, "timestamp without time zone"),
    (Type::INTERVAL, Type::INTERVAL_ARRAY, 16, "interval"),
    (Type::JSON, Type::JSON_ARRAY, -1, "json"),
];

/// With its modifier. An array of plain values is an array, and anything else that is nested is JSON.
pub(crate) fn postgres_type(data_type: &DataType) -> (Type, i32) {
    let plain = match data_type {
        DataType::Boolean => Type::BOOL,
        DataType::Int8 | DataType::Int16 => Type::INT2,
        DataType::Int32 => Type::INT4,
        DataType::Float32 => Type::FLOAT4,
        &DataType::Decimal128(precision, scale) => {
            return (Type::NUMERIC, (i32::from(precision) << 16 | i32::from(scale.max(0))) + 4);
        }
        DataType::Binary => Type::BYTEA,
        DataType::Date32 => Type::DATE,
        DataType::Time64(_) => Type::TIME,
        DataType::Timestamp(..) => return (Type::TIMESTAMP, 3),
        DataType::Duration(_) | DataType::Interval(_) => Type::INTERVAL,
        DataType::List(item) if !item.data_type().is_nested() => {
            let item = postgres_type(item.data_type()).0;
            TYPES.into_iter().find(|it| it.0 == item).map_or(Type::JSON, |it| it.1)
        }
        _ if data_type.is_integer() => Type::INT8,
        _ if data_type.is_floating() => Type::FLOAT8,
        _ if data_type.is_nested() => Type::JSON,
        _ => Type::TEXT,
    };
    (plain, -1)
}

/// Its name in PostgreSQL's SQL, and what follows that for a column.
pub(super) fn name_of(data_type: &DataType) -> (&'static str, String) {
    let own = postgres_type(data_type).0;
    match (TYPES.into_iter().find(|it| it.0 == own || it.1 == own), data_type) {
        (Some((.., name)), DataType::Decimal128(precision, scale)) => {
            (name, format!("({precision},{scale})"))
        }
        (Some((plain, .., name)), _) => (name, if plain == own { "" } else { "[]" }.to_owned()),
        (None, _) => ("text", String::new()),
    }
}

/// `None` if the client leaves it open.
pub(crate) fn type_of_parameter(declared: &Type) -> Option<DataType> {
    if let Kind::Array(item) = declared.kind() {
        return Some(DataType::new_list(type_of_parameter(item)?, true));
    }
    Some(match *declared {
        Type::UNKNOWN => return None,
        Type::BOOL => DataType::Boolean,
        // A driver chooses the narrowest type that holds a value, so that is no reason for `$1 * $2` to overflow.
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::NUMERIC => DataType::Decimal128(38, 10),
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date32,
        Type::TIME => DataType::Time64(TimeUnit::Microsecond),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => TIMESTAMP,
        Type::INTERVAL => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => DataType::Utf8,
    })
}
