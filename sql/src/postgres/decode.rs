//! Parameters from PostgreSQL's text and binary formats.

use bytes::Buf;
use datafusion::arrow::datatypes::DataType;
use pgwire::api::Type;
use postgres_types::Kind;

use super::encode::{EPOCH_DAYS, EPOCH_MILLIS, NEGATIVE};
use super::error::{Error, INVALID_VALUE, Result};
use crate::read::{Parameter, text};
use crate::row::Cell;

/// `at` counts from 0.
pub(super) fn parameter(at: usize, value: Option<&[u8]>, own: &Type, is_binary: bool) -> Result<Parameter> {
    let parameter = match value {
        None => Some(Parameter::Null),
        Some(bytes) if is_binary => from_binary(bytes, own),
        Some(bytes) => str::from_utf8(bytes).ok().and_then(|text| from_text(text, own)),
    };
    parameter.ok_or_else(|| Error::new(INVALID_VALUE, format_args!("${} cannot be read as {own}", at + 1)))
}

fn from_text(text: &str, own: &Type) -> Option<Parameter> {
    Some(match own {
        _ if let Kind::Array(member) = own.kind() => Parameter::List(items(text, member)?),
        &Type::BYTEA => Parameter::Bytes(match text.strip_prefix("\\x") {
            Some(digits) => hex::decode(digits).ok()?,
            None if text.contains('\\') => return None,
            None => text.into(),
        }),
        &Type::INTERVAL => Parameter::Text(Vec::from_iter(text.split_whitespace().map(in_units)).join(" ")),
        // JDBC adds the client's offset.
        &Type::DATE | &Type::TIME => Parameter::Text(without_offset(text, own).to_owned()),
        _ => Parameter::Text(text.to_owned()),
    })
}

/// Arrow reads `1 hours 2 minutes 3 seconds`, and not `1:02:03`.
fn in_units(word: &str) -> String {
    if !word.contains(':') {
        return word.to_owned();
    }
    let sign = if word.starts_with('-') { "-" } else { "" };
    let parts = word.trim_start_matches(['+', '-']).splitn(3, ':').zip(["hours", "minutes", "seconds"]);
    Vec::from_iter(parts.map(|(number, unit)| format!("{sign}{number} {unit}"))).join(" ")
}

fn without_offset<'a>(text: &'a str, own: &Type) -> &'a str {
    let signs: &[char] = if *own == Type::DATE { &[' '] } else { &['+', '-'] };
    text.trim().split(signs).next().unwrap_or_default()
}

/// Reads an array of one dimension, such as `{a,"b c",NULL}`.
fn items(text: &str, member: &Type) -> Option<Vec<Parameter>> {
    let inner = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut items, mut item, mut is_quoted, mut was_quoted) = (Vec::new(), String::new(), false, false);
    let mut chars = inner.chars().chain((!inner.is_empty()).then_some(','));
    while let Some(c) = chars.next() {
        match c {
            '\\' => item.push(chars.next()?),
            '"' => (is_quoted, was_quoted) = (!is_quoted, true),
            _ if is_quoted => item.push(c),
            '{' | '}' => return None,
            ',' => {
                items.push(match if was_quoted { &item[..] } else { item.trim_end() } {
                    bare if !was_quoted && bare.eq_ignore_ascii_case("null") => Parameter::Null,
                    text => from_text(text, member)?,
                });
                (item, was_quoted) = (String::new(), false);
            }
            _ if c.is_whitespace() && (was_quoted || item.is_empty()) => {}
            _ => item.push(c),
        }
    }
    (!is_quoted).then_some(items)
}

fn from_binary(mut bytes: &[u8], own: &Type) -> Option<Parameter> {
    let cell = match *own {
        Type::BOOL => Cell::Bool(bytes.try_get_u8().ok()? != 0),
        Type::INT2 => Cell::Int(bytes.try_get_i16().ok()?.into()),
        Type::INT4 => Cell::Int(bytes.try_get_i32().ok()?.into()),
        Type::OID => Cell::Int(bytes.try_get_u32().ok()?.into()),
        Type::INT8 => Cell::Int(bytes.try_get_i64().ok()?),
        Type::FLOAT4 => Cell::Float(bytes.try_get_f32().ok()?.into()),
        Type::FLOAT8 => Cell::Float(bytes.try_get_f64().ok()?),
        Type::DATE => Cell::Date(i64::from(bytes.try_get_i32().ok()?) + EPOCH_DAYS),
        Type::TIME => Cell::Time(bytes.try_get_i64().ok()?),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            Cell::Timestamp(bytes.try_get_i64().ok()?.div_euclid(1000) + EPOCH_MILLIS)
        }
        Type::INTERVAL => {
            let (micros, days, months) =
                (bytes.try_get_i64().ok()?, bytes.try_get_i32().ok()?, bytes.try_get_i32().ok()?);
            return Some(Parameter::Text(format!("{months} months {days} days {micros} microseconds")));
        }
        Type::NUMERIC => return numeric(bytes).map(Parameter::Text),
        Type::UUID => {
            let hex = format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?));
            return Some(Parameter::Text(
                [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-"),
            ));
        }
        Type::BYTEA => return Some(Parameter::Bytes(bytes.to_vec())),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON => {
            return Some(Parameter::Text(str::from_utf8(bytes).ok()?.to_owned()));
        }
        _ => {
            let Kind::Array(member) = own.kind() else { return None };
            return array(bytes, member).map(Parameter::List);
        }
    };
    text(cell, &DataType::Null).filter(|_| bytes.is_empty()).map(Parameter::Text)
}

fn array(mut bytes: &[u8], member: &Type) -> Option<Vec<Parameter>> {
    let count = match bytes.try_get_u32().ok()? {
        0 => return Some(Vec::new()),
        // The flags and the member's type come before the length, and the first index after it.
        1 => (&bytes.split_off(..16)?[8..]).get_u32(),
        _ => return None,
    };
    let item = |_| match usize::try_from(bytes.try_get_i32().ok()?) {
        Ok(length) => from_binary(bytes.split_off(..length)?, member),
        Err(_) => Some(Parameter::Null),
    };
    (0..count).map(item).collect()
}

fn numeric(mut bytes: &[u8]) -> Option<String> {
    let (count, weight) = (bytes.try_get_u16().ok()?, bytes.try_get_i16().ok()?);
    let (sign, scale) = (bytes.try_get_u16().ok()?, bytes.try_get_u16().ok()?);
    if !matches!(sign, 0 | NEGATIVE) || !(-20..20).contains(&weight) || scale > 80 {
        return None;
    }
    let digits: Vec<_> =
        (0..count).map(|_| bytes.try_get_u16().ok().filter(|&it| it < 10_000)).collect::<Option<_>>()?;
    let digit = |power: i16| {
        format!("{:04}", usize::try_from(weight - power).ok().and_then(|at| digits.get(at)).unwrap_or(&0))
    };
    let whole: String = (0..=weight).rev().map(digit).collect();
    let fraction: String = (1..=scale.div_ceil(4) as i16).map(|place| digit(-place)).collect();
    let (sign, point) = (if sign == NEGATIVE { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{:0>1}{point}{}", whole.trim_start_matches('0'), &fraction[..scale.into()]))
}
