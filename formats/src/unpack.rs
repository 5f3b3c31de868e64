//! The framings of LZO and Snappy whose blocks are unpacked whole: that of `lzop`, and Hadoop's own.

use std::io::{self, BufRead, Read};

use crate::ranged::{damaged, read_array, read_vec, within_limit};

pub(crate) const LZOP_MAGIC: &[u8; 9] = b"\x89LZO\0\r\n\x1a\n";

/// The most that `lzop` and Hadoop's codecs put into a block, and so the most that is taken for one.
const USUAL_BLOCK_BYTES: usize = 64 << 20;

/// The flags in the header of `lzop`.
const ADLER_OF_CONTENT: u32 = 0x1;
const ADLER_OF_PACKED: u32 = 0x2;
const EXTRA_FIELD: u32 = 0x40;
const CRC_OF_CONTENT: u32 = 0x100;
const CRC_OF_PACKED: u32 = 0x200;
const FILTER: u32 = 0x800;
const CRC_OF_HEADER: u32 = 0x1000;
/// From this version on, the header has three more fields.
const LONGER_HEADER: u16 = 0x0940;

fn read_u32(input: &mut impl Read) -> io::Result<u32> {
    read_array(input).map(u32::from_be_bytes)
}

fn read_size(input: &mut impl Read) -> io::Result<usize> {
    within_limit("a block", read_u32(input)?.into())
}

/// How the blocks of one `lzop` file are checked.
#[derive(Clone, Copy)]
pub(crate) struct Lzop {
    flags: u32,
}

impl Lzop {
    pub fn read_header(input: &mut impl Read) -> io::Result<Self> {
        if read_array(input)? != *LZOP_MAGIC {
            return Err(damaged("it does not start as lzop's files do"));
        }
        let mut header = Vec::new();
        let mut take = |len| read_vec(input, len).inspect(|bytes| header.extend_from_slice(bytes));
        let is_longer = u16::from_be_bytes(read_array(&mut &take(2)?[..])?) >= LONGER_HEADER;
        // The versions of the library and of the reader needed, the method, and the level.
        let method = if is_longer { take(6)?[4] } else { take(3)?[2] };
        let flags = read_u32(&mut &take(4)?[..])?;
        if !(1..=3).contains(&method) || flags & FILTER != 0 {
            return Err(damaged("it has a filter, or a method other than LZO1X"));
        }
        // The mode, the time, and the name.
        take(if is_longer { 12 } else { 8 })?;
        let name = take(1)?[0];
        take(name.into())?;
        let checksum = if flags & CRC_OF_HEADER == 0 { adler2::adler32_slice } else { crc32fast::hash };
        if read_u32(input)? != checksum(&header) {
            return Err(damaged("the checksum of its header does not match"));
        }
        if flags & EXTRA_FIELD != 0 {
            let len = read_size(input)?;
            read_vec(input, len + 4)?;
        }
        Ok(Self { flags })
    }

    /// None after the last block.
    pub fn read_head(self, input: &mut impl Read) -> io::Result<Option<Head>> {
        let len @ 1.. = read_size(input)? else { return Ok(None) };
        let packed_len = read_size(input)?;
        let mut stated = |flag: u32| (self.flags & flag != 0).then(|| read_u32(input)).transpose();
        let content = [stated(ADLER_OF_CONTENT)?, stated(CRC_OF_CONTENT)?];
        // What does not get smaller is kept as it is.
        let packed =
            if packed_len < len { [stated(ADLER_OF_PACKED)?, stated(CRC_OF_PACKED)?] } else { [None; 2] };
        Ok(Some(Head { len, packed_len, content, packed }))
    }

    /// None after the last block.
    pub fn read_block(self, input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
        let Some(head) = self.read_head(input)? else { return Ok(None) };
        let mut block = read_vec(input, head.packed_len)?;
        check(&block, head.packed)?;
        if head.packed_len < head.len {
            block = lzo(&block, head.len)?;
        }
        if block.len() != head.len {
            return Err(damaged("a block is not as long as it claims"));
        }
        check(&block, head.content).map(|()| Some(block))
    }
}

/// What precedes a block: its lengths, and perhaps an Adler-32 and a CRC-32 of each of its forms.
pub(crate) struct Head {
    len: usize,
    pub packed_len: usize,
    content: [Option<u32>; 2],
    packed: [Option<u32>; 2],
}

fn check(bytes: &[u8], [adler, crc]: [Option<u32>; 2]) -> io::Result<()> {
    let is_intact = adler.is_none_or(|stated| stated == adler2::adler32_slice(bytes))
        && crc.is_none_or(|stated| stated == crc32fast::hash(bytes));
    if is_intact { Ok(()) } else { Err(damaged("the checksum of a block does not match")) }
}

