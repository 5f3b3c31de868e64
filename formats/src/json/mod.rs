//! JSON Lines, and JSON objects in any layout.

pub(crate) mod nesting;
mod quick;
mod rewrite;
mod scanner;
pub(crate) mod writer;

use std::borrow::Cow;

use leister_core::spout::SpoutEmitter;

use crate::chunk::Block;
use crate::options::RecordOptions;
use crate::seed::{Place, Seed};

const ONE_PER_LINE: &str = "unless read by `FileSpout::json`, each line must hold one whole JSON value";

/// After so many records in a row, the quick reader is taken not to suit the type, and skipped for the block.
const MOST_MISSES: usize = 8;

pub(crate) trait JsonRecords<T>: Send + Sync {
    fn lines(&self, options: &RecordOptions, block: Block<'_>, out: &mut SpoutEmitter<'_, T>);

    fn objects(&self, options: &RecordOptions, block: Block<'_>, out: &mut SpoutEmitter<'_, T>);

    fn value(&self, options: &RecordOptions, text: &str, place: Place<'_>) -> Result<T, String>;
}

impl<T, S: Seed<T>> JsonRecords<T> for S {
    fn lines(&self, options: &RecordOptions, block: Block<'_>, out: &mut SpoutEmitter<'_, T>) {
        let mut decoder = Decoder { seed: self, options, misses: 0 };
        block.for_each_line(|range, number| {
            let line = &block.text[range];
            if (line.starts_with('{') || !line.trim().is_empty())
                && let Err(Failure { cause, is_syntax }) =
                    decoder.read(line, Place::new(&block.source, number), |value| out.emit(value))
            {
                let is_layout = is_syntax || line.trim_start().starts_with("[{");
                let cause = if is_layout { format!("{cause}; {ONE_PER_LINE}") } else { cause };
                out.reject(block.reject(line, number, cause));
            }
        });
    }

    fn objects(&self, options: &RecordOptions, block: Block<'_>, out: &mut SpoutEmitter<'_, T>) {
        let mut decoder = Decoder { seed: self, options, misses: 0 };
        for (text, line) in block.records() {
            let text = text.trim_start_matches(nesting::is_filler);
            let place = Place::new(&block.source, line);
            if let Err(Failure { cause, .. }) = decoder.read(text, place, |value| out.emit(value)) {
                let cause =
                    if text.starts_with('{') { cause } else { format!("this is no JSON object: {cause}") };
                out.reject(block.reject(text, line, cause));
            }
        }
    }

    fn value(&self, options: &RecordOptions, text: &str, place: Place<'_>) -> Result<T, String> {
        let mut decoder = Decoder { seed: self, options, misses: 0 };
        decoder.read(text, place, |value| value).map_err(|failure| failure.cause)
    }
}

struct Failure {
    cause: String,
    is_syntax: bool,
}

/// Decodes the records of one block.
struct Decoder<'a, S> {
    seed: &'a S,
    options: &'a RecordOptions,
    /// For how many records in a row the quick reader has given up.
    misses: usize,
}

impl<S> Decoder<'_, S> {
    #[inline]
    fn read<T, R>(&mut self, written: &str, place: Place<'_>, emit: impl FnOnce(T) -> R) -> Result<R, Failure>
    where
        S: Seed<T>,
    {
        let json = match &self.options.times[..] {
            [] => written.into(),
            times => {
                rewrite::with_times(written, times).map_err(|cause| Failure { cause, is_syntax: false })?
            }
        };
        if self.misses < MOST_MISSES
            && let Some(value) = quick::read(self.seed, &json, place)
        {
            self.misses = 0;
            return Ok(emit(value));
        }
        self.misses += 1;
        decode_any(self.seed, &json, written, place).map(emit)
    }
}

#[inline(never)]
fn decode_any<T>(seed: &impl Seed<T>, json: &str, written: &str, place: Place<'_>) -> Result<T, Failure> {
    let read = |json: &str| {
        let mut from = serde_json::Deserializer::from_str(json);
        seed.read(&mut from, place).and_then(|value| from.end().map(|()| value))
    };
    read(json).or_else(|error| {
        // Only now, since a type that takes any number can tell `4.0` from `4`.
        match error.is_data().then(|| rewrite::with_integers(json)) {
            Some(Ok(Cow::Owned(again))) => read(&again).map_err(|e| failure(&e, &again, written)),
            _ => Err(failure(&error, json, written)),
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
