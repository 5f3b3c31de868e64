//! Parquet. The library decodes the columns that are in use, some thousand rows at a time.

mod footer;
mod pages;
mod rows;
mod thrift;
pub(crate) mod writer;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::DataType as Arrow;
use leister_core::Rejected;
use leister_core::spout::SpoutEmitter;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelector};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;

use self::footer::{Footer, MAGIC, guarded};
use self::pages::{Failure, Group, column_range};
use self::rows::Row;
use crate::blocks::{BlockFormat, Blocks, Opening, Rows};
use crate::options::Signature;
use crate::plan::Plan;
use crate::progress::BlockPosition;
use crate::ranged::{FETCH_BYTES, RangeRead, damaged};
use crate::schema::Schema;
use crate::seed::{Place, Seed};

/// A piece has at most so many rows, and about so many bytes once it is decoded.
const PIECE_ROWS: usize = 4096;
const PIECE_BYTES: usize = 256 << 10;
/// What the windows of all columns hold together, unless pages are larger.
const WINDOWS_BYTES: usize = 32 << 20;
const MIN_WINDOW_BYTES: usize = 64 << 10;
/// About what a decoded value takes beside its text.
const VALUE_BYTES: usize = 8;

pub(crate) struct Parquet<S>(pub S);

impl<T, S: Seed<T>> BlockFormat<T> for Parquet<S> {
    fn signature(&self) -> Signature {
        |start| match start.strip_prefix(MAGIC) {
            Some(rest) => rest.ends_with(MAGIC).then_some(start.len()),
            None => (start.len() >= MAGIC.len()).then_some(MAGIC.len()),
        }
    }

    fn open(self: Arc<Self>, Opening { file, part, options }: Opening<'_>) -> io::Result<Box<dyn Blocks<T>>> {
        let footer = Footer::read(&*file)?;
        let root = Arrow::Struct(footer.fields.clone());
        let plan = Plan::new(&self.0, options, &root, &footer::parts);
        plan.check(&self.0, footer.fields.iter().map(|field| &**field.name()))?;
        let mut used = Vec::new();
        footer::mark_leaves(&root, Some(&plan), true, &mut used);
        let columns = Columns::new(file, footer, &used, &part)?;
        let is_struct = !options.shape.fields.is_empty();
        Ok(Box::new(Reader { decoder: Arc::new(Decoder { format: self, plan, is_struct }), columns }))
    }
}

struct Decoder<S> {
    format: Arc<Parquet<S>>,
    plan: Plan,
    is_struct: bool,
}

impl<S> Decoder<S> {
    fn emit<T>(
        &self,
        batch: &RecordBatch,
        range: Range<usize>,
        first: Place<'_>,
        out: &mut SpoutEmitter<'_, T>,
    ) where
        S: Seed<T>,
    {
        let seed = &self.format.0;
        let members = rows::members(batch.schema_ref().fields(), batch.columns(), &self.plan);
        for (at, line) in range.zip(first.line..) {
            let place = Place::new(first.source, line);
            let record = match self.is_struct {
                true => seed.read(Row { members: &members, at }, place),
                false => seed.read(&rows::record(&members, at), place),
            };
            match record {
                Ok(record) => out.emit(record),
                Err(cause) => {
                    let text = rows::record(&members, at).sample();
                    out.reject(Rejected::new(text, cause).at(&**first.source, line));
                }
            }
        }
    }
}

/// Decodes the used columns of a part's row groups.
struct Columns {
    file: Arc<dyn RangeRead>,
    footer: Footer,
    leaves: Vec<usize>,
    levels: FieldLevels,
    /// Those of the part, in the footer's order.
    groups: Vec<RowGroup>,
    rows_before: Option<u64>,
    failure: Failure,
    open: Option<Open>,
}

struct RowGroup {
    number: u64,
    rows: u64,
    bytes: u64,
    /// The bytes of the part's later groups.
    bytes_after: u64,
}

/// The row group that is being read.
struct Open {
    batches: ParquetRecordBatchReader,
    batch: Option<Arc<RecordBatch>>,
    /// How many rows of the batch have been given out.
    taken: usize,
    row_bytes: usize,
}

impl Columns {
    fn new(file: Arc<dyn RangeRead>, footer: Footer, used: &[bool], part: &Range<u64>) -> io::Result<Self> {
        let schema = footer.metadata.file_metadata().schema_descr();
        if used.len() != schema.num_columns() {
            return Err(damaged("its columns do not fit its schema"));
        }
        let leaves: Vec<usize> = (0..used.len()).filter(|&at| used[at]).collect();
        let mask = ProjectionMask::leaves(schema, leaves.iter().copied());
        let levels = guarded(|| Ok(parquet_to_arrow_field_levels(schema, mask, Some(&footer.fields))?))?;

        let (mut groups, mut all_rows, mut rows_before) = (Vec::new(), 0_u64, None);
        for (number, group) in (0..).zip(footer.metadata.row_groups()) {
            let rows = u64::try_from(group.num_rows()).map_err(|_| damaged("a count of rows is negative"))?;
            if group.columns().iter().any(|column| column.num_values() < group.num_rows()) {
                return Err(damaged("a row group has more rows than one of its columns"));
            }
            if let Some(first) = group.columns().first().filter(|_| rows > 0)
                && part.contains(&column_range(first, file.size())?.start)
            {
                let sizes = group.columns().iter().map(|column| column.compressed_size().unsigned_abs());
                let bytes = sizes.fold(0, u64::saturating_add).min(file.size());
                groups.push(RowGroup { number, rows, bytes, bytes_after: 0 });
                rows_before.get_or_insert(all_rows);
            }
            all_rows = all_rows.saturating_add(rows);
        }
        if i64::try_from(all_rows) != Ok(footer.metadata.file_metadata().num_rows()) {
            return Err(damaged("its row groups do not add up to its rows"));
        }
        groups.iter_mut().rev().fold(0, |after, group| {
            group.bytes_after = after;
            after.saturating_add(group.bytes)
        });
        let rows_before = rows_before.or(Some(0));
        Ok(Self {
            file,
            footer,
            leaves,
            levels,
            groups,
            rows_before,
            failure: Failure::default(),
            open: None,
        })
    }

