//! Parquet. The library decodes the columns that are in use, some thousand rows at a time.

mod batches;
mod codec;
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

use self::batches::{Batches, Columns, Promise};
use self::footer::{Footer, MAGIC};
use self::pages::column_range;
use self::rows::Row;
use crate::blocks::{BlockFormat, Blocks, Emit, Opening, Rows};
use crate::options::Signature;
use crate::plan::Plan;
use crate::progress::BlockPosition;
use crate::ranged::{RangeRead, damaged};
use crate::schema::Schema;
use crate::seed::{Place, Seed};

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
        let columns = Arc::new(Columns::new(file, footer, &used)?);
        let (groups, rows_before) = row_groups(&columns, &part)?;
        let decoder = Arc::new(Decoder { format: self, plan, is_struct: !options.shape.fields.is_empty() });
        Ok(Box::new(Reader { decoder, columns, groups, rows_before, open: None }))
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

struct RowGroup {
    number: u64,
    rows: u64,
    bytes: u64,
    /// The bytes of the part's later groups.
    bytes_after: u64,
}

/// Those of the part that have rows, in the footer's order, and how many rows precede the first.
fn row_groups(Columns { file, footer, .. }: &Columns, part: &Range<u64>) -> io::Result<(Vec<RowGroup>, u64)> {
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
    Ok((groups, rows_before.unwrap_or(0)))
}

struct Reader<S> {
    decoder: Arc<Decoder<S>>,
    columns: Arc<Columns>,
    groups: Vec<RowGroup>,
    rows_before: u64,
    open: Option<Open>,
}

/// The row group that is being read.
struct Open {
    batches: Arc<Batches>,
    batch: Promise,
    /// How many rows of the batch have been given out.
    taken: usize,
}

impl<S> Reader<S> {
    fn group(&self, at: &BlockPosition) -> Option<&RowGroup> {
        self.groups.get(self.groups.partition_point(|group| group.number < at.block))
    }
}

impl<T, S: Seed<T>> Blocks<T> for Reader<S> {
    fn fill(&mut self, at: &mut BlockPosition, is_lazy: bool) -> io::Result<bool> {
        let Some(&RowGroup { number, rows, .. }) = self.group(at) else { return Ok(false) };
        let next = |batches: Arc<Batches>| Open { batch: batches.promise(rows - at.row), batches, taken: 0 };
        let open = match self.open.take() {
            Some(open) if open.taken < open.batch.rows => open,
            Some(open) => next(open.batches),
            None => next(Batches::new(self.columns.clone(), number as usize, at.row)?),
        };
        if !is_lazy {
            open.batch.get()?;
        }
        self.open = Some(open);
        Ok(true)
    }

    fn take(&mut self, at: &mut BlockPosition, most: usize) -> io::Result<Rows<T>> {
        let &RowGroup { number, rows, .. } = self.group(at).ok_or(io::ErrorKind::UnexpectedEof)?;
        let open = self.open.as_mut().ok_or(io::ErrorKind::UnexpectedEof)?;
        let (decoder, batch) = (self.decoder.clone(), open.batch.for_piece());
        let count = most.min(batch.rows - open.taken);
        let range = open.taken..open.taken + count;
        let bytes = count * open.batches.row_bytes;
        open.taken = range.end;
        (at.block, at.row) = (number, at.row + count as u64);
        if at.row == rows {
            (at.block, at.row) = (number + 1, 0);
            self.open = None;
        }
        let emit: Emit<T> =
            Box::new(move |first, out| batch.get().map(|batch| decoder.emit(batch, range, first, out)));
        Ok(Rows { count, bytes, emit })
    }

    fn rows_before(&self) -> Option<u64> {
        Some(self.rows_before)
    }

    fn bytes_left(&self, at: &BlockPosition) -> u64 {
        self.group(at).map_or(0, |group| {
            let share = group.rows.saturating_sub(at.row) as f64 / group.rows as f64;
            group.bytes_after.saturating_add((share * group.bytes as f64) as u64)
        })
    }

    /// Every row relies on the footer.
    fn extent(&self, at: &BlockPosition) -> u64 {
        self.columns.file.size() - u64::from(self.group(at).is_some())
    }
}

pub(crate) fn schema(file: &dyn RangeRead) -> io::Result<Schema> {
    Footer::read(file).map(|footer| footer.schema())
}
