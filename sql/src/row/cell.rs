//! One value, and its bytes. They are part of the stored format, and owe nothing to Arrow.
//!
//! A cell is a tag and a payload. The tag's high four bits are its kind. The low four are the payload's length, or say
//! that the length follows in one byte or in four. Equal values have equal bytes, so rows are hashed and compared as bytes.

use std::fmt;

use leister::time::Timestamp;

const NULL: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const DECIMAL: u8 = 4;
const TEXT: u8 = 5;
const BYTES: u8 = 6;
const DATE: u8 = 7;
const TIME: u8 = 8;
const TIMESTAMP: u8 = 9;
const INTERVAL: u8 = 10;
const LIST: u8 = 11;
const STRUCT: u8 = 12;

const ONE_LENGTH_BYTE: u8 = 14;
const FOUR_LENGTH_BYTES: u8 = 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell<'a> {
    Null,
    Bool(bool),
    /// Of any width.
    Int(i64),
    /// -0.0 is stored as 0.0, and every NaN as the same.
    Float(f64),
    /// `digits` / 10^`scale`. It is stored without trailing zeros, so the scale that is read may be smaller.
    Decimal {
        digits: i128,
        scale: i8,
    },
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Days since 1970.
    Date(i64),
    /// Microseconds since midnight.
    Time(i64),
    /// Milliseconds since 1970.
    Timestamp(i64),
    Interval {
        months: i32,
        days: i32,
        micros: i64,
    },
    /// An `ARRAY`. A `MAP` is a list of structs, each a key and a value.
    List(Cells<'a>),
    /// A `ROW`.
    Struct(Cells<'a>),
}

/// Cells that follow one another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cells<'a>(pub &'a [u8]);

/// A cell that has not been decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Raw<'a>(&'a [u8]);

impl<'a> Cells<'a> {
    pub(crate) fn raw(self) -> impl Iterator<Item = Raw<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (header, payload) = lengths(rest)?;
            rest.split_off(..header + payload).map(Raw)
        })
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Cell<'a>> {
        self.raw().map(Raw::cell)
    }

    /// NULL if there is none.
    pub(crate) fn at(self, index: usize) -> Raw<'a> {
        self.raw().nth(index).unwrap_or(Raw::NULL)
    }

    /// The first `count` cells, and the rest.
    pub(crate) fn split(self, count: usize) -> (Self, Self) {
        let (first, rest) = self.0.split_at(self.raw().take(count).map(|raw| raw.0.len()).sum());
        (Self(first), Self(rest))
    }
}

/// Those of the first cell's header and payload.
fn lengths(bytes: &[u8]) -> Option<(usize, usize)> {
    Some(match bytes.first()? & 15 {
        ONE_LENGTH_BYTE => (2, usize::from(*bytes.get(1)?)),
        FOUR_LENGTH_BYTES => (5, u32::from_le_bytes(*bytes[1..].first_chunk()?) as usize),
        length => (1, length.into()),
    })
}

impl<'a> Raw<'a> {
    pub(crate) const NULL: Self = Self(&[NULL]);

    pub(crate) fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn is_null(self) -> bool {
        self.0[0] == NULL
    }

    /// Text or bytes as they are, or the cells of a list or struct.
    pub(crate) fn payload(self) -> &'a [u8] {
        &self.0[lengths(self.0).map_or(0, |(header, _)| header)..]
    }

    /// A field of a struct. That of NULL is NULL.
    pub(crate) fn field(self, index: usize) -> Self {
        Cells(self.payload()).at(index)
    }

    pub(crate) fn cell(self) -> Cell<'a> {
        let payload = self.payload();
        match self.0[0] >> 4 {
            BOOL => Cell::Bool(!payload.is_empty()),
            INT => Cell::Int(read_integer(payload)),
            FLOAT => Cell::Float(f64::from_le_bytes(chunk(payload, 0))),
            DECIMAL => {
                let (scale, digits) = payload.split_first().unwrap_or((&0, &[]));
                let digits = match digits.len() {
                    16 => i128::from_le_bytes(chunk(digits, 0)),
                    _ => read_integer(digits).into(),
                };
                Cell::Decimal { digits, scale: *scale as i8 }
            }
            TEXT => Cell::Text(str::from_utf8(payload).unwrap_or_default()),
            BYTES => Cell::Bytes(payload),
            DATE => Cell::Date(read_integer(payload)),
            TIME => Cell::Time(read_integer(payload)),
            TIMESTAMP => Cell::Timestamp(read_integer(payload)),
            INTERVAL => Cell::Interval {
                months: i32::from_le_bytes(chunk(payload, 0)),
                days: i32::from_le_bytes(chunk(payload, 4)),
                micros: i64::from_le_bytes(chunk(payload, 8)),
            },
            LIST => Cell::List(Cells(payload)),
            STRUCT => Cell::Struct(Cells(payload)),
            _ => Cell::Null,
        }
    }
}

