//! Lines, CSV, JSON, Parquet and Avro for Leister's connectors, over bytes or any reader.
//!
//! Only the paths under `leister` and `leister_sql` are promised to stay. This crate's may change in any release.
//!
//! A spout's thread [splits](Splitter) a stream, perhaps [decompressed](decompress), into runs of whole records without
//! decoding them. A worker then [decodes](Chunk::decode) each run. A [`BlockReader`] does the same
//! for Parquet and Avro, and a [`RowEncoder`] goes the other way.
//!
//! ```
//! use std::sync::Arc;
//!
//! use leister_core::spout::Piece;
//! use leister_formats::{Chunk, Splitter, Format, Layout, MAX_RECORD_BYTES, Segment, ProgressTracker};
//!
//! #[derive(Debug, PartialEq, serde::Deserialize)]
//! struct Sale {
//!     item: String,
//!     price: u32,
//! }
//!
//! let input: &[u8] = b"Price;Item\n3;tea\nmuch;cake\n";
//! let format = Format::<Sale>::csv();
//! let options = Arc::new(format.options());
//! let framing = options.framing()?.for_start(input);
//! let layout = Layout::find(input, true, framing, &options).ok();
//! let (decoder, framing) = format.decoder(options, framing, layout);
//!
//! let mut sales = Vec::new();
//! let mut bad_lines = Vec::new();
//! let mut splitter = Splitter::new(input, framing, MAX_RECORD_BYTES, true, ProgressTracker::default());
//! while let Some(segment) = splitter.next(usize::MAX, usize::MAX)? {
//!     match segment {
//!         Segment::Records { bytes, records, first_line, continued } => {
//!             let chunk = Chunk { framing, source: "sales.csv".into(), first_line, continued };
//!             let bytes = bytes.to_vec();
//!             let decoder = decoder.clone();
//!             let piece = Piece::new("sales.csv", records, move |out| Ok(chunk.decode(&bytes, &decoder, out)));
//!             piece.read(&mut |sale| sales.push(sale), &mut |rejected| bad_lines.push(rejected.line))?;
//!         }
//!         Segment::Refused { line, .. } => bad_lines.push(Some(line)),
//!         Segment::Filler => {}
//!     }
//! }
//! assert_eq!(sales, [Sale { item: "tea".into(), price: 3 }]);
//! assert_eq!(bad_lines, [Some(3)]);
//! assert_eq!(splitter.progress().offset, input.len() as u64);
//! # anyhow::Ok(())
//! ```

// What Parquet and Avro share is built without them too.
#![cfg_attr(not(all(feature = "avro", feature = "parquet")), allow(dead_code))]

#[cfg(feature = "avro")]
mod avro;
pub mod binary;
mod blocks;
mod boundary;
mod builders;
mod chunk;
mod csv;
mod datum;
pub mod decompress;
mod format;
mod framing;
mod inspect;
mod json;
mod line;
pub mod lzo;
mod message;
mod number;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod plan;
mod progress;
mod ranged;
mod sample;
mod schema;
mod seed;
mod splitter;
mod symbols;
mod unpack;
mod value;
mod words;
mod write;

pub use self::csv::header::{HEADER_BYTES, Layout, NoHeader};
pub use self::csv::writer::{CsvWriter, Encoded, is_formula};
pub use blocks::BlockReader;
pub use chunk::{Chunk, RecordDecoder};
pub use format::Format;
pub use framing::{Framing, Span};
pub use json::writer::encode_json_lines;
pub use line::Line;
pub use message::{DatumDecoder, MessageDecoder};
pub use number::{Notation, scaled};
pub use options::RecordOptions;
pub use options::Signature;
pub use progress::{BlockPosition, Ending, Progress, ProgressTracker};
pub use ranged::{MAX_BLOCK_BYTES, RangeRead};
pub use schema::{DataType, Field, Schema};
pub use seed::{Place, RecordSeed, with_digits};
pub use splitter::{MAX_RECORD_BYTES, PIECE_BYTES, Segment, Splitter};
pub use write::{RowEncoder, WriteFormat};
