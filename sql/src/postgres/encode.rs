//! Rows in PostgreSQL's text and binary formats.

use bytes::{BufMut, BytesMut};
use datafusion::arrow::datatypes::DataType;
use pgwire::api::Type;
use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::data::{DataRow, FORMAT_CODE_BINARY, FieldDescription, RowDescription};
use postgres_types::Kind;

use super::error::{Error, INVALID_VALUE, Result};
use crate::read::{Column, json, postgres_type, text};
use crate::row::{Cell, Row};

/// From 1970 to 2000, where PostgreSQL's times begin.
pub(super) const EPOCH_DAYS: i64 = 10_957;
pub(super) const EPOCH_MILLIS: i64 = EPOCH_DAYS * 86_400_000;
pub(super) const NEGATIVE: u16 = 0x4000;

/// One code for each value, one for all, or none for text.
#[derive(Clone, Default)]
pub(super) struct Formats(pub Vec<i16>);

impl Formats {
    pub(super) fn is_binary(&self, at: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { at }) == Some(&FORMAT_CODE_BINARY)
    }
}

pub(super) fn row_description(columns: &[Column], formats: &Formats) -> PgWireBackendMessage {
    let fields = columns.iter().enumerate().map(|(at, column)| {
        let (own, modifier) = postgres_type(&column.data_type);
        let name = column.name.replace('\0', " ");
        FieldDescription::new(name, 0, 0, own.oid(), -1, modifier, formats.is_binary(at).into())
    });
    PgWireBackendMessage::RowDescription(RowDescription::new(fields.collect()))
}

pub(super) fn data_row(
    row: &Row,
    columns: &[Column],
    types: &[Type],
    formats: &Formats,
) -> Result<PgWireBackendMessage> {
    let mut out = BytesMut::new();
    for (at, cell) in row.cells().iter().take(columns.len()).enumerate() {
        let Column { name, data_type } = &columns[at];
        value(cell, data_type, &types[at], formats.is_binary(at), &mut out).ok_or_else(|| {
            Error::new(
                INVALID_VALUE,
                format_args!("a value of the column '{name}' does not fit the type {}", types[at]),
            )
        })?;
    }
    Ok(PgWireBackendMessage::DataRow(DataRow::new(out, columns.len() as i16)))
}

/// Writes its length and its bytes.
fn value(
    cell: Cell<'_>,
    data_type: &DataType,
    own: &Type,
    is_binary: bool,
    out: &mut BytesMut,
) -> Option<()> {
    let start = out.len();
    out.put_i32(-1);
    if cell == Cell::Null {
        return Some(());
    }
    if is_binary {
        binary(cell, data_type, own, out)?;
    } else {
        out.put_slice(as_text(cell, data_type, own)?.as_bytes());
    }
    let length = i32::try_from(out.len() - start - 4).ok()?;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Some(())
}

fn as_text(cell: Cell<'_>, data_type: &DataType, own: &Type) -> Option<String> {
    match (cell, data_type, own.kind()) {
        _ if *own == Type::JSON => Some(json(cell, data_type)),
        (Cell::Bool(truth), ..) => Some(if truth { "t" } else { "f" }.to_owned()),
        (Cell::List(items), DataType::List(item), Kind::Array(member)) => {
            let is_special = |c: char| c.is_whitespace() || "{},\"\\".contains(c);
            let items = items.iter().map(|cell| match as_text(cell, item.data_type(), member) {
                Some(text)
                    if text.is_empty() || text.contains(is_special) || text.eq_ignore_ascii_case("null") =>
                {
                    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                }
                text => text.unwrap_or_else(|| "NULL".to_owned()),
            });
            Some(format!("{{{}}}", Vec::from_iter(items).join(",")))
        }
        _ => text(cell, data_type),
    }
}

fn binary(cell: Cell<'_>, data_type: &DataType, own: &Type, out: &mut BytesMut) -> Option<()> {
    match (cell, own) {
        (_, &Type::TEXT | &Type::JSON) => out.put_slice(as_text(cell, data_type, own)?.as_bytes()),
        (Cell::Int(_) | Cell::Decimal { .. }, &Type::NUMERIC) => numeric(&text(cell, data_type)?, out)?,
        (Cell::Bool(truth), &Type::BOOL) => out.put_u8(truth.into()),
        (Cell::Int(number), &Type::INT2) => out.put_i16(number.try_into().ok()?),
        (Cell::Int(number), &Type::INT4) => out.put_i32(number.try_into().ok()?),
        (Cell::Int(number), &Type::INT8) | (Cell::Time(number), &Type::TIME) => out.put_i64(number),
        (Cell::Float(float), &Type::FLOAT4) => out.put_f32(float as f32),
        (Cell::Float(float), &Type::FLOAT8) => out.put_f64(float),
        (Cell::Bytes(bytes), &Type::BYTEA) => out.put_slice(bytes),
        (Cell::Date(days), &Type::DATE) => out.put_i32((days - EPOCH_DAYS).try_into().ok()?),
        (Cell::Timestamp(millis), &Type::TIMESTAMP) => {
            out.put_i64(millis.checked_sub(EPOCH_MILLIS)?.checked_mul(1000)?)
        }
        (Cell::Interval { months, days, micros }, &Type::INTERVAL) => {
            out.put_i64(micros);
            out.put_i32(days);
            out.put_i32(months);
        }
        (Cell::List(items), _) => {
            let (DataType::List(item), Kind::Array(member)) = (data_type, own.kind()) else { return None };
            let count = u32::try_from(items.raw().count()).ok()?;
            let has_null = items.raw().any(|item| item.is_null());
            let header = [count.min(1), has_null.into(), member.oid(), count, 1];
            header[..if count == 0 { 3 } else { 5 }].iter().for_each(|&number| out.put_u32(number));
            items.iter().try_for_each(|cell| value(cell, item.data_type(), member, true, out))?;
        }
        _ => return None,
    }
    Some(())
}

/// Digits in base 10,000, from decimal ones.
fn numeric(text: &str, out: &mut BytesMut) -> Option<()> {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let [before, after] = [whole, fraction].map(|digits| digits.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let digits: Vec<u16> =
        (0..padded.len()).step_by(4).map(|at| padded[at..at + 4].parse().ok()).collect::<Option<_>>()?;
    let first = digits.iter().position(|&digit| digit != 0).unwrap_or(0);
    let end = digits.iter().rposition(|&digit| digit != 0).map_or(0, |last| last + 1);
    out.put_u16((end - first) as u16);
    out.put_i16((before / 4) as i16 - 1 - first as i16);
    out.put_u16(if unsigned.len() < text.len() { NEGATIVE } else { 0 });
    out.put_u16(fraction.len() as u16);
    digits[first..end].iter().for_each(|&digit| out.put_u16(digit));
    Some(())
}