    fn group(&self, at: &BlockPosition) -> Option<&RowGroup> {
        self.groups.get(self.groups.partition_point(|group| group.number < at.block))
    }

    fn open(&self, number: u64, rows: u64, skipped: u64) -> io::Result<Open> {
        let group = self.footer.metadata.row_group(number as usize);
        let columns = || self.leaves.iter().map(|&at| group.column(at));
        if columns().any(|column| matches!(column.compression(), Compression::LZO | Compression::BROTLI(_))) {
            let message = "it is compressed with LZO or Brotli; write it with Snappy, gzip, zstd or LZ4";
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        }
        let left =
            rows.checked_sub(skipped).ok_or_else(|| damaged("it has fewer rows than were read of it"))?;
        let bytes = columns().map(|column| {
            let values = column.num_values().unsigned_abs().saturating_mul(VALUE_BYTES as u64);
            values.saturating_add(column.uncompressed_size().unsigned_abs()) / rows
        });
        let row_bytes = bytes.fold(0, u64::saturating_add).clamp(1, PIECE_BYTES as u64) as usize;
        let window_bytes = (WINDOWS_BYTES / self.leaves.len().max(1)).clamp(MIN_WINDOW_BYTES, FETCH_BYTES);
        let pages = Group {
            file: &self.file,
            footer: &self.footer.metadata,
            group,
            window_bytes,
            failure: &self.failure,
        };
        let selection = vec![RowSelector::skip(skipped as usize), RowSelector::select(left as usize)];
        let selection = (skipped > 0).then(|| selection.into());
        let batch_rows = (PIECE_BYTES / row_bytes).min(PIECE_ROWS);
        let batches = guarded(|| {
            Ok(ParquetRecordBatchReader::try_new_with_row_groups(
                &self.levels,
                &pages,
                batch_rows,
                selection,
            )?)
        })?;
        Ok(Open { batches, batch: None, taken: 0, row_bytes })
    }

    fn fill(&mut self, at: &BlockPosition) -> io::Result<bool> {
        let Some(&RowGroup { number, rows, .. }) = self.group(at) else { return Ok(false) };
        let mut open = match self.open.take() {
            Some(open) => open,
            None => self.open(number, rows, at.row)?,
        };
        if open.batch.is_none() {
            let batch = guarded(|| Ok(open.batches.next().transpose()?))?;
            let batch = batch.filter(|batch| (1..=rows - at.row).contains(&(batch.num_rows() as u64)));
            let batch = batch.ok_or_else(|| damaged("a row group does not have the rows that it claims"))?;
            (open.batch, open.taken) = (Some(Arc::new(batch)), 0);
        }
        self.open = Some(open);
        Ok(true)
    }
}

struct Reader<S> {
    decoder: Arc<Decoder<S>>,
    columns: Columns,
}

impl<T, S: Seed<T>> Blocks<T> for Reader<S> {
    fn fill(&mut self, at: &mut BlockPosition) -> io::Result<bool> {
        self.columns.fill(at).map_err(|error| self.columns.failure.take().unwrap_or(error))
    }

    fn take(&mut self, at: &mut BlockPosition, most: usize) -> io::Result<Rows<T>> {
        let &RowGroup { number, rows, .. } = self.columns.group(at).ok_or(io::ErrorKind::UnexpectedEof)?;
        let open = self.columns.open.as_mut().ok_or(io::ErrorKind::UnexpectedEof)?;
        let batch = open.batch.clone().ok_or(io::ErrorKind::UnexpectedEof)?;
        let count = most.min(batch.num_rows() - open.taken);
        let range = open.taken..open.taken + count;
        let bytes = count * open.row_bytes;
        open.taken = range.end;
        open.batch.take_if(|batch| batch.num_rows() == range.end);
        (at.block, at.row) = (number, at.row + count as u64);
        if at.row == rows {
            (at.block, at.row) = (number + 1, 0);
            self.columns.open = None;
        }
        let decoder = self.decoder.clone();
        Ok(Rows { count, bytes, emit: Box::new(move |first, out| decoder.emit(&batch, range, first, out)) })
    }

    fn rows_before(&self) -> Option<u64> {
        self.columns.rows_before
    }

    fn bytes_left(&self, at: &BlockPosition) -> u64 {
        self.columns.group(at).map_or(0, |group| {
            let share = group.rows.saturating_sub(at.row) as f64 / group.rows as f64;
            group.bytes_after.saturating_add((share * group.bytes as f64) as u64)
        })
    }

    /// Every row relies on the footer.
    fn extent(&self, at: &BlockPosition) -> u64 {
        self.columns.file.size() - u64::from(self.columns.group(at).is_some())
    }
}

pub(crate) fn schema(file: &dyn RangeRead) -> io::Result<Schema> {
    Footer::read(file).map(|footer| footer.schema())
}
