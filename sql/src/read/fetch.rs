//! The DRPC function that reads every view of a query. One call is one committed batch.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use leister::state::RowRange;
use leister::{Function, Stream, Topology};
use serde::{Deserialize, Serialize};

use super::limits::Watch;
use crate::row::arrays::to_array;
use crate::row::{Cell, Cells, Raw, Row, Sorted};
use crate::stream::View;

/// The rows that are finished together, and that make one of Arrow's batches.
const CHUNK: usize = 1024;

pub(super) type Fetch = Function<Vec<Part>, Part>;

/// Asks for rows of a view, and comes back with one worker's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Part {
    /// Which of the query's scans it is for.
    pub scan: usize,
    view: usize,
    /// Values for the first columns of the view's key. Without them, it is read whole.
    prefix: Option<Row>,
    columns: Vec<usize>,
    /// How many more rows are enough.
    wanted: usize,
    /// For all parts in one process.
    room: usize,
    /// For each row, the number of its copies and then its columns.
    pub chunks: Vec<Row>,
    /// It ran out of room, or the query was given up.
    pub is_cut: bool,
    /// Why a row of the view cannot be computed.
    pub failure: Option<String>,
    #[serde(skip)]
    unfinished: Vec<(Sorted, i64)>,
    /// In another process, each part has its own.
    #[serde(skip)]
    watch: Arc<Watch>,
}

impl Part {
    pub(super) fn new(
        scan: usize,
        view: usize,
        columns: Vec<usize>,
        wanted: usize,
        watch: &Arc<Watch>,
    ) -> Self {
        Self {
            scan,
            view,
            columns,
            wanted,
            room: watch.limits.bytes,
            watch: watch.clone(),
            ..Self::default()
        }
    }

    pub(super) fn under(&self, prefix: Row) -> Self {
        Self { prefix: Some(prefix), ..self.clone() }
    }

    fn add(&mut self, view: &View, row: Sorted, copies: i64) -> ControlFlow<()> {
        self.unfinished.push((row, copies));
        if self.unfinished.len() >= self.wanted.clamp(CHUNK / 32, CHUNK) {
            self.finish(view);
        }
        if self.is_cut || self.wanted == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn finish(&mut self, view: &View) {
        if self.unfinished.is_empty() {
            return;
        }
        let mut bytes = Vec::new();
        let rows = view.rows(self.unfinished.drain(..));
        for delta in rows.map_err(|cause| self.failure = Some(cause)).unwrap_or_default() {
            let copies = usize::try_from(delta.diff).unwrap_or(0).min(self.wanted);
            if copies > 0 {
                self.wanted -= copies;
                Cell::Int(copies as i64).write(&mut bytes);
                self.columns.iter().for_each(|&column| bytes.extend_from_slice(delta.row.at(column).bytes()));
            }
        }
        let fetched = self.watch.fetched.fetch_add(bytes.len(), Ordering::Relaxed) + bytes.len();
        self.is_cut = fetched > self.room || self.watch.check().is_err();
        if !self.is_cut {
            self.chunks.push(Row::new(&bytes));
        }
    }
}

/// Parts name the views by their places in this list. `None` if there is no view.
pub(super) fn add_function(topology: &Topology, views: &[View]) -> Option<Fetch> {
    let (first, others) = views.split_first()?;
    let read = |parts: &Stream<Part>, number: usize, view: &View| {
        let [ranged, folded, finished] = [(); 3].map(|()| view.clone());
        let range = move |part: &Part| match &part.prefix {
            Some(prefix) => {
                let (key, range) = ranged.range(prefix);
                (Some(key), range)
            }
            None => (None, RowRange::all()),
        };
        let parts = parts.clone().filter(move |part| part.view == number);
        let parts =
            parts.fold_rows(&view.state, range, move |part, _, row, copies| part.add(&folded, row, copies));
        parts.map(move |mut part| {
            part.finish(&finished);
            part
        })
    };
    Some(topology.new_unnamed_function(|parts: Stream<Vec<Part>>| {
        let parts = parts.flat_map(|parts| parts);
        (1..)
            .zip(others)
            .fold(read(&parts, 0, first), |all, (number, view)| all.merge(read(&parts, number, view)))
    }))
}

/// The rows of a chunk of so many columns, each with the number of its copies.
pub(super) fn rows_of(chunk: &Row, width: usize) -> impl Iterator<Item = (Cells<'_>, usize)> {
    let mut rest = chunk.cells();
    std::iter::from_fn(move || {
        let Cell::Int(copies) = rest.iter().next()? else { return None };
        let row;
        (row, rest) = rest.split(1).1.split(width);
        Some((row, copies as usize))
    })
}

/// Makes them only as they are asked for, since a stored row can stand for any number of copies.
pub(super) fn batches<'a>(
    rows: impl Iterator<Item = (Cells<'a>, usize)>,
    schema: &SchemaRef,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut rows = rows.flat_map(|(row, copies)| std::iter::repeat_n(row, copies));
    std::iter::from_fn(move || {
        let mut rows = Vec::from_iter(rows.by_ref().take(CHUNK).map(Cells::raw));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        (!rows.is_empty()).then(|| {
            let columns = schema.fields().iter().map(|field| {
                let cells = Vec::from_iter(rows.iter_mut().map(|row| row.next().unwrap_or(Raw::NULL)));
                to_array(&cells, field.data_type())
            });
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns.collect::<Result<_, _>>()?,
                &options,
            )?)
        })
    })
}
