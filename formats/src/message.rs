//! Reads messages, each of which is one record.

use std::sync::Arc;

use leister_core::{Error, ErrorKind, Rejected};

use crate::blocks::ReadDatum;
use crate::chunk::text;
use crate::csv::Columns;
use crate::csv::header::Layout;
use crate::format::{Format, Records};
use crate::framing::{Framing, Syntax};
use crate::options::RecordOptions;
use crate::seed::Place;

/// How much of a binary message a rejection keeps.
const SAMPLE_BYTES: usize = 1024;

/// Turns messages into tuples.
pub struct MessageDecoder<T> {
    records: Records<T>,
    options: Arc<RecordOptions>,
    framing: Framing,
    columns: Columns,
    row_framing: Framing,
}

/// Turns the Avro records of one schema into tuples.
pub struct DatumDecoder<T>(ReadDatum<T>);

impl<T> MessageDecoder<T> {
    /// Fails if an option is wrong, or the format is one of files alone. CSV has no header.
    pub fn new(format: &Format<T>) -> Result<Self, Error> {
        if matches!(&format.records, Records::Blocks(blocks) if !blocks.has_datums()) {
            return Err(Error::new(ErrorKind::Config, "Parquet is a format of files, and not of messages"));
        }
        let options = Arc::new(format.options());
        let framing = options.framing()?;
        let layout = Layout::plain(&options);
        let row_framing =
            Framing { syntax: Syntax::Csv(layout.dialect), skipped_lines: 0, ..framing.decoded() };
        let columns = Columns::new(layout, options.clone());
        Ok(Self { records: format.records.clone(), options, framing, columns, row_framing })
    }

    /// Whether messages are read by [`with_schema`](Self::with_schema), and not by [`decode`](Self::decode).
    pub fn needs_schema(&self) -> bool {
        matches!(self.records, Records::Blocks(_))
    }

    /// The decoder for messages that were written with the last of these schemas, which may refer to the others.
    pub fn with_schema(&self, schemas: &[String]) -> Result<DatumDecoder<T>, String> {
        match &self.records {
            Records::Blocks(format) => format.clone().datums(schemas, &self.options).map(DatumDecoder),
            _ => Err("text has no schema".to_owned()),
        }
    }

    /// Reads a message of text.
    pub fn decode(&self, bytes: &[u8], place: Place<'_>) -> Result<T, Rejected<String>> {
        self.read(bytes, place).map_err(|cause| {
            let kept = if bytes.len() > self.options.max_line_bytes { SAMPLE_BYTES } else { usize::MAX };
            self.framing.reject(&bytes[..bytes.len().min(kept)], place.source, place.line, cause)
        })
    }

    fn read(&self, bytes: &[u8], place: Place<'_>) -> Result<T, String> {
        if bytes.len() > self.options.max_line_bytes {
            return Err(format!("the message is longer than {} bytes", self.options.max_line_bytes));
        }
        let text = text(bytes, self.framing.for_start(bytes).symbols.encoding)?;
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        match &self.records {
            Records::Lines(_, line) => Ok(line(text, place)),
            Records::Json(json) => json.value(&self.options, text, place),
            Records::Csv(csv) => {
                let mut rows = self.row_framing.records(text.as_bytes(), 1, true);
                match (rows.next(), rows.next()) {
                    (Some(row), None) if row.kind != crate::symbols::Kind::Malformed => {
                        csv.row(&self.columns, text, place)
                    }
                    _ => Err("the message is not one whole row of CSV".to_owned()),
                }
            }
            Records::Blocks(_) => Err("the message has no schema".to_owned()),
        }
    }
}

impl<T> DatumDecoder<T> {
    /// Reads one record. A rejection holds it as JSON, or else its first bytes with escapes.
    pub fn decode(&self, bytes: &[u8], place: Place<'_>) -> Result<T, Rejected<String>> {
        (self.0)(bytes, place).map_err(|(mut text, cause)| {
            if text.is_empty() {
                text = bytes[..bytes.len().min(SAMPLE_BYTES)].escape_ascii().to_string();
            }
            Rejected::new(text, cause).at(&**place.source, place.line)
        })
    }
}
