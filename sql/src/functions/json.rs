//! `JSON_VALUE`, `JSON_QUERY` and `JSON_EXISTS`, over text.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ScalarUDF, Signature, Volatility};
use serde_json::value::RawValue;

use super::scalar::scalar;

pub(super) enum Step<'a> {
    Member(&'a str),
    Item(usize),
}

pub(super) fn functions() -> [Arc<ScalarUDF>; 3] {
    let texts = || Signature::exact(vec![DataType::Utf8; 2], Volatility::Immutable);
    let is_nested = |json: &str| json.starts_with(['{', '[']);
    let value = move |json: Option<&str>| match json.filter(|json| !is_nested(json) && *json != "null")? {
        text if text.starts_with('"') => serde_json::from_str::<String>(text).ok(),
        other => Some(other.to_owned()),
    };
    [
        scalar("json_value", texts(), DataType::Utf8, move |arguments| {
            Ok(Arc::new(StringArray::from_iter(find(arguments)?.into_iter().map(|it| value(it?)))))
        }),
        scalar("json_query", texts(), DataType::Utf8, move |arguments| {
            let found = find(arguments)?.into_iter().map(|it| it?.filter(|json| is_nested(json)));
            Ok(Arc::new(StringArray::from_iter(found)))
        }),
        scalar("json_exists", texts(), DataType::Boolean, |arguments| {
            Ok(Arc::new(BooleanArray::from_iter(find(arguments)?.into_iter().map(|it| Some(it?.is_some())))))
        }),
    ]
}

pub(super) fn parse_path(path: &str) -> Result<Vec<Step<'_>>> {
    let steps = || {
        let (mut rest, mut steps) = (path.trim().trim_start_matches("lax ").strip_prefix('$')?, Vec::new());
        while !rest.is_empty() {
            let quoted = [(".\"", "\""), ("['", "']"), ("[\"", "\"]")];
            let quoted = quoted.iter().find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close));
            let step;
            (step, rest) = match (quoted, rest.strip_prefix('.')) {
                (Some((name, rest)), _) => (Step::Member(name), rest),
                (None, Some(rest)) => {
                    let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                    (Step::Member(Some(name).filter(|name| !["", "*"].contains(name))?), rest)
                }
                (None, None) => {
                    let (index, rest) = rest.strip_prefix('[')?.split_once(']')?;
                    (Step::Item(index.parse().ok()?), rest)
                }
            };
            steps.push(step);
        }
        Some(steps)
    };
    steps().ok_or_else(|| exec_datafusion_err!("'{path}' is no JSON path such as '$.items[0].name'"))
}

/// For each row with no NULL, what is at its path, as it is written. So a number keeps all its digits.
fn find(arguments: &[ArrayRef]) -> Result<Vec<Option<Option<&str>>>> {
    let rows = arguments[0].as_string::<i32>().iter().zip(arguments[1].as_string::<i32>());
    let found = rows.map(|(json, path)| {
        let Some((json, path)) = json.zip(path) else { return Ok(None) };
        let whole: &RawValue = serde_json::from_str(json)
            .map_err(|cause| exec_datafusion_err!("the text is no JSON: {cause}"))?;
        let found = parse_path(path)?.into_iter().try_fold(whole, |json, step| match step {
            Step::Member(name) => {
                serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get()).ok()?.remove(name)
            }
            Step::Item(index) => serde_json::from_str::<Vec<&RawValue>>(json.get()).ok()?.get(index).copied(),
        });
        Ok(Some(found.map(RawValue::get)))
    });
    found.collect()
}
