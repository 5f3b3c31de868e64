//! Decodes the used columns of one row group, in batches that are promised first and may be asked for on any thread.
//!
//! Pages can be decoded only in order. So whoever asks for a batch also decodes those before it, for their holders.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelector};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;

use super::footer::{Footer, guarded};
use super::pages::{Failure, Group, locked};
use crate::ranged::{FETCH_BYTES, MAX_BLOCK_BYTES, RangeRead, damaged};

/// A batch has at most so many rows, and about so many bytes once it is decoded.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 256 << 10;
/// What the windows of all columns hold together, unless pages are larger.
const WINDOWS_BYTES: usize = 32 << 20;
const MIN_WINDOW_BYTES: usize = 64 << 10;
/// About what a decoded value takes beside its text.
const VALUE_BYTES: u64 = 8;

/// The used columns of a file.
pub(super) struct Columns {
    pub file: Arc<dyn RangeRead>,
    pub footer: Footer,
    leaves: Vec<usize>,
    levels: FieldLevels,
}

impl Columns {
    /// `used` has an entry for each leaf.
    pub fn new(file: Arc<dyn RangeRead>, footer: Footer, used: &[bool]) -> io::Result<Self> {
        let schema = footer.metadata.file_metadata().schema_descr();
        if used.len() != schema.num_columns() {
            return Err(damaged("its columns do not fit its schema"));
        }
        let leaves: Vec<usize> = (0..used.len()).filter(|&at| used[at]).collect();
        let mask = ProjectionMask::leaves(schema, leaves.iter().copied());
        let levels = guarded(|| Ok(parquet_to_arrow_field_levels(schema, mask, Some(&footer.fields))?))?;
        Ok(Self { file, footer, leaves, levels })
    }
}

pub(super) struct Batches {
    columns: Arc<Columns>,
    group: usize,
    /// The rows before the first batch, and those from there on.
    skipped: usize,
    left: usize,
    pub row_bytes: usize,
    /// The batches that are promised and not decoded. It is never locked for long.
    promised: Mutex<VecDeque<(usize, Weak<OnceLock<RecordBatch>>)>>,
    state: Mutex<State>,
    failure: Failure,
}

enum State {
    New,
    Open(ParquetRecordBatchReader),
    Failed(io::ErrorKind, String),
}

/// A batch, which may be yet to be decoded.
pub(super) struct Promise {
    pub rows: usize,
    /// None if it is decoded.
    batches: Option<Arc<Batches>>,
    batch: Arc<OnceLock<RecordBatch>>,
}

impl Batches {
    /// The group has rows.
    pub fn new(columns: Arc<Columns>, group: usize, skipped: u64) -> io::Result<Arc<Self>> {
        let described = columns.footer.metadata.row_group(group);
        let rows = described.num_rows().unsigned_abs();
        let used = || columns.leaves.iter().map(|&at| described.column(at));
        if used().any(|column| matches!(column.compression(), Compression::LZO | Compression::BROTLI(_))) {
            let message = "it is compressed with LZO or Brotli; write it with Snappy, gzip, zstd or LZ4";
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        }
        if skipped >= rows {
            return Err(damaged("it has fewer rows than were read of it"));
        }
        let bytes = used().map(|column| {
            let values = column.num_values().unsigned_abs().saturating_mul(VALUE_BYTES);
            values.saturating_add(column.uncompressed_size().unsigned_abs()) / rows
        });
        let row_bytes = bytes.fold(0, u64::saturating_add).clamp(1, MAX_BLOCK_BYTES as u64) as usize;
        Ok(Arc::new(Self {
            columns,
            group,
            skipped: skipped as usize,
            left: (rows - skipped) as usize,
            row_bytes,
            promised: Mutex::default(),
            state: Mutex::new(State::New),
            failure: Failure::default(),
        }))
    }

    fn batch_rows(&self) -> usize {
        (BATCH_BYTES / self.row_bytes).clamp(1, BATCH_ROWS)
    }

    /// The next batch, where the group has `left` more rows.
    pub fn promise(self: &Arc<Self>, left: u64) -> Promise {
        let rows = left.min(self.batch_rows() as u64) as usize;
        let batch = Arc::default();
        locked(&self.promised).push_back((rows, Arc::downgrade(&batch)));
        Promise { rows, batches: Some(self.clone()), batch }
    }

    fn open(&self) -> io::Result<ParquetRecordBatchReader> {
        let Columns { file, footer, leaves, levels } = &*self.columns;
        let window_bytes = (WINDOWS_BYTES / leaves.len().max(1)).clamp(MIN_WINDOW_BYTES, FETCH_BYTES);
        let group = footer.metadata.row_group(self.group);
        let pages = Group { file, footer: &footer.metadata, group, window_bytes, failure: &self.failure };
        let selection = vec![RowSelector::skip(self.skipped), RowSelector::select(self.left)];
        let selection = (self.skipped > 0).then(|| selection.into());
        let rows = self.batch_rows();
        guarded(|| Ok(ParquetRecordBatchReader::try_new_with_row_groups(levels, &pages, rows, selection)?))
    }

    fn decode_next(&self, state: &mut State) -> io::Result<()> {
        match state {
            State::New => *state = State::Open(self.open()?),
            State::Failed(kind, message) => return Err(io::Error::new(*kind, message.clone())),
            State::Open(reader) => {
                let (rows, holder) = locked(&self.promised).pop_front().unwrap_or_default();
                let batch =
                    guarded(|| Ok(reader.next().transpose()?))?.filter(|batch| batch.num_rows() == rows);
                let batch =
                    batch.ok_or_else(|| damaged("a row group does not have the rows that it claims"))?;
                if let Some(holder) = holder.upgrade() {
                    holder.get_or_init(|| batch);
                }
            }
        }
        Ok(())
    }
}

impl Promise {
    /// A copy, which keeps the file open only if it needs to.
    pub fn for_piece(&self) -> Self {
        let batches = self.batches.clone().filter(|_| self.batch.get().is_none());
        Self { rows: self.rows, batches, batch: self.batch.clone() }
    }

    /// After an error, no later batch of the same [`Batches`] can be had.
    pub fn get(&self) -> io::Result<&RecordBatch> {
        loop {
            if let Some(batch) = self.batch.get() {
                return Ok(batch);
            }
            let batches = self.batches.as_ref().ok_or(io::ErrorKind::UnexpectedEof)?;
            let mut state = locked(&batches.state);
            if self.batch.get().is_none()
                && let Err(error) = batches.decode_next(&mut state)
            {
                let error = batches.failure.take().unwrap_or(error);
                *state = State::Failed(error.kind(), error.to_string());
                return Err(error);
            }
        }
    }
}
