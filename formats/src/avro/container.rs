//! The framing of an Avro container file: a header, and blocks that each end in the header's marker.

use std::io::{self, BufRead, Read};

use crate::datum::{read_count, read_length};
use crate::ranged::{MAX_BLOCK_BYTES, damaged, read_array, read_vec, within_limit};
use crate::unpack;

pub(crate) const MAGIC: &[u8; 4] = b"Obj\x01";
pub(super) const MARKER_BYTES: usize = 16;

/// A block may have this many records more than it has bytes, since records can be empty.
const MAX_EMPTY_RECORDS: u64 = 1 << 20;

pub(super) struct Header {
    pub schema: String,
    codec: String,
    pub marker: [u8; MARKER_BYTES],
}

impl Header {
    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        if read_array(input)? != *MAGIC {
            return Err(damaged("it does not start as an Avro container file does"));
        }
        let (mut schema, mut codec) = (None, "null".to_owned());
        while let count @ 1.. = read_count(input)? {
            for _ in 0..count {
                let key = read_sized(input, "its header")?;
                let value = String::from_utf8_lossy(&read_sized(input, "its header")?).into_owned();
                match &key[..] {
                    b"avro.schema" => schema = Some(value),
                    b"avro.codec" => codec = value,
                    _ => {}
                }
            }
        }
        let schema = schema.ok_or_else(|| damaged("its header has no schema"))?;
        Ok(Self { schema, codec, marker: read_array(input)? })
    }

    /// The next block's count of records, and their bytes.
    pub fn read_block(&self, input: &mut impl Read) -> io::Result<(u64, Vec<u8>)> {
        let count = read_length(input)?;
        let packed = read_sized(input, "a block")?;
        if read_array(input)? != self.marker {
            return Err(damaged("a block does not end in the file's marker"));
        }
        let bytes = self.unpack(packed).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge | io::ErrorKind::Unsupported => error,
            _ => damaged(format_args!("a block cannot be unpacked: {error}")),
        })?;
        if count > bytes.len() as u64 + MAX_EMPTY_RECORDS || (count == 0 && !bytes.is_empty()) {
            return Err(damaged(format_args!("a block of {} bytes claims {count} records", bytes.len())));
        }
        Ok((count, bytes))
    }

    fn unpack(&self, packed: Vec<u8>) -> io::Result<Vec<u8>> {
        let decoder: Box<dyn Read> = match &*self.codec {
            "null" => return Ok(packed),
            "snappy" => {
                let (packed, stated) = packed.split_last_chunk().ok_or_else(|| damaged("it is too short"))?;
                let bytes = unpack::snappy(packed)?;
                let is_intact = crc32fast::hash(&bytes) == u32::from_be_bytes(*stated);
                return if is_intact { Ok(bytes) } else { Err(damaged("its checksum does not match")) };
            }
            "deflate" => Box::new(flate2::bufread::DeflateDecoder::new(&packed[..])),
            "zstandard" | "bzip2" | "xz" => Box::new(crate::decompress::Decoder::new(&packed[..])),
            other => {
                let message = format!("its codec `{other:.100}` is not one of Avro's");
                return Err(io::Error::new(io::ErrorKind::Unsupported, message));
            }
        };
        let mut bytes = Vec::new();
        decoder.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        within_limit("a block", bytes.len() as u64).map(|_| bytes)
    }

    /// Passes the next marker, or else all of the input.
    pub fn pass_marker(&self, input: &mut impl BufRead) -> io::Result<()> {
        let mut window = Vec::new();
        loop {
            let kept = window.len();
            window.extend_from_slice(input.fill_buf()?);
            let found = memchr::memmem::find(&window, &self.marker);
            input.consume(found.map_or(window.len(), |at| at + MARKER_BYTES) - kept);
            if found.is_some() || window.len() == kept {
                return Ok(());
            }
            window.drain(..window.len().saturating_sub(MARKER_BYTES - 1));
        }
    }
}

fn read_sized(input: &mut impl Read, what: &str) -> io::Result<Vec<u8>> {
    let len = within_limit(what, read_length(input)?)?;
    read_vec(input, len)
}
