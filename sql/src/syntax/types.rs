//! SQL's types as Arrow's, and back.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion::sql::sqlparser::ast::{ArrayElemTypeDef, DataType as Sql, ExactNumberInfo};

use super::limits::TYPE_DEPTH;
use crate::mistake::{Mistake, Result};

/// Every time is in UTC, and in milliseconds, as the library's are.
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);

/// The fields of a `ROW` keep their spelling.
pub(crate) fn arrow_type(sql: &Sql) -> Result<DataType> {
    type_at(sql, 0)
}

fn too_deep() -> Mistake {
    Mistake::new(format_args!("a type is nested more than {TYPE_DEPTH} deep"))
}

/// Values are read and written by recursion, on the workers' own stacks.
pub(crate) fn check_nesting(data_type: &DataType, depth: usize) -> Result<()> {
    match data_type {
        _ if depth > TYPE_DEPTH => Err(too_deep()),
        DataType::List(item) | DataType::LargeList(item) => check_nesting(item.data_type(), depth + 1),
        DataType::Map(entry, _) => check_nesting(entry.data_type(), depth),
        DataType::Struct(fields) => fields.iter().try_for_each(|it| check_nesting(it.data_type(), depth + 1)),
        _ => Ok(()),
    }
}

fn type_at(sql: &Sql, depth: usize) -> Result<DataType> {
    if depth > TYPE_DEPTH {
        return Err(too_deep());
    }
    let arrow_type = |inner: &Sql| type_at(inner, depth + 1);
    let timestamp = |precision: Option<u64>| match precision {
        Some(4..) => Err(Mistake::new("times are kept to the millisecond")
            .help("write TIMESTAMP(3)")
            .near(&["timestamp"])),
        _ => Ok(TIMESTAMP),
    };
    Ok(match sql {
        Sql::Bool | Sql::Boolean => DataType::Boolean,
        Sql::TinyInt(_) => DataType::Int8,
        Sql::SmallInt(_) | Sql::Int2(_) => DataType::Int16,
        Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) => DataType::Int32,
        Sql::BigInt(_) | Sql::Int8(_) => DataType::Int64,
        Sql::Real | Sql::Float4 => DataType::Float32,
        Sql::Float(_) | Sql::Float8 | Sql::Double(_) | Sql::DoublePrecision => DataType::Float64,
        Sql::Decimal(digits) | Sql::Numeric(digits) | Sql::Dec(digits) => match *digits {
            ExactNumberInfo::None => DataType::Decimal128(38, 10),
            ExactNumberInfo::Precision(precision @ 1..=38) => DataType::Decimal128(precision as u8, 0),
            ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale @ 0..)
                if scale as u64 <= precision =>
            {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            _ => {
                return Err(Mistake::new(format_args!(
                    "{sql} must have 1 to 38 digits, and a scale within those"
                ))
                .near(&["decimal", "numeric", "dec"]));
            }
        },
        Sql::Text
        | Sql::String(_)
        | Sql::Varchar(_)
        | Sql::Char(_)
        | Sql::Character(_)
        | Sql::CharacterVarying(_)
        | Sql::Uuid => DataType::Utf8,
        Sql::Bytea | Sql::Bytes(_) | Sql::Binary(_) | Sql::Varbinary(_) => DataType::Binary,
        Sql::Date => DataType::Date32,
        Sql::Time(..) => DataType::Time64(TimeUnit::Microsecond),
        Sql::Timestamp(precision, _) | Sql::Datetime(precision) => timestamp(*precision)?,
        Sql::Custom(name, precision) if name.to_string().eq_ignore_ascii_case("timestamp_ltz") => {
            timestamp(precision.first().and_then(|digits| digits.parse().ok()))?
        }
        Sql::Interval { .. } => DataType::Interval(IntervalUnit::MonthDayNano),
        Sql::Array(ArrayElemTypeDef::AngleBracket(item) | ArrayElemTypeDef::SquareBracket(item, _)) => {
            DataType::new_list(arrow_type(item)?, true)
        }
        Sql::Map(key, value, ..) => {
            let entry = vec![
                Field::new("key", arrow_type(key)?, false),
                Field::new("value", arrow_type(value)?, true),
            ];
            DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
        }
        Sql::Struct(fields, _) => {
            let fields = fields.iter().map(|field| {
                let name = field
                    .field_name
                    .as_ref()
                    .ok_or_else(|| Mistake::new("each field of a ROW needs a name"))?;
                Ok(Field::new(&name.value, arrow_type(&field.field_type)?, true))
            });
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        _ => {
            let name = sql.to_string();
            return Err(Mistake::new(format_args!("there is no type {name}")).near(&[&name]).help(
                "the types are BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL(p, s), VARCHAR, BYTES, DATE, TIME, TIMESTAMP, ARRAY<t>, \
                 MAP<k, v> and ROW<name t, …>",
            ));
        }
    })
}

/// The same type, with the fields of each `ROW` renamed.
pub(crate) fn renamed(data_type: &DataType, rename: &mut dyn FnMut(&str) -> String) -> DataType {
    let mut inner =
        |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(renamed(field.data_type(), rename)));
    match data_type {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entry, sorted) => {
            let DataType::Struct(both) = entry.data_type() else { return data_type.clone() };
            DataType::Map(
                Arc::new(Field::new_struct(entry.name(), Vec::from_iter(both.iter().map(inner)), false)),
                *sorted,
            )
        }
        DataType::Struct(fields) => {
            let field =
                |field: &FieldRef| Field::new(rename(field.name()), renamed(field.data_type(), rename), true);
            DataType::Struct(fields.iter().map(field).collect())
        }
        other => other.clone(),
    }
}

/// For messages and stored descriptions.
pub(crate) fn sql_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Null => "NULL",
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 | DataType::UInt8 => "SMALLINT",
        DataType::Int32 | DataType::UInt16 => "INT",
        DataType::Int64 | DataType::UInt32 | DataType::UInt64 => "BIGINT",
        DataType::Float16 | DataType::Float32 => "REAL",
        DataType::Float64 => "DOUBLE",
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "VARCHAR",
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            "BYTES"
        }
        DataType::Date32 | DataType::Date64 => "DATE",
        DataType::Time32(_) | DataType::Time64(_) => "TIME",
        DataType::Timestamp(..) => "TIMESTAMP",
        DataType::Duration(_) | DataType::Interval(_) => "INTERVAL",
        DataType::Decimal128(precision, scale) => return format!("DECIMAL({precision}, {scale})"),
        DataType::List(item) | DataType::LargeList(item) => {
            return format!("ARRAY<{}>", sql_name(item.data_type()));
        }
        DataType::Map(entry, _) if let DataType::Struct(both) = entry.data_type() => {
            return format!(
                "MAP<{}>",
                Vec::from_iter(both.iter().map(|it| sql_name(it.data_type()))).join(", ")
            );
        }
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|field| format!("{} {}", field.name(), sql_name(field.data_type())));
            return format!("ROW<{}>", Vec::from_iter(fields).join(", "));
        }
        other => return other.to_string(),
    }
    .to_owned()
}
