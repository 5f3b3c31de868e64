//! The formats that can be written.

use std::io::{self, Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::csv::writer::{CsvWriter, Encoded};
use crate::json::writer::encode_json_lines;
use crate::ranged::within_limit;
use crate::schema::Schema;

/// About how many bytes of rows make a block.
const BLOCK_BYTES: usize = 256 << 10;

/// How a sink writes its files.
///
/// ```
/// let format = leister::format::WriteFormat::csv().gzip();
/// ```
#[derive(Clone, Debug)]
pub struct WriteFormat {
    kind: Kind,
    gzip: bool,
    allow_formulas: bool,
    separator: Option<u8>,
}

#[derive(Clone, Debug)]
enum Kind {
    JsonLines,
    Csv,
    #[cfg(feature = "avro")]
    Avro(Arc<Schema>),
    #[cfg(feature = "parquet")]
    Parquet(Arc<Schema>),
}

impl WriteFormat {
    fn new(kind: Kind) -> Self {
        Self { kind, gzip: false, allow_formulas: false, separator: None }
    }

    /// Each row as a line of JSON.
    pub fn json_lines() -> Self {
        Self::new(Kind::JsonLines)
    }

    /// Each row as a CSV record. A struct's or map's fields are the columns, named in a header; a tuple's members
    /// have no header. A nested value is JSON in its cell.
    pub fn csv() -> Self {
        Self::new(Kind::Csv)
    }

    /// Parquet, compressed with Snappy. Structs and maps fill the columns by name, and tuples in order.
    #[cfg(feature = "parquet")]
    pub fn parquet(schema: Schema) -> Self {
        Self::new(Kind::Parquet(Arc::new(schema)))
    }

    /// Avro container files, compressed with deflate. Structs and maps fill the fields by name, and tuples in order.
    #[cfg(feature = "avro")]
    pub fn avro(schema: Schema) -> Self {
        Self::new(Kind::Avro(Arc::new(schema)))
    }

    /// Compresses JSON Lines or CSV with gzip.
    #[must_use]
    pub fn gzip(self) -> Self {
        Self { gzip: matches!(self.kind, Kind::JsonLines | Kind::Csv), ..self }
    }

    /// Writes CSV text as it is. By default, text that a spreadsheet would run as a formula gets a leading `'`.
    #[must_use]
    pub fn allow_formulas(self) -> Self {
        Self { allow_formulas: true, ..self }
    }

    /// The separator of CSV cells. The default is a comma.
    #[must_use]
    pub fn separator(self, separator: u8) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// How the names of its files end, after a point.
    #[doc(hidden)]
    pub fn extension(&self) -> &'static str {
        match (&self.kind, self.gzip) {
            (Kind::JsonLines, false) => "jsonl",
            (Kind::JsonLines, true) => "jsonl.gz",
            (Kind::Csv, false) => "csv",
            (Kind::Csv, true) => "csv.gz",
            #[cfg(feature = "avro")]
            (Kind::Avro(_), _) => "avro",
            #[cfg(feature = "parquet")]
            (Kind::Parquet(_), _) => "parquet",
        }
    }

    /// An encoder with no rows behind it.
    #[doc(hidden)]
    pub fn encoder(&self) -> RowEncoder {
        let mut csv = CsvWriter::default();
        csv.allow_formulas = self.allow_formulas;
        csv.separator = self.separator;
        RowEncoder { format: self.clone(), csv, header: Vec::new() }
    }

    /// Whether what the encoder gives must pass through [`finish`](Self::finish) to become a file.
    #[doc(hidden)]
    pub fn needs_finish(&self) -> bool {
        self.extension() == "parquet"
    }

    /// Turns a header and the rows after it into the file. Parquet takes several such runs, if their schemas are equal.
    #[doc(hidden)]
    pub fn finish(&self, mut staged: impl Read, mut out: impl Write + Send) -> io::Result<()> {
        #[cfg(feature = "parquet")]
        if self.needs_finish() {
            return crate::parquet::writer::finish(&mut staged, &mut out);
        }
        io::copy(&mut staged, &mut out).map(drop)
    }
}

/// Turns rows into bytes. A header, followed by the rows of any number of calls, is a file or is staged for one.
#[derive(Debug)]
pub struct RowEncoder {
    format: WriteFormat,
    csv: CsvWriter,
    /// That of Avro or Parquet, once the schema has been checked.
    header: Vec<u8>,
}

impl RowEncoder {
    /// Writes some rows. In CSV, a field that no earlier row had becomes a new column.
    pub fn encode<T: Serialize>(&mut self, rows: &[T]) -> anyhow::Result<Encoded> {
        let plain = |header, rows| Encoded { header, rows, widened: false };
        let encoded = match &self.format.kind {
            Kind::JsonLines => plain(Vec::new(), encode_json_lines(rows)?),
            Kind::Csv => self.csv.encode(rows)?,
            #[cfg(feature = "avro")]
            Kind::Avro(schema) => {
                use crate::avro::writer::{header, write_block};
                if self.header.is_empty() {
                    self.header = header(schema)?;
                }
                let blocks =
                    in_blocks(schema, rows, &|out, count, rows| write_block(out, &self.header, count, rows));
                plain(self.header.clone(), blocks?)
            }
            #[cfg(feature = "parquet")]
            Kind::Parquet(schema) => {
                use crate::parquet::writer::{staged_header, write_staged};
                if self.header.is_empty() {
                    self.header = staged_header(schema)?;
                }
                plain(self.header.clone(), in_blocks(schema, rows, &write_staged)?)
            }
        };
        if !self.format.gzip {
            return Ok(encoded);
        }
        Ok(Encoded { header: gzip(&encoded.header)?, rows: gzip(&encoded.rows)?, ..encoded })
    }
}

/// One member, which can follow any other.
fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes)?;
    packer.finish()
}

type WriteBlock<'a> = &'a dyn Fn(&mut Vec<u8>, usize, &[u8]) -> io::Result<()>;

fn in_blocks<T: Serialize>(
    schema: &Arc<Schema>,
    rows: &[T],
    write: WriteBlock<'_>,
) -> anyhow::Result<Vec<u8>> {
    let (mut out, mut block, mut first) = (Vec::new(), Vec::new(), 0);
    for (at, row) in rows.iter().enumerate() {
        schema.encode(row, &mut block)?;
        if block.len() >= BLOCK_BYTES || at + 1 == rows.len() {
            within_limit("a row", block.len() as u64)?;
            write(&mut out, at + 1 - first, &block)?;
            block.clear();
            first = at + 1;
        }
    }
    Ok(out)
}
