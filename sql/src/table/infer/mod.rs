//! Infers the columns of a table of files.
//!
//! Only the start of the oldest file counts, so the columns stay as they are while files come and grow.

mod guess;
mod sample;

use std::io::{self, Read};
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::Ident;
use leister::format::Schema;
use leister::lake::Place;
use leister::spout::Piece;
use leister_formats::decompress::{Decoder, is_compressed};
use leister_formats::{Chunk, Layout, ProgressTracker, RangeRead, Segment, Splitter};

use self::guess::{Guess, Guesser};
use super::columns::TableColumn;
use super::format::{Kind, TableFormat, in_sql_terms};
use super::schema::sql_type;
use crate::mistake::{Mistake, Result};

const SAMPLE_RECORDS: usize = 1000;
const SAMPLE_BYTES: u64 = 4 << 20;

/// `local` is the path, unless it is a URL.
pub(super) fn columns(local: Option<&str>, place: &Place, format: &TableFormat) -> Result<Vec<TableColumn>> {
    let fails = |cause: &dyn std::fmt::Display| {
        let cause = in_sql_terms(&cause.to_string());
        Mistake::new(format_args!("the table's columns cannot be inferred: {cause}")).help("declare them")
    };
    let columns = match format.kind {
        Kind::Raw => vec![("line".to_owned(), DataType::Utf8)],
        _ if !format.has_header() => return Err(fails(&"its files have no header")),
        kind => {
            let file = sample::oldest(local, place).map_err(|cause| fails(&cause))?;
            let name = file.name();
            let columns = match kind {
                Kind::Json | Kind::Csv => of_text(&file, format),
                _ => Schema::read(Arc::new(file)).map_err(anyhow::Error::from).map(|schema| {
                    schema
                        .fields
                        .iter()
                        .map(|field| (field.name.clone(), sql_type(&field.data_type)))
                        .collect()
                }),
            };
            columns.map_err(|cause| fails(&format_args!("{name}: {cause}")))?
        }
    };
    let column = |(name, data_type)| TableColumn {
        name: Ident::new::<String>(name).into(),
        data_type,
        not_null: false,
    };
    Ok(columns.into_iter().map(column).collect())
}

fn of_text(file: &sample::File, format: &TableFormat) -> anyhow::Result<Vec<(String, DataType)>> {
    let packed = file.read(0..file.size().min(SAMPLE_BYTES))?;
    let mut start = Vec::new();
    let input: Box<dyn Read> =
        if is_compressed(&packed) { Box::new(Decoder::new(&packed[..])) } else { Box::new(&packed[..]) };
    let is_all = match input.take(SAMPLE_BYTES).read_to_end(&mut start) {
        Ok(length) => (length as u64).max(file.size()) < SAMPLE_BYTES,
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => false,
        Err(cause) => return Err(cause.into()),
    };
    let format = format.with_seed(Guesser::new(format))?;
    let options = Arc::new(format.options());
    let framing = options.framing()?.for_start(&start);
    let layout = format.has_layout().then(|| Layout::find(&start, true, framing, &options).ok()).flatten();
    let (decoder, framing) = format.decoder(options.clone(), framing, layout);
    let mut splitter =
        Splitter::new(&start[..], framing, options.max_line_bytes, is_all, ProgressTracker::default());
    let (mut all, mut room, mut failure) = (Guess::Null, SAMPLE_RECORDS, None);
    while room > 0
        && let Some(segment) = splitter.next(room, usize::MAX)?
    {
        let Segment::Records { bytes, records, first_line, continued } = segment else { continue };
        room = room.saturating_sub(records);
        let (chunk, bytes, decoder) =
            (Chunk { framing, source: "".into(), first_line, continued }, bytes.to_vec(), decoder.clone());
        let piece = Piece::new("", records, move |out| {
            chunk.decode(&bytes, &decoder, out);
            Ok(())
        });
        piece.read(&mut |guess| all.widen(guess), &mut |rejected| {
            failure.get_or_insert(format!("line {}: {}", rejected.line.unwrap_or(1), rejected.cause));
        })?;
    }
    let columns = all.columns();
    anyhow::ensure!(!columns.is_empty(), failure.unwrap_or_else(|| "it has no record".to_owned()));
    Ok(columns)
}
