//! Reads formats whose files are runs of independent blocks: Parquet's row groups, and Avro's blocks.
//!
//! The caller's thread fetches and unpacks, and so meets any damage. The workers make the tuples. A
//! [lazy](BlockReader::set_lazy) reader of Parquet leaves all of it to them.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use leister_core::spout::{Piece, SpoutEmitter};
use leister_core::{Error, ErrorKind};

use crate::options::{RecordOptions, Signature};
use crate::progress::BlockPosition;
use crate::ranged::RangeRead;
use crate::seed::Place;

pub(crate) struct Opening<'a> {
    pub file: Arc<dyn RangeRead>,
    pub part: Range<u64>,
    pub options: &'a RecordOptions,
}

/// Turns a message into a tuple, or gives its text and what is wrong.
pub(crate) type ReadDatum<T> = Box<dyn Fn(&[u8], Place<'_>) -> Result<T, (String, String)> + Send + Sync>;

pub(crate) trait BlockFormat<T>: Send + Sync {
    fn signature(&self) -> Signature;

    fn open(self: Arc<Self>, opening: Opening<'_>) -> io::Result<Box<dyn Blocks<T>>>;

    /// Whether a record can be a message, whose schema is kept apart.
    fn has_datums(&self) -> bool {
        false
    }

    /// The reader of messages that were written with the last of these schemas, which may refer to the others.
    fn datums(self: Arc<Self>, _: &[String], _: &RecordOptions) -> Result<ReadDatum<T>, String> {
        Err("the format is not one of messages".to_owned())
    }
}

/// The blocks of one part.
pub(crate) trait Blocks<T>: Send {
    /// Gets the rows at `at` ready, having moved it past empty blocks. False at the end of the part.
    fn fill(&mut self, at: &mut BlockPosition, is_lazy: bool) -> io::Result<bool>;

    /// Some of those rows, after which `at` is in the next block if they end theirs.
    fn take(&mut self, at: &mut BlockPosition, most: usize) -> io::Result<Rows<T>>;

    /// How many rows of the file precede the part, if that is known.
    fn rows_before(&self) -> Option<u64>;

    fn bytes_left(&self, at: &BlockPosition) -> u64;

    fn extent(&self, at: &BlockPosition) -> u64;
}

pub(crate) type Emit<T> = Box<dyn FnOnce(Place<'_>, &mut SpoutEmitter<'_, T>) -> io::Result<()> + Send>;

pub(crate) struct Rows<T> {
    pub count: usize,
    pub bytes: usize,
    /// It is given the place of the first.
    pub emit: Emit<T>,
}

/// Cuts a part of a file into pieces. After an error it can be asked again.
pub struct BlockReader<T> {
    blocks: Box<dyn Blocks<T>>,
    source: Arc<str>,
    at: BlockPosition,
    is_lazy: bool,
}

impl<T> BlockReader<T> {
    pub(crate) fn open(
        format: Arc<dyn BlockFormat<T>>,
        opening: Opening<'_>,
        source: Arc<str>,
        at: BlockPosition,
    ) -> io::Result<Self> {
        let start = opening.part.start;
        let blocks = format.open(opening)?;
        let source = blocks
            .rows_before()
            .map_or_else(|| format!("{source} from byte {start}").into(), |_| source.clone());
        Ok(Self { blocks, source, at, is_lazy: false })
    }

    /// Has the workers fetch and unpack Parquet too, so that all cores do that, and waiting pieces take no memory.
    /// Damage then fails a piece, with an error that names the file.
    pub fn set_lazy(&mut self, is_lazy: bool) {
        self.is_lazy = is_lazy;
    }

    /// The place after the last piece.
    pub fn position(&self) -> BlockPosition {
        self.at
    }

    /// Whether the part has no more rows. It may read.
    pub fn is_drained(&mut self) -> io::Result<bool> {
        Ok(!self.blocks.fill(&mut self.at, self.is_lazy)?)
    }

    /// About how many bytes of the part are still to be read.
    pub fn bytes_left(&self) -> u64 {
        self.blocks.bytes_left(&self.at)
    }

    /// How many of the file's first bytes the position relies on. It is below the file's size while rows are left.
    pub fn extent(&self) -> u64 {
        self.blocks.extent(&self.at)
    }
}

impl<T: 'static> BlockReader<T> {
    /// From one to `most` rows, or none at the end of the part.
    pub fn next(&mut self, partition: &Arc<str>, most: usize) -> io::Result<Option<Piece<T>>> {
        if self.is_drained()? {
            return Ok(None);
        }
        let first = self.blocks.rows_before().unwrap_or(0).saturating_add(self.at.rows + 1);
        let Rows { count, bytes, emit } = self.blocks.take(&mut self.at, most.max(1))?;
        self.at.rows += count as u64;
        let source = self.source.clone();
        let piece = Piece::new(partition.clone(), count, move |out| {
            emit(Place::new(&source, first), out).map_err(|cause| match cause.kind() {
                io::ErrorKind::InvalidData | io::ErrorKind::FileTooLarge => {
                    let message = format_args!("{source} is damaged ({cause}); replace or remove it");
                    Error::new(ErrorKind::Input, message).into()
                }
                _ => anyhow::anyhow!("cannot read {source}: {cause}"),
            })
        });
        Ok(Some(piece.bytes(bytes).at(self.source.clone(), first)))
    }
}
