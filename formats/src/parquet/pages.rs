//! Fetches the pages of one row group, a window of each column at a time.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::codec::Codec;
use super::thrift::check_page;
use crate::datum::{read_varint, take};
use crate::ranged::{RangeRead, damaged, fetch, read_array, within_limit};

/// Enough for the three numbers that a page header starts with.
const HEADER_START: usize = 33;

/// Keeps an error whole, since the library hands on only its text.
#[derive(Clone, Default)]
pub(super) struct Failure(Arc<Mutex<Option<io::Error>>>);

impl Failure {
    fn keep(&self, error: io::Error) -> ParquetError {
        let text = ParquetError::General(error.to_string());
        *locked(&self.0) = Some(error);
        text
    }

    pub fn take(&self) -> Option<io::Error> {
        locked(&self.0).take()
    }
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Group<'a> {
    pub file: &'a Arc<dyn RangeRead>,
    pub footer: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
    pub window_bytes: usize,
    pub failure: &'a Failure,
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, at: usize) -> Result<Box<dyn PageIterator>> {
        let column = self.group.column(at);
        let window = Arc::new(Window {
            file: self.file.clone(),
            range: column_range(column, self.file.size()).map_err(|error| self.failure.keep(error))?,
            bytes: self.window_bytes,
            held: Mutex::default(),
            claimed: AtomicUsize::new(0),
            failure: self.failure.clone(),
        });
        let codec = Codec::of(column.compression());
        // The library leaves the pages packed if it takes them for plain.
        let plain =
            codec.map(|_| column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build());
        let (plain, chunk) = (plain.transpose()?, Arc::new(Chunk(window.clone())));
        let pages =
            SerializedPageReader::new(chunk, plain.as_ref().unwrap_or(column), self.num_rows(), None)?;
        let levels = [column.column_descr().max_rep_level(), column.column_descr().max_def_level()];
        let levels = levels.into_iter().filter(|&highest| highest > 0).count();
        Ok(Box::new(Once(Some(Box::new(Checked { pages, levels, codec, window })))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

pub(super) fn column_range(
    column: &parquet::file::metadata::ColumnChunkMetaData,
    size: u64,
) -> io::Result<Range<u64>> {
    let start = u64::try_from(column.dictionary_page_offset().unwrap_or(column.data_page_offset())).ok();
    let range =
        start.zip(u64::try_from(column.compressed_size()).ok()).map(|(start, len)| start..start + len);
    range.filter(|range| range.end <= size).ok_or_else(|| damaged("a column lies outside the file"))
}

struct Once(Option<Box<dyn PageReader>>);

impl Iterator for Once {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for Once {}

/// One column's bytes in a row group.
struct Window {
    file: Arc<dyn RangeRead>,
    range: Range<u64>,
    bytes: usize,
    /// Some of them, and where those start.
    held: Mutex<(u64, Bytes)>,
    /// The unpacked size in the last page header that was read.
    claimed: AtomicUsize,
    failure: Failure,
}

impl Window {
    /// The bytes from `start` on: at least `len`, unless the column ends first.
    fn from(&self, start: u64, len: usize) -> io::Result<Bytes> {
        let left = self.range.end.saturating_sub(start);
        let mut held = locked(&self.held);
        let within = start.checked_sub(held.0).filter(|&within| within <= held.1.len() as u64);
        let kept = within.map_or_else(Bytes::new, |within| held.1.slice(within as usize..));
        if kept.len() as u64 >= left.min(len as u64) {
            return Ok(kept);
        }
        let end = start + left.min(len.max(self.bytes) as u64);
        let fetched = fetch(&*self.file, start + kept.len() as u64..end)?;
        *held = (start, if kept.is_empty() { fetched } else { [&kept[..], &fetched].concat() }.into());
        Ok(held.1.clone())
    }
}

struct Chunk(Arc<Window>);

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.0.file.size()
    }
}

impl ChunkReader for Chunk {
    type T = HeaderReader;

    fn get_read(&self, start: u64) -> Result<HeaderReader> {
        Ok(HeaderReader { window: self.0.clone(), at: start, held: None })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        let bytes = self.0.from(start, len).map_err(|error| self.0.failure.keep(error))?;
        if bytes.len() < len {
            return Err(ParquetError::General("a page reaches beyond its column".to_owned()));
        }
        Ok(bytes.slice(..len))
    }
}

/// The library reads nothing but page headers through this, and does not read each that it makes.
struct HeaderReader {
    window: Arc<Window>,
    at: u64,
    held: Option<Bytes>,
}

impl HeaderReader {
    fn fetch(&self) -> io::Result<Bytes> {
        let bytes = self.window.from(self.at, HEADER_START)?;
        if self.held.is_none() {
            self.window.claimed.store(check_page(&bytes).map_err(within_file)?, Relaxed);
        }
        Ok(bytes)
    }
}

impl Read for HeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut held = match self.held.take_if(|held| !held.is_empty()) {
            Some(held) => held,
            None => self.fetch().map_err(|error| io::Error::other(self.window.failure.keep(error)))?,
        };
        let count = (&held[..]).read(buffer)?;
        bytes::Buf::advance(&mut held, count);
        self.at += count as u64;
        self.held = Some(held);
        Ok(count)
    }
}

/// Within a file that has its footer, what ends early is damaged, and not still being written.
pub(super) fn within_file(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        damaged("a header or footer ends early")
    } else {
        error
    }
}

/// Refuses the counts of values that the library would take memory for unseen.
struct Checked {
    pages: SerializedPageReader<Chunk>,
    /// How many runs of levels precede the values.
    levels: usize,
    codec: Option<Codec>,
    window: Arc<Window>,
}

impl Checked {
    fn check(&self, page: &Page) -> io::Result<()> {
        let mut values = &page.buffer()[..];
        let count = u64::from(page.num_values());
        if page.is_dictionary_page() && count > 8 * values.len() as u64 {
            return Err(damaged("a dictionary claims more values than it has room for"));
        }
        if !matches!(page.encoding(), Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY) {
            return Ok(());
        }
        if let Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } = page {
            take(&mut values, u64::from(*def_levels_byte_len) + u64::from(*rep_levels_byte_len))?;
        } else {
            for _ in 0..self.levels {
                let len = u32::from_le_bytes(read_array(&mut values)?);
                take(&mut values, len.into())?;
            }
        }
        // The lengths start with the size of their blocks, the parts of a block, and their own count.
        for _ in 0..if values.is_empty() { 0 } else { 3 } {
            within_limit("a page", read_varint(&mut values)?.saturating_mul(4))?;
        }
        Ok(())
    }
}

impl Iterator for Checked {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Checked {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.pages.get_next_page()? else { return Ok(None) };
        let claimed = self.window.claimed.load(Relaxed);
        let unpacked = self.codec.map_or(Ok(()), |codec| codec.unpack(&mut page, claimed));
        unpacked
            .and_then(|()| self.check(&page))
            .map_err(|error| self.window.failure.keep(within_file(error)))?;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}
