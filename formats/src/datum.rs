//! Avro's binary encoding of a row. The rows that wait for a Parquet file are kept in it too.

use std::io::{self, Read};

use leister_core::leb128::put_number;
use leister_core::time::Timestamp;
use serde::Serialize;

use crate::number::scaled;
use crate::ranged::{damaged, read_array};
use crate::schema::{DataType, Field, Schema};
use crate::value::model::{DAY_MILLIS, Mismatch, Value};
use crate::value::serializer::ToValue;

#[inline]
pub(crate) fn read_varint(input: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = read_array(input)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(damaged("a number has too many bytes"))
}

#[inline]
pub(crate) fn read_long(input: &mut impl Read) -> io::Result<i64> {
    read_varint(input).map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

#[inline]
pub(crate) fn read_length(input: &mut impl Read) -> io::Result<u64> {
    u64::try_from(read_long(input)?).map_err(|_| damaged("a length is negative"))
}

#[inline]
pub(crate) fn take<'a>(input: &mut &'a [u8], len: u64) -> io::Result<&'a [u8]> {
    let bytes = usize::try_from(len).ok().and_then(|len| input.split_off(..len));
    bytes.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

#[inline]
pub(crate) fn read_bytes<'a>(input: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let len = read_length(input)?;
    take(input, len)
}

/// How many items the next block of a list or map has. The last block has none.
pub(crate) fn read_count(input: &mut impl Read) -> io::Result<u64> {
    let count = read_long(input)?;
    if count < 0 {
        read_long(input)?;
    }
    Ok(count.unsigned_abs())
}

pub(crate) fn write_long(out: &mut Vec<u8>, number: i64) {
    put_number(((number << 1) ^ (number >> 63)).cast_unsigned(), |byte| out.push(byte));
}

pub(crate) fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

impl Schema {
    /// Appends a row as an Avro datum.
    #[doc(hidden)]
    pub fn encode(&self, row: &impl Serialize, out: &mut Vec<u8>) -> anyhow::Result<()> {
        let value = row.serialize(ToValue { marks: false })?;
        match (&self.fields[..], &value) {
            // A row that is neither struct nor tuple has this one column.
            ([only], value) if only.name == "value" && !is_row_of_one(value, &only.data_type) => {
                write_field(out, only, value).map_err(|cause| cause.within(&only.name))?;
            }
            (fields, value) => write_struct(out, fields, value)?,
        }
        Ok(())
    }
}

fn is_row_of_one(value: &Value<'_>, column: &DataType) -> bool {
    match value {
        Value::Map(entries) => matches!(&entries[..], [(key, _)] if key.to_text() == "value"),
        Value::List(items) => match (column, &items[..]) {
            (DataType::List(_) | DataType::Bytes, [item]) => {
                matches!(item, Value::Null | Value::List(_) | Value::Bytes(_))
            }
            (_, items) => items.len() == 1,
        },
        _ => false,
    }
}

fn write_struct(out: &mut Vec<u8>, fields: &[Field], value: &Value<'_>) -> Result<(), Mismatch> {
    let mut write = |field: &Field, value: &Value<'_>| {
        write_field(out, field, value).map_err(|cause| cause.within(&field.name))
    };
    match value {
        Value::List(items) if items.len() == fields.len() => {
            fields.iter().zip(items).try_for_each(|(field, item)| write(field, item))
        }
        Value::Map(entries) => {
            let mut found = 0;
            for (at, field) in fields.iter().enumerate() {
                let mut likeliest_first = entries.get(at).into_iter().chain(entries);
                let entry = likeliest_first.find(|(key, _)| key.to_text() == field.name);
                found += usize::from(entry.is_some());
                write(field, entry.map_or(&Value::Null, |(_, value)| value))?;
            }
            let is_unknown = |key: &&Value<'_>| fields.iter().all(|field| key.to_text() != field.name);
            match (found < entries.len()).then(|| entries.iter().map(|(key, _)| key).find(is_unknown)) {
                Some(Some(key)) => Err(Mismatch::new("the schema does not have it").within(&key.to_text())),
                _ => Ok(()),
            }
        }
        _ => {
            Err(Mismatch::new(format_args!("{:.200} does not have {} fields", value.sample(), fields.len())))
        }
    }
}

