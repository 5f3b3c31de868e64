//! Unpacks the pages for which the library would take any amount of memory, whatever size they claim.

use std::io::{self, Read};

use parquet::basic::Compression;
use parquet::column::page::Page;

use crate::datum::take;
use crate::ranged::{damaged, read_array};

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Gzip,
    /// The deprecated one, which writers took to mean Hadoop's framing, LZ4's own, or none.
    Lz4,
}

impl Codec {
    /// None if the library keeps to the claimed size by itself.
    pub fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::GZIP(_) => Some(Self::Gzip),
            Compression::LZ4 => Some(Self::Lz4),
            _ => None,
        }
    }

    pub fn unpack(self, page: &mut Page, claimed: usize) -> io::Result<()> {
        let (buffer, levels) = match page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, u64::from(*def_levels_byte_len) + u64::from(*rep_levels_byte_len))
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let mut packed = &buffer[..];
        // The levels of a page of the second version are never packed.
        let levels = take(&mut packed, levels)?;
        let size = claimed.checked_sub(levels.len()).ok_or_else(wrong_size)?;
        let values = match self {
            _ if size == 0 => Ok(Vec::new()),
            Self::Gzip => exactly(flate2::bufread::MultiGzDecoder::new(packed), size),
            Self::Lz4 => hadoop_lz4(packed, size)
                .or_else(|_| exactly(lz4_flex::frame::FrameDecoder::new(packed), size))
                .or_else(|_| raw_lz4(packed, size)),
        };
        let values = values.map_err(|error| damaged(format_args!("a page cannot be unpacked: {error}")))?;
        let whole = if levels.is_empty() { values } else { [levels, &values[..]].concat() };
        *buffer = whole.into();
        Ok(())
    }
}

fn exactly(decoder: impl Read, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size);
    decoder.take(size as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() == size { Ok(bytes) } else { Err(wrong_size()) }
}

fn raw_lz4(packed: &[u8], size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    let count = lz4_flex::block::decompress_into(packed, &mut bytes).map_err(damaged)?;
    if count == size { Ok(bytes) } else { Err(wrong_size()) }
}

/// Each block follows its size unpacked and packed.
fn hadoop_lz4(mut packed: &[u8], size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size);
    while !packed.is_empty() {
        let unpacked = u32::from_be_bytes(read_array(&mut packed)?) as usize;
        let len = u32::from_be_bytes(read_array(&mut packed)?);
        if unpacked > size - bytes.len() {
            return Err(wrong_size());
        }
        bytes.extend(raw_lz4(take(&mut packed, len.into())?, unpacked)?);
    }
    if bytes.len() == size { Ok(bytes) } else { Err(wrong_size()) }
}

fn wrong_size() -> io::Error {
    damaged("its content is not of the size that its header claims")
}
