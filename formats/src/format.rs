//! The formats that can be read.

use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use leister_core::Rejected;
use leister_core::spout::SpoutEmitter;
use serde::de::DeserializeOwned;

use crate::blocks::{BlockFormat, BlockReader, Opening};
use crate::chunk::{Block, RecordDecoder};
use crate::csv::header::Layout;
use crate::csv::names::Shape;
use crate::csv::{Columns, CsvRecords};
use crate::framing::{Framing, Syntax};
use crate::json::JsonRecords;
use crate::line::{self, Line};
use crate::options::RecordOptions;
use crate::progress::BlockPosition;
use crate::ranged::RangeRead;
use crate::seed::{Given, Place, RecordSeed, Seed, Typed};

/// How records are written, and how they become tuples of type `T`. Any spout of files or messages takes one.
///
/// ```
/// use leister::format::Format;
/// use leister::spout::{FileSpout, StdinSpout};
///
/// #[derive(serde::Deserialize)]
/// struct Sale {
///     item: String,
///     price: f64,
/// }
///
/// let format = Format::<Sale>::csv().separator(b';').decimal_mark(',');
/// let archive = FileSpout::new("sales/", format.clone());
/// let today = StdinSpout::lines().decode(format);
/// ```
pub struct Format<T> {
    pub(crate) records: Records<T>,
    pub(crate) options: RecordOptions,
}

pub(crate) enum Records<T> {
    Lines(fn(Block<'_>, &mut SpoutEmitter<'_, T>), fn(&str, Place<'_>) -> T),
    Json(Arc<dyn JsonRecords<T>>),
    Csv(Arc<dyn CsvRecords<T>>),
    Blocks(Arc<dyn BlockFormat<T>>),
}

impl Format<Line> {
    /// Lines of text.
    pub fn lines() -> Self {
        let records = Records::Lines(line::emit_lines, |text, at| Line::new(text, at.source, at.line));
        Self { records, options: RecordOptions::new(Shape::default(), Syntax::Lines, false) }
    }
}

impl<T: DeserializeOwned> Format<T> {
    /// Rows of CSV. Columns are matched to fields whatever their order, case and spacing.
    pub fn csv() -> Self {
        Self::csv_by(Typed)
    }

    /// One JSON value on each line. Empty lines are skipped.
    pub fn json_lines() -> Self {
        Self::json_by(Typed, Syntax::Lines)
    }

    /// JSON objects: in an array or one after another, on one line or on many.
    pub fn json() -> Self {
        Self::json_by(Typed, Syntax::Json)
    }

    /// Rows of Parquet. Columns are matched to fields as in CSV, and no other column is read.
    #[cfg(feature = "parquet")]
    pub fn parquet() -> Self {
        Self::blocks_by(Typed, crate::parquet::Parquet)
    }

    /// Records of Avro. The fields that they were written with are matched to those of `T` as in CSV.
    #[cfg(feature = "avro")]
    pub fn avro() -> Self {
        Self::blocks_by(Typed, crate::avro::Avro)
    }
}

impl<T> Format<T> {
    /// Like [`csv`](Self::csv), with columns that are known only at run time.
    pub fn csv_with(seed: impl RecordSeed<Record = T>) -> Self {
        Self::csv_by(Given(seed))
    }

    /// Like [`json_lines`](Self::json_lines), with fields that are known only at run time.
    pub fn json_lines_with(seed: impl RecordSeed<Record = T>) -> Self {
        Self::json_by(Given(seed), Syntax::Lines)
    }

    /// Like [`json`](Self::json), with fields that are known only at run time.
    pub fn json_with(seed: impl RecordSeed<Record = T>) -> Self {
        Self::json_by(Given(seed), Syntax::Json)
    }

    /// Like [`parquet`](Self::parquet), with columns that are known only at run time.
    #[cfg(feature = "parquet")]
    pub fn parquet_with(seed: impl RecordSeed<Record = T>) -> Self {
        Self::blocks_by(Given(seed), crate::parquet::Parquet)
    }

    /// Like [`avro`](Self::avro), with fields that are known only at run time.
    #[cfg(feature = "avro")]
    pub fn avro_with(seed: impl RecordSeed<Record = T>) -> Self {
        Self::blocks_by(Given(seed), crate::avro::Avro)
    }

    fn csv_by(seed: impl Seed<T>) -> Self {
        let options = RecordOptions::new(Shape::of(&seed), Syntax::Lines, true);
        Self { records: Records::Csv(Arc::new(seed)), options }
    }

    fn json_by(seed: impl Seed<T>, syntax: Syntax) -> Self {
        let options = RecordOptions::new(Shape::of(&seed), syntax, false);
        Self { records: Records::Json(Arc::new(seed)), options }
    }

    #[cfg(any(feature = "avro", feature = "parquet"))]
    fn blocks_by<S: Seed<T>, F: BlockFormat<T> + 'static>(seed: S, format: fn(S) -> F) -> Self {
        let mut options = RecordOptions::new(Shape::of(&seed), Syntax::Lines, false);
        let format = format(seed);
        options.signature = Some(format.signature());
        Self { records: Records::Blocks(Arc::new(format)), options }
    }

    /// What the builders have set.
    #[doc(hidden)]
    pub fn options(&self) -> RecordOptions {
        self.options.clone()
    }

    /// Whether each stream's [`Layout`] must be found before its records can be read.
    #[doc(hidden)]
    pub fn has_layout(&self) -> bool {
        matches!(self.records, Records::Csv(_))
    }

    /// Whether files are read by [`blocks`](Self::blocks), and not as text.
    #[doc(hidden)]
    pub fn has_blocks(&self) -> bool {
        matches!(self.records, Records::Blocks(_))
    }

    /// Whether a file can be read from after any LF, with no look at what precedes it.
    #[doc(hidden)]
    pub fn splits_at_lines(&self) -> bool {
        matches!(self.records, Records::Lines(..) | Records::Json(_))
            && self.options.skipped_lines.is_none()
            && self
                .options
                .framing()
                .is_ok_and(|framing| matches!(framing.syntax, Syntax::Lines) && framing.symbols.width() == 1)
    }

    /// Reads the row groups or blocks that start within `part`, from `from` on.
    ///
    /// It and the reader fail with `InvalidData` if the file is damaged, `UnexpectedEof` if it is cut short, and
    /// `FileTooLarge` if it is over a limit. An error of `file` is passed on as it is.
    #[doc(hidden)]
    pub fn blocks(
        &self,
        file: Arc<dyn RangeRead>,
        source: Arc<str>,
        part: Range<u64>,
        from: BlockPosition,
    ) -> io::Result<BlockReader<T>> {
        let Records::Blocks(format) = &self.records else {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "text has no blocks"));
        };
        BlockReader::open(format.clone(), Opening { file, part, options: &self.options }, source, from)
    }
}