fn write_field(out: &mut Vec<u8>, field: &Field, value: &Value<'_>) -> Result<(), Mismatch> {
    let is_null = matches!(value, Value::Null);
    if field.nullable {
        write_long(out, (!is_null).into());
    }
    match (&field.data_type, value) {
        (_, Value::Null) if field.nullable => {}
        (_, Value::Null) => return Err(Mismatch::new("it has no value, and is not nullable")),
        (DataType::Struct(fields), _) => write_struct(out, fields, value)?,
        (DataType::List(item), Value::List(items)) => {
            write_long(out, items.len() as i64);
            items.iter().try_for_each(|value| write_field(out, item, value))?;
            out.extend((!items.is_empty()).then_some(0));
        }
        (DataType::Map(item), Value::Map(entries)) => {
            write_long(out, entries.len() as i64);
            for (key, value) in entries {
                write_bytes(out, key.to_text().as_bytes());
                write_field(out, item, value)?;
            }
            out.extend((!entries.is_empty()).then_some(0));
        }
        (kind, _) => write_scalar(out, kind, value).ok_or_else(|| {
            Mismatch::new(format_args!("`{:.200}` does not fit the type {kind:?}", value.sample()))
        })?,
    }
    Ok(())
}

fn write_scalar(out: &mut Vec<u8>, kind: &DataType, value: &Value<'_>) -> Option<()> {
    let float = || match *value {
        Value::Double(number) => Some(number),
        Value::Float(number) => Some(number.into()),
        Value::Int(number) => Some(number as f64),
        Value::Decimal(digits, 0) => Some(digits as f64),
        _ => None,
    };
    match (kind, value) {
        (DataType::Boolean, &Value::Bool(truth)) => out.push(truth.into()),
        (DataType::Int, &Value::Int(number)) => write_long(out, i32::try_from(number).ok()?.into()),
        (DataType::Long, &Value::Int(number)) => write_long(out, number),
        (DataType::Float, _) => out.extend((float()? as f32).to_le_bytes()),
        (DataType::Double, _) => out.extend(float()?.to_le_bytes()),
        (DataType::Text, Value::Bytes(bytes)) => write_bytes(out, str::from_utf8(bytes).ok()?.as_bytes()),
        (DataType::Text, _) | (DataType::Bytes, Value::Text(_)) => {
            write_bytes(out, value.to_text().as_bytes())
        }
        (DataType::Bytes, Value::Bytes(bytes)) => write_bytes(out, bytes),
        (DataType::Bytes, Value::List(items)) => {
            let byte =
                |item: &Value<'_>| if let Value::Int(byte) = *item { u8::try_from(byte).ok() } else { None };
            write_bytes(out, &items.iter().map(byte).collect::<Option<Vec<_>>>()?);
        }
        (DataType::Date, Value::Text(text)) => {
            let micros = micros(text).or_else(|| micros(&format!("{text}T00:00:00Z")))?;
            write_long(out, micros.div_euclid(1000 * DAY_MILLIS));
        }
        (DataType::Time, Value::Text(text)) => write_long(out, micros(&format!("1970-01-01T{text}Z"))?),
        (DataType::Timestamp, Value::Text(text)) => {
            write_long(out, micros(text).or_else(|| micros(&format!("{text}Z")))?);
        }
        (&DataType::Decimal { precision, scale }, _) => {
            let text = match value {
                Value::Float(_) | Value::Double(_) => format!("{:.1$}", float()?, scale.into()).into(),
                _ => value.to_text(),
            };
            let fits = |digits: i128| digits.unsigned_abs() < 10_u128.pow(precision.into());
            let (digits, _) =
                scaled(&text, scale.into()).filter(|&(digits, is_exact)| is_exact && fits(digits))?;
            let sign_bits = if digits < 0 { digits.leading_ones() } else { digits.leading_zeros() };
            write_bytes(out, &digits.to_be_bytes()[(sign_bits as usize - 1) / 8..]);
        }
        _ => return None,
    }
    Some(())
}

/// The microseconds since 1970 of a time in RFC 3339.
fn micros(text: &str) -> Option<i64> {
    let millis = text.parse::<Timestamp>().ok()?.as_millis();
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let digits = fraction.bytes().take_while(u8::is_ascii_digit).chain(std::iter::repeat(b'0'));
    digits
        .skip(3)
        .take(3)
        .try_fold(millis, |time, digit| time.checked_mul(10)?.checked_add((digit - b'0').into()))
}