fn chunk<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

/// Little-endian, with its sign extended.
fn read_integer(bytes: &[u8]) -> i64 {
    let sign = bytes.last().map_or(0, |&last| i64::from(last as i8 >> 7));
    bytes.iter().rev().fold(sign, |number, &byte| number << 8 | i64::from(byte))
}

fn integer_bytes(number: i64) -> usize {
    if number == 0 { 0 } else { (72 - (number ^ number >> 63).leading_zeros() as usize) / 8 }
}

fn write_header(kind: u8, length: usize, out: &mut Vec<u8>) {
    match u8::try_from(length) {
        Ok(short @ ..ONE_LENGTH_BYTE) => out.push(kind << 4 | short),
        Ok(byte) => out.extend([kind << 4 | ONE_LENGTH_BYTE, byte]),
        Err(_) => {
            out.push(kind << 4 | FOUR_LENGTH_BYTES);
            out.extend((length as u32).to_le_bytes());
        }
    }
}

fn write_bytes(kind: u8, payload: &[u8], out: &mut Vec<u8>) {
    write_header(kind, payload.len(), out);
    out.extend_from_slice(payload);
}

fn write_integer(kind: u8, number: i64, out: &mut Vec<u8>) {
    let length = integer_bytes(number);
    out.push(kind << 4 | length as u8);
    // A copy of a fixed size needs no call.
    out.extend_from_slice(&number.to_le_bytes());
    out.truncate(out.len() - 8 + length);
}

fn write_decimal(mut digits: i128, mut scale: i8, out: &mut Vec<u8>) {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    let length = i64::try_from(digits).map_or(16, integer_bytes);
    write_header(DECIMAL, 1 + length, out);
    out.push(scale as u8);
    out.extend_from_slice(&digits.to_le_bytes()[..length]);
}

impl Cell<'_> {
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(NULL),
            Self::Bool(truth) => write_integer(BOOL, truth.into(), out),
            Self::Int(number) => write_integer(INT, number, out),
            Self::Float(float) => {
                let bits = if float.is_nan() { 0x7ff8 << 48 } else { (float + 0.0).to_bits() };
                write_bytes(FLOAT, &bits.to_le_bytes(), out);
            }
            Self::Decimal { digits, scale } => write_decimal(digits, scale, out),
            Self::Text(text) => write_bytes(TEXT, text.as_bytes(), out),
            Self::Bytes(bytes) => write_bytes(BYTES, bytes, out),
            Self::Date(days) => write_integer(DATE, days, out),
            Self::Time(micros) => write_integer(TIME, micros, out),
            Self::Timestamp(millis) => write_integer(TIMESTAMP, millis, out),
            Self::Interval { months, days, micros } => {
                write_header(INTERVAL, 16, out);
                out.extend(months.to_le_bytes());
                out.extend(days.to_le_bytes());
                out.extend(micros.to_le_bytes());
            }
            Self::List(cells) => write_bytes(LIST, cells.0, out),
            Self::Struct(cells) => write_bytes(STRUCT, cells.0, out),
        }
    }
}

/// For messages and descriptions.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Decimal { digits, scale: ..=0 } => write!(f, "{digits}"),
            Self::Decimal { digits, scale } => {
                let text = format!("{:0>1$}", digits.unsigned_abs(), scale as usize + 1);
                let (whole, fraction) = text.split_at(text.len() - scale as usize);
                write!(f, "{}{whole}.{fraction}", if digits < 0 { "-" } else { "" })
            }
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Self::Bytes(bytes) => write!(f, "{bytes:02x?}"),
            Self::Date(days) => write!(f, "{}", Timestamp::from_millis(days.saturating_mul(86_400_000))),
            Self::Time(micros) => write!(f, "{micros} µs after midnight"),
            Self::Timestamp(millis) => write!(f, "{}", Timestamp::from_millis(millis)),
            Self::Interval { months, days, micros } => write!(f, "{months} months {days} days {micros} µs"),
            Self::List(cells) | Self::Struct(cells) => write!(f, "{cells}"),
        }
    }
}

impl fmt::Display for Cells<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", Vec::from_iter(self.iter().map(|cell| cell.to_string())).join(", "))
    }
}
