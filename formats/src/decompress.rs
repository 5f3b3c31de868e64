//! Decompresses gzip, zstd, xz, bzip2, lz4, LZO and Snappy from any reader.
//!
//! A stream is a run of members (frames, in zstd and lz4), with perhaps zeros after each. A library decodes one
//! member at a time, since each treats what follows a member in a way of its own.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Chain, Cursor, ErrorKind, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::StreamingDecoder;
use ruzstd::decoding::errors::FrameDecoderError;

use crate::ranged::read_array;
use crate::unpack::{Hadoop, Unpacker};

/// The most history that a zstd or xz member may ask its decoder to keep.
const MAX_WINDOW_BYTES: u64 = 1 << 30;
/// What the xz decoder needs beside its window.
const XZ_OVERHEAD_KIB: u32 = 1024;
const BUFFER_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Signature {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
    Lzop,
    Snappy,
    /// A frame of zstd or lz4 that holds no content.
    Skippable,
}

impl Signature {
    const BYTES: usize = 4;

    fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [0xfd, b'7', b'z', b'X', ..] => Self::Xz,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Self::Lz4,
            [0x89, b'L', b'Z', b'O', ..] => Self::Lzop,
            [0xff, 0x06, 0, 0, ..] => Self::Snappy,
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Skippable,
            _ => return None,
        })
    }
}

/// Whether a [`Decoder`] reads a stream that starts with these bytes. Ten are enough to tell, except for
/// Hadoop's framing of LZO and Snappy, which has no signature: that takes some hundred.
pub fn is_compressed(start: &[u8]) -> bool {
    match Signature::of(start) {
        // Text can start with `BZh9`, so the signature of a block, or of the stream's end, must follow.
        Some(Signature::Bzip2) => matches!(start.get(4..10), Some(b"1AY&SY" | b"\x17\x72\x45\x38\x50\x90")),
        signature => signature.is_some() || Hadoop::starts(start),
    }
}

/// The stream, after a signature that was put back for its decoder.
type Input<R> = Chain<Cursor<Vec<u8>>, BufReader<R>>;

enum Member<R: Read> {
    Gzip(Box<GzDecoder<Input<R>>>),
    Zstd(Box<StreamingDecoder<Input<R>, ruzstd::decoding::FrameDecoder>>),
    Xz(Box<XzReader<Input<R>>>),
    Bzip2(Box<BzDecoder<Input<R>>>),
    Lz4(Box<lz4_flex::frame::FrameDecoder<Input<R>>>),
    Blocks(Box<Unpacker<Input<R>>>),
    Snappy(Box<snap::read::FrameDecoder<Input<R>>>),
}

impl<R: Read> Member<R> {
    /// Hadoop's framing is the one that starts with a length.
    fn first(mut input: BufReader<R>) -> io::Result<Option<Self>> {
        match input.fill_buf()? {
            [0 | 1 | 3, ..] | [2 | 4, 0, ..] => {
                Ok(Some(Self::Blocks(Box::new(Unpacker::hadoop(Cursor::new(Vec::new()).chain(input))))))
            }
            _ => Self::next(input),
        }
    }

    /// None at the end of the stream.
    fn next(mut input: BufReader<R>) -> io::Result<Option<Self>> {
        loop {
            skip_zeros(&mut input)?;
            if input.fill_buf()?.is_empty() {
                return Ok(None);
            }
            let start: [u8; Signature::BYTES] = read_array(&mut input)?;
            let whole = |input| Cursor::new(start.to_vec()).chain(input);
            return Ok(Some(match Signature::of(&start) {
                Some(Signature::Gzip) => Self::Gzip(Box::new(GzDecoder::new(whole(input)))),
                Some(Signature::Zstd) => {
                    let decoder = StreamingDecoder::new_with_max_window_size(whole(input), MAX_WINDOW_BYTES);
                    Self::Zstd(Box::new(decoder.map_err(io::Error::other)?))
                }
                Some(Signature::Xz) => {
                    let kibibytes = (MAX_WINDOW_BYTES >> 10) as u32 + XZ_OVERHEAD_KIB;
                    Self::Xz(Box::new(XzReader::new_mem_limit(whole(input), false, kibibytes)))
                }
                Some(Signature::Bzip2) => Self::Bzip2(Box::new(BzDecoder::new(whole(input)))),
                Some(Signature::Lz4) => Self::Lz4(Box::new(lz4_flex::frame::FrameDecoder::new(whole(input)))),
                Some(Signature::Lzop) => Self::Blocks(Box::new(Unpacker::lzop(whole(input))?)),
                Some(Signature::Snappy) => {
                    Self::Snappy(Box::new(snap::read::FrameDecoder::new(whole(input))))
                }
                Some(Signature::Skippable) => {
                    let length = u32::from_le_bytes(read_array(&mut input)?);
                    skip(&mut input, length.into())?;
                    continue;
                }
                None => return Err(io::Error::other("other data follows the compressed data")),
            }));
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gzip(decoder) => decoder.read(buffer),
            Self::Zstd(decoder) => decoder.read(buffer),
            Self::Xz(decoder) => decoder.read(buffer),
            Self::Bzip2(decoder) => decoder.read(buffer),
            Self::Lz4(decoder) => decoder.read(buffer),
            Self::Blocks(decoder) => decoder.read(buffer),
            Self::Snappy(decoder) => decoder.read(buffer),
        }
    }