fn lzo(packed: &[u8], most: usize) -> io::Result<Vec<u8>> {
    // No byte stands for more than 255.
    let mut bytes = vec![0; most.min(packed.len().saturating_mul(256))];
    let len =
        lzokay::decompress::decompress(packed, &mut bytes).map_err(|_| damaged("a block is not LZO"))?;
    bytes.truncate(len);
    Ok(bytes)
}

/// A block of Snappy with no framing.
pub(crate) fn snappy(packed: &[u8]) -> io::Result<Vec<u8>> {
    let len = within_limit("a block", snap::raw::decompress_len(packed).map_err(damaged)? as u64)?;
    // No three bytes stand for more than 64.
    if len / 22 > packed.len() {
        return Err(damaged("a block claims more than it can hold"));
    }
    snap::raw::Decoder::new().decompress_vec(packed).map_err(damaged)
}

/// Hadoop's framing has no signature and does not name its codec. A block is its length, and then packed chunks,
/// each after its own length.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hadoop {
    /// What is still to come of the block.
    left: usize,
}

impl Hadoop {
    /// Whether a stream starts with the two lengths and a chunk that fits them.
    ///
    /// Only as much of the chunk as is given can be tried. UTF-8 cannot pass, since the first byte is below 5.
    pub fn starts(mut start: &[u8]) -> bool {
        // That is an empty stream.
        if start == [0; 4] {
            return true;
        }
        let input = &mut start;
        let (Ok(len @ 1..=USUAL_BLOCK_BYTES), Ok(packed @ 3..)) = (read_size(input), read_size(input)) else {
            return false;
        };
        if packed > len + len / 6 + 70 || input.is_empty() {
            return false;
        }
        if let Some(chunk) = input.get(..packed) {
            return Self::unpack(chunk, len).is_ok();
        }
        if snap::raw::decompress_len(input).is_ok_and(|first| (packed / 2..=len).contains(&first)) {
            return true;
        }
        // Zeros are one long length to LZO, and UTF-16 and the hole before a log have many.
        let is_dense = input.iter().filter(|&&byte| byte == 0).count() < input.len() / 3;
        let bytes = &mut vec![0; len.min(256 * input.len())];
        is_dense && matches!(lzokay::decompress::decompress(input, bytes), Err(lzokay::Error::InputOverrun))
    }

    fn unpack(chunk: &[u8], most: usize) -> io::Result<Vec<u8>> {
        // LZO ends in a mark, and Snappy starts with its length. Neither passes for the other to the end.
        let as_lzo = chunk.ends_with(&[0x11, 0, 0]).then(|| lzo(chunk, most).ok()).flatten();
        match as_lzo.map_or_else(|| snappy(chunk), Ok)? {
            bytes if (1..=most).contains(&bytes.len()) => Ok(bytes),
            _ => Err(damaged("a block is not as long as it claims")),
        }
    }

    /// None at the end of the stream.
    pub fn read_chunk(&mut self, input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
        while self.left == 0 {
            if input.fill_buf()?.is_empty() {
                return Ok(None);
            }
            self.left = read_size(input)?;
        }
        let len = read_size(input)?;
        let bytes = Self::unpack(&read_vec(input, len)?, self.left)?;
        self.left -= bytes.len();
        Ok(Some(bytes))
    }
}

/// Reads the content of either framing.
pub(crate) struct Unpacker<R> {
    pub input: R,
    framing: Framing,
    block: io::Cursor<Vec<u8>>,
}

enum Framing {
    Lzop(Lzop),
    Hadoop(Hadoop),
}

impl<R: BufRead> Unpacker<R> {
    pub fn lzop(mut input: R) -> io::Result<Self> {
        let framing = Framing::Lzop(Lzop::read_header(&mut input)?);
        Ok(Self { input, framing, block: io::Cursor::default() })
    }

    pub fn hadoop(input: R) -> Self {
        Self { input, framing: Framing::Hadoop(Hadoop::default()), block: io::Cursor::default() }
    }
}

impl<R: BufRead> Read for Unpacker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.fill_buf()?.is_empty() {
            let block = match &mut self.framing {
                Framing::Lzop(lzop) => lzop.read_block(&mut self.input)?,
                Framing::Hadoop(hadoop) => hadoop.read_chunk(&mut self.input)?,
            };
            self.block = io::Cursor::new(block.unwrap_or_default());
        }
        self.block.read(buffer)
    }
}
