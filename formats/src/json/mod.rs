//! JSON Lines, and JSON objects in any layout.

pub(crate) mod nesting;
mod rewrite;
pub(crate) mod writer;

use std::borrow::Cow;

use leister_core::spout::SpoutEmitter;
use serde::de::DeserializeOwned;

use crate::chunk::Block;
use crate::options::RecordOptions;

const ONE_PER_LINE: &str = "unless read by `FileSpout::json`, each line must hold one whole JSON value";

pub(crate) fn emit_lines<T: DeserializeOwned>(
    options: &RecordOptions,
    block: Block,
    out: &mut SpoutEmitter<'_, T>,
) {
    block.for_each_line(|range, number| {
        let line = &block.text[range];
        if !line.trim().is_empty() {
            match decode(line, options) {
                Ok(value) => out.emit(value),
                Err(Failure { cause, is_syntax }) => {
                    let is_layout = is_syntax || line.trim_start().starts_with("[{");
                    let cause = if is_layout { format!("{cause}; {ONE_PER_LINE}") } else { cause };
                    out.reject(block.reject(line, number, cause));
                }
            }
        }
    });
}

pub(crate) fn emit_objects<T: DeserializeOwned>(
    options: &RecordOptions,
    block: Block,
    out: &mut SpoutEmitter<'_, T>,
) {
    for (text, line) in block.records() {
        let text = text.trim_start_matches(nesting::is_filler);
        match decode(text, options) {
            Ok(value) => out.emit(value),
            Err(Failure { cause, .. }) => {
                let cause =
                    if text.starts_with('{') { cause } else { format!("this is no JSON object: {cause}") };
                out.reject(block.reject(text, line, cause));
            }
        }
    }
}

struct Failure {
    cause: String,
    is_syntax: bool,
}

fn decode<T: DeserializeOwned>(written: &str, options: &RecordOptions) -> Result<T, Failure> {
    let json = match &options.times[..] {
        [] => written.into(),
        times => rewrite::with_times(written, times).map_err(|cause| Failure { cause, is_syntax: false })?,
    };
    serde_json::from_str(&json).or_else(|error| {
        // Only now, since a type that takes any number can tell `4.0` from `4`.
        match error.is_data().then(|| rewrite::with_integers(&json)) {
            Some(Ok(Cow::Owned(again))) => {
                serde_json::from_str(&again).map_err(|e| failure(&e, &again, written))
            }
            _ => Err(failure(&error, &json, written)),
        }
    })
}

/// The parser sees one record, so the line in its message would mislead.
fn failure(error: &serde_json::Error, parsed: &str, written: &str) -> Failure {
    let line = error.line();
    let column = error.column();
    let message = error.to_string();
    let cause = message.trim_end_matches(&format!(" at line {line} column {column}"));
    let rest =
        parsed.split('\n').nth(line.saturating_sub(1)).and_then(|text| text.get(column.saturating_sub(1)..));
    let is_float = rest.is_some_and(|rest| rest.starts_with("NaN") || rest.starts_with("Infinity"));
    let cause =
        if is_float && error.is_syntax() { "NaN or Infinity, which JSON does not have," } else { cause };
    let cause = match line {
        1 if parsed.len() == written.len() => format!("{cause} at column {column}"),
        0 | 1 => cause.to_owned(),
        _ => format!("{cause} in line {line} of the object"),
    };
    Failure { cause, is_syntax: !error.is_data() && !is_float }
}