    /// What follows a member that has been read to its end.
    fn finish(self) -> io::Result<BufReader<R>> {
        let input = match self {
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => {
                let (input, frame) = decoder.into_parts();
                let stated = frame.get_checksum_from_data();
                if stated.is_some() && stated != frame.get_calculated_checksum() {
                    return Err(io::Error::other("its checksum does not match"));
                }
                input
            }
            Self::Xz(decoder) => decoder.into_inner(),
            Self::Bzip2(decoder) => decoder.into_inner(),
            Self::Lz4(decoder) => decoder.into_inner(),
            Self::Blocks(decoder) => decoder.input,
            Self::Snappy(decoder) => decoder.into_inner(),
        };
        Ok(input.into_inner().1)
    }
}

enum State<R: Read> {
    Start(BufReader<R>),
    Between(BufReader<R>),
    Inside(Member<R>),
    Failed(io::Error),
    Ended,
}

/// The content of a compressed stream.
///
/// It fails with `UnexpectedEof` if the stream is cut short, `InvalidData` if it is damaged, and `FileTooLarge` if
/// its window or a block is over the limit. An error of the operating system keeps its code.
pub struct Decoder<R: Read>(State<R>);

impl<R: Read> Decoder<R> {
    /// Decompresses `input`, in whichever format it is.
    pub fn new(input: R) -> Self {
        Self(State::Start(BufReader::with_capacity(BUFFER_BYTES, input)))
    }

    fn step(state: State<R>, buffer: &mut [u8]) -> io::Result<(State<R>, usize)> {
        Ok(match state {
            State::Start(input) => (Member::first(input)?.map_or(State::Ended, State::Inside), 0),
            State::Between(input) => (Member::next(input)?.map_or(State::Ended, State::Inside), 0),
            State::Inside(mut member) => match member.read(buffer)? {
                0 => (State::Between(member.finish()?), 0),
                count => (State::Inside(member), count),
            },
            State::Failed(_) | State::Ended => (state, 0),
        })
    }
}

impl<R: Read> Read for Decoder<R> {
    /// Fills the buffer, however small the members are. What precedes an error is returned before it.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() && !matches!(self.0, State::Failed(_) | State::Ended) {
            let step = Self::step(std::mem::replace(&mut self.0, State::Ended), &mut buffer[filled..]);
            let (state, count) = step.unwrap_or_else(|error| (State::Failed(error), 0));
            self.0 = state;
            filled += count;
        }
        match &self.0 {
            State::Failed(error) if filled == 0 => Err(classify(error)),
            _ => Ok(filled),
        }
    }
}

/// The libraries wrap their causes in different ways.
fn classify(error: &io::Error) -> io::Error {
    let too_large = || {
        let limit = MAX_WINDOW_BYTES >> 30;
        let message = format!("its window is over the limit of {limit} GiB; decompress it first");
        io::Error::new(ErrorKind::FileTooLarge, message)
    };
    let mut next: Option<&(dyn Error + 'static)> = Some(error);
    while let Some(cause) = next {
        next = cause.source();
        if let Some(FrameDecoderError::WindowSizeTooBig { .. }) = cause.downcast_ref() {
            return too_large();
        }
        let Some(cause) = cause.downcast_ref::<io::Error>() else { continue };
        match (cause.raw_os_error(), cause.kind()) {
            (Some(code), _) => return io::Error::from_raw_os_error(code),
            (_, ErrorKind::UnexpectedEof) => return ErrorKind::UnexpectedEof.into(),
            (_, ErrorKind::FileTooLarge) => return io::Error::new(cause.kind(), cause.to_string()),
            (_, ErrorKind::OutOfMemory) => return too_large(),
            _ => next = cause.get_ref().map(|inner| inner as _),
        }
    }
    io::Error::new(ErrorKind::InvalidData, error.to_string())
}

/// Consumes so many bytes, or fails with `UnexpectedEof`.
pub fn skip(input: &mut impl Read, count: u64) -> io::Result<()> {
    if io::copy(&mut input.take(count), &mut io::sink())? < count {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

/// Consumes the zeros that come next, and says how many there were.
pub fn skip_zeros(input: &mut impl BufRead) -> io::Result<u64> {
    let mut total = 0;
    loop {
        let zeros = input.fill_buf()?.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(total);
        }
        input.consume(zeros);
        total += zeros as u64;
    }
}
