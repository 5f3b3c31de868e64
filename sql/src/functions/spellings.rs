//! Flink's names for what DataFusion has under others. Each is a text whose parameters are `a`, `b` and `c`.

use datafusion::sql::sqlparser::ast::{Expr, Ident};

use super::flink::chrono_pattern;
use crate::mistake::{Mistake, Result};

const PLAIN: [(&str, usize, &str); 20] = [
    ("mod", 2, "a % b"),
    ("if", 3, "CASE WHEN a THEN b ELSE c END"),
    ("year", 1, "date_part('year', a)"),
    ("quarter", 1, "date_part('quarter', a)"),
    ("month", 1, "date_part('month', a)"),
    ("week", 1, "date_part('week', a)"),
    ("dayofyear", 1, "date_part('doy', a)"),
    ("dayofmonth", 1, "date_part('day', a)"),
    ("dayofweek", 1, "date_part('dow', a) + 1"),
    ("hour", 1, "date_part('hour', a)"),
    ("minute", 1, "date_part('minute', a)"),
    ("second", 1, "date_part('second', a)"),
    ("regexp", 2, "regexp_like(a, b)"),
    ("locate", 2, "strpos(b, a)"),
    ("split", 2, "string_to_array(a, b)"),
    ("truncate", 1, "trunc(a)"),
    ("truncate", 2, "trunc(a, b)"),
    ("unix_timestamp", 1, "to_unixtime(a)"),
    ("to_timestamp_ltz", 1, "to_timestamp_millis(a)"),
    ("approx_count_distinct", 1, "count(DISTINCT a)"),
];

/// Each with its milliseconds, or else its months.
const UNITS: [(&str, i64, i64); 9] = [
    ("millisecond", 1, 0),
    ("second", 1000, 0),
    ("minute", 60_000, 0),
    ("hour", 3_600_000, 0),
    ("day", 86_400_000, 0),
    ("week", 604_800_000, 0),
    ("month", 0, 1),
    ("quarter", 0, 3),
    ("year", 0, 12),
];

/// The number of parameters and the body, if the function is one of these. Some depend on a constant argument.
pub(super) fn spelling(name: &Ident, arguments: &[&Expr]) -> Result<Option<(usize, String)>> {
    let refuse = |message: &str, help: &str| Mistake::new(message).help(help).at(name.span);
    let word = |at: usize| match arguments.get(at)? {
        Expr::Identifier(word) => Some(word.value.clone()),
        Expr::Value(text) => text.value.clone().into_string(),
        _ => None,
    };
    let unit = || {
        let unit = word(0).and_then(|word| UNITS.into_iter().find(|unit| word.eq_ignore_ascii_case(unit.0)));
        unit.ok_or_else(|| refuse("the first argument must be a unit", "write one from MILLISECOND to YEAR"))
    };
    Ok(Some(match (&*name.value, arguments) {
        ("timestampadd", _) => {
            let (count, unit) =
                if let ("quarter", ..) = unit()? { ("3 * b", "month") } else { ("b", unit()?.0) };
            (3, format!("c + CAST(CAST({count} AS VARCHAR) || ' {unit}' AS INTERVAL)"))
        }
        ("timestampdiff", _) => (3, difference(unit()?)),
        ("to_timestamp_ltz", [_, precision]) => match &*precision.to_string() {
            "0" => (2, "to_timestamp_millis(CAST(a * 1000 AS BIGINT))".to_owned()),
            "3" => (2, "to_timestamp_millis(CAST(a AS BIGINT))".to_owned()),
            "6" => (2, "to_timestamp_millis(CAST(a / 1000 AS BIGINT))".to_owned()),
            _ => {
                return Err(refuse(
                    "the precision must be 0, 3 or 6",
                    "write 0 for seconds, and 3 for milliseconds",
                ));
            }
        },
        (function @ ("to_timestamp" | "to_date"), [_, Expr::Value(_)]) => {
            let pattern = word(1).unwrap_or_default();
            let pattern = if pattern.contains('%') { Ok(pattern) } else { chrono_pattern(&pattern) };
            let pattern = pattern.map_err(|cause| Mistake::from(cause).at(name.span))?;
            let pattern = pattern.replace('\'', "''");
            let has = |codes: &str| {
                let mut fields =
                    pattern.split('%').skip(1).map(|field| field.trim_start_matches(['-', '_', '0']));
                fields.any(|field| field.starts_with(|code| codes.contains(code)))
            };
            if has("HkIl") && !has("M") {
                // An hour without its minutes would be read as midnight.
                (2, format!("{function}(a || ':00', '{pattern}:%M')"))
            } else {
                (2, format!("{function}(a, '{pattern}')"))
            }
        }
        (function, _) => {
            let named = PLAIN.iter().filter(|known| known.0 == function);
            let Some(&(_, count, body)) = named.min_by_key(|known| known.1 != arguments.len()) else {
                return Ok(None);
            };
            (count, body.to_owned())
        }
    }))
}

/// A mistake in a function may have been written with another name for it.
pub(crate) fn near_spellings(mistake: Mistake) -> Mistake {
    let is_called = |body: &str| mistake.near.iter().any(|name| body.starts_with(&format!("{name}(")));
    let names = Vec::from_iter(PLAIN.iter().filter(|known| is_called(known.2)).map(|known| known.0));
    mistake.near(&names)
}

/// The whole units from `b` to `c`.
fn difference((_, millis, months): (&str, i64, i64)) -> String {
    let between = |of: &dyn Fn(&str) -> String| {
        format!("({} - {})", of("CAST(c AS TIMESTAMP)"), of("CAST(b AS TIMESTAMP)"))
    };
    if months == 0 {
        return format!("{} / {millis}", between(&|time| format!("CAST({time} AS BIGINT)")));
    }
    let begun = between(&|time| format!("(12 * date_part('year', {time}) + date_part('month', {time}))"));
    let rest =
        between(&|time| format!("(CAST({time} AS BIGINT) - CAST(date_trunc('month', {time}) AS BIGINT))"));
    let short = format!(
        "CASE WHEN {begun} > 0 AND {rest} < 0 THEN 1 WHEN {begun} < 0 AND {rest} > 0 THEN -1 ELSE 0 END"
    );
    format!("({begun} - {short}) / {months}")
}
