//! Flink's functions that are not another's under a new name.

use std::cell::RefCell;
use std::fmt::Write as _;
use std::sync::Arc;

use chrono::{DateTime, Datelike, Timelike};
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray, StringBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit, TimestampMillisecondType};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{ScalarUDF, Signature, TypeSignature, Volatility};
use regex::Regex;

use super::json::parse_path;
use super::scalar::scalar;
use crate::syntax::types::TIMESTAMP;

/// How many compiled patterns a thread keeps.
const KEPT_PATTERNS: usize = 16;

pub(super) fn functions() -> [Arc<ScalarUDF>; 3] {
    use DataType::{Int64, Utf8};
    let exact = |types: &[DataType]| Signature::exact(types.to_vec(), Volatility::Immutable);
    let times = [TimeUnit::Millisecond, TimeUnit::Second, TimeUnit::Microsecond, TimeUnit::Nanosecond];
    let times = times.into_iter().map(|unit| DataType::Timestamp(unit, None)).chain([DataType::Date32]);
    let of_times = times.map(|time| TypeSignature::Exact(vec![time, Utf8]));
    let with_group = [vec![Utf8, Utf8], vec![Utf8, Utf8, Int64]].map(TypeSignature::Exact);
    [
        scalar(
            "date_format",
            Signature::one_of(of_times.collect(), Volatility::Immutable),
            Utf8,
            date_format,
        ),
        scalar(
            "regexp_extract",
            Signature::one_of(with_group.into(), Volatility::Immutable),
            Utf8,
            regexp_extract,
        ),
        scalar("split_index", exact(&[Utf8, Utf8, Int64]), Utf8, split_index),
    ]
}

/// A constant pattern that is wrong would reject every row.
pub(crate) fn check_pattern(call: &ScalarFunction) -> Result<()> {
    let Some(pattern) = call.args.get(1).and_then(|it| it.as_literal()?.try_as_str()?) else { return Ok(()) };
    match call.name() {
        "date_format" => parse_pattern(pattern).map(drop),
        "json_value" | "json_query" | "json_exists" => parse_path(pattern).map(drop),
        name if name.starts_with("regexp_") => compile(pattern).map(drop),
        _ => Ok(()),
    }
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|cause| exec_datafusion_err!("{cause}"))
}

/// Counts from 0, and gives NULL past the end.
fn split_index(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = arguments[0].as_string::<i32>().iter().zip(arguments[1].as_string::<i32>());
    let parts = rows.zip(arguments[2].as_primitive::<Int64Type>()).map(|((text, separator), index)| {
        let (text, separator, index) = (text?, separator?, index?.try_into().ok()?);
        match separator.as_bytes() {
            // A search for one character needs no tables.
            &[byte] => text.split(char::from(byte)).nth(index),
            [] => (index == 0).then_some(text),
            _ => text.split(separator).nth(index),
        }
    });
    Ok(Arc::new(StringArray::from_iter(parts)))
}

/// A group of the first match, or NULL.
fn regexp_extract(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    thread_local!(static PATTERNS: RefCell<Vec<Regex>> = const { RefCell::new(Vec::new()) });
    let groups = arguments.get(2).map(|groups| groups.as_primitive::<Int64Type>());
    let mut groups = groups.map(|groups| groups.iter());
    PATTERNS.with_borrow_mut(|kept| {
        let rows = arguments[0].as_string::<i32>().iter().zip(arguments[1].as_string::<i32>());
        let found = rows.map(|(text, pattern)| {
            let group = groups.as_mut().map_or(Some(0), |groups| groups.next()?);
            let (Some(text), Some(pattern), Some(group)) = (text, pattern, group) else { return Ok(None) };
            let at = match kept.iter().position(|regex| regex.as_str() == pattern) {
                Some(at) => at,
                None => {
                    kept.truncate(KEPT_PATTERNS - 1);
                    kept.insert(0, compile(pattern)?);
                    0
                }
            };
            Ok(kept[at].captures(text).and_then(|groups| Some(groups.get(group.try_into().ok()?)?.as_str())))
        });
        Ok(Arc::new(found.collect::<Result<StringArray>>()?) as ArrayRef)
    })
}

enum Part {
    /// A letter of Java's patterns, and how often it stands.
    Field(char, usize),
    Text(char),
}

fn parse_pattern(pattern: &str) -> Result<Vec<Part>> {
    let (mut parts, mut quoted) = (Vec::new(), false);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, parts.last_mut()) {
            ('\'', _) if chars.next_if_eq(&'\'').is_some() => parts.push(Part::Text(c)),
            ('\'', _) => quoted = !quoted,
            _ if quoted || !c.is_ascii_alphabetic() => parts.push(Part::Text(c)),
            (_, Some(Part::Field(letter, width))) if *letter == c => *width += 1,
            _ => parts.push(Part::Field(c, 1)),
        }
    }
    let is_known = |part: &Part| {
        matches!(
            part,
            Part::Text(_)
                | Part::Field('y', 1..=19)
                | Part::Field('M' | 'd' | 'H' | 'm' | 's', 1 | 2)
                | Part::Field('S', 3)
        )
    };
    if !parts.iter().all(is_known) || pattern.contains('%') {
        return exec_err!(
            "a pattern has yyyy, MM, dd, HH, mm, ss and SSS; for '{pattern}', use TO_CHAR or TO_TIMESTAMP with % codes"
        );
    }
    Ok(parts)
}

/// Java's pattern in `%` codes.
pub(super) fn chrono_pattern(pattern: &str) -> Result<String> {
    let codes = parse_pattern(pattern)?.into_iter().map(|part| match part {
        Part::Text(c) => c.to_string(),
        Part::Field('y', 2) => "%y".to_owned(),
        Part::Field('S', _) => "%3f".to_owned(),
        Part::Field('M', _) => "%m".to_owned(),
        Part::Field(letter @ ('y' | 'm' | 's'), _) => format!("%{}", letter.to_ascii_uppercase()),
        Part::Field(letter, _) => format!("%{letter}"),
    });
    Ok(codes.collect())
}

fn date_format(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (mut texts, mut parsed) = (StringBuilder::new(), ("", Vec::new()));
    let times = cast(&arguments[0], &TIMESTAMP)?;
    for row in times.as_primitive::<TimestampMillisecondType>().iter().zip(arguments[1].as_string::<i32>()) {
        let (Some(millis), Some(pattern)) = row else {
            texts.append_null();
            continue;
        };
        if parsed.0 != pattern {
            parsed = (pattern, parse_pattern(pattern)?);
        }
        let time = DateTime::from_timestamp_millis(millis)
            .ok_or_else(|| exec_datafusion_err!("the time is out of range"))?;
        let time = time.naive_utc();
        for part in &parsed.1 {
            let _ = match *part {
                Part::Text(c) => texts.write_char(c),
                Part::Field('y', 2) => write!(texts, "{:02}", time.year() % 100),
                Part::Field('y', width) => write!(texts, "{:0width$}", time.year()),
                Part::Field(letter, width) => {
                    let number = match letter {
                        'M' => time.month(),
                        'd' => time.day(),
                        'H' => time.hour(),
                        'm' => time.minute(),
                        's' => time.second(),
                        _ => time.nanosecond() / 1_000_000,
                    };
                    write!(texts, "{number:0width$}")
                }
            };
        }
        texts.append_value("");
    }
    Ok(Arc::new(texts.finish()))
}