impl<T: 'static> Format<T> {
    /// The decoder of one stream of text, and the framing to cut it by. CSV without a layout has no header.
    #[doc(hidden)]
    pub fn decoder(
        &self,
        options: Arc<RecordOptions>,
        mut framing: Framing,
        layout: Option<Layout>,
    ) -> (RecordDecoder<T>, Framing) {
        let decoder = match self.records.clone() {
            Records::Lines(emit, _) => RecordDecoder(Arc::new(emit)),
            Records::Json(json) => match framing.syntax {
                Syntax::Json => RecordDecoder(Arc::new(move |block, out| json.objects(&options, block, out))),
                _ => RecordDecoder(Arc::new(move |block, out| json.lines(&options, block, out))),
            },
            Records::Csv(csv) => {
                let layout = layout.unwrap_or_else(|| Layout::plain(&options));
                framing.syntax = Syntax::Csv(layout.dialect);
                framing.skipped_lines = layout.skipped_lines;
                let columns = Columns::new(layout, options);
                RecordDecoder(Arc::new(move |block, out| csv.rows(&columns, block, out)))
            }
            Records::Blocks(_) => RecordDecoder(Arc::new(|block, out| {
                let rejected = Rejected::new(String::new(), "this spout reads only formats of text");
                out.reject(rejected.at(&*block.source, block.first_line));
            })),
        };
        (decoder, framing)
    }
}

impl<T> Clone for Records<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Lines(emit, one) => Self::Lines(*emit, *one),
            Self::Json(json) => Self::Json(json.clone()),
            Self::Csv(csv) => Self::Csv(csv.clone()),
            Self::Blocks(blocks) => Self::Blocks(blocks.clone()),
        }
    }
}

impl<T> Clone for Format<T> {
    fn clone(&self) -> Self {
        Self { records: self.records.clone(), options: self.options.clone() }
    }
}

impl<T> fmt::Debug for Format<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Format").field("options", &self.options).finish_non_exhaustive()
    }
}
