//! A commit's messages, as the batch log keeps them: a head, and then entries just as they are sent.
//!
//! A publishing id is the commit's txid and then the row's number. So ids rise, a row has the same one whichever run
//! sends it, and the broker drops what it already has.

use leister_core::remote::check_format;
use leister_core::{Error, ErrorKind, Txid};

use crate::protocol::fields::{Content, Fields, Malformed, sized};

const FORMAT: u8 = 1;
const ROW_BITS: u32 = 24;

/// An entry's id and length.
pub(super) const ENTRY_HEAD: usize = 12;

/// The broker starts on a frame only once it has all of it.
const FRAME_BYTES: usize = 128 << 10;

pub(super) fn txid_of(id: u64) -> Txid {
    id >> ROW_BITS
}

/// The id of the first of so many rows.
pub(super) fn first_id(txid: Txid, rows: usize) -> Result<u64, Error> {
    if rows > 1 << ROW_BITS {
        let problem = format!("a commit has {rows} rows, and the limit is {}", 1 << ROW_BITS);
        return Err(Error::new(ErrorKind::Overloaded, problem));
    }
    let spent = || Error::new(ErrorKind::Input, format_args!("txid {txid} does not fit in a publishing id"));
    txid.checked_mul(1 << ROW_BITS).ok_or_else(spent)
}

pub(super) fn head(producer: &str, previous: u64) -> Vec<u8> {
    Content::default().u8(FORMAT).string(producer).u64(previous).0
}

pub(super) fn add_entry<R>(outbox: &mut Vec<u8>, id: u64, write: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    outbox.extend(id.to_be_bytes());
    sized(outbox, write)
}

pub(super) struct Outbox<'a> {
    /// Under whose name the ids count.
    pub producer: &'a str,
    /// The last id of earlier commits, all of which were confirmed, or 0.
    pub previous: u64,
    /// The last id of this or an earlier commit.
    pub last: u64,
    /// Each is so many entries, and their bytes.
    pub frames: Vec<(u32, &'a [u8])>,
}

impl<'a> Outbox<'a> {
    /// `None` if it is empty. A frame has no more than `room` bytes, unless one entry has.
    pub fn read(bytes: &'a [u8], room: usize) -> Result<Option<Self>, Error> {
        let Some((format, rest)) = bytes.split_first() else { return Ok(None) };
        check_format((*format).into(), FORMAT.into())?;
        let outbox = Self::split(Fields(rest), room.min(FRAME_BYTES));
        outbox
            .map(Some)
            .map_err(|Malformed| Error::new(ErrorKind::Corrupt, "the sink's outbox cannot be read"))
    }

    fn split(mut fields: Fields<'a>, room: usize) -> Result<Self, Malformed> {
        let (producer, previous) = (fields.string()?, fields.u64()?);
        let mut outbox = Self { producer, previous, last: previous, frames: Vec::new() };
        while !fields.0.is_empty() {
            let (mut ahead, mut count, mut length) = (fields, 0, 0);
            while !ahead.0.is_empty() {
                let (id, size) = (ahead.u64()?, ENTRY_HEAD + ahead.bytes()?.len());
                if count > 0 && length + size > room {
                    break;
                }
                (outbox.last, count, length) = (id, count + 1, length + size);
            }
            outbox.frames.push((count, fields.take(length)?));
        }
        Ok(outbox)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outbox_of_format_1_is_read_and_written() {
        let stored = b"\x01\0\x01p\0\0\0\0\0\0\0\x07\0\0\0\0\x02\0\0\0\0\0\0\x01m";
        let mut written = head("p", 7);
        add_entry(&mut written, first_id(2, 1).unwrap(), |out| out.push(b'm'));
        assert_eq!(written, stored);
        let outbox = Outbox::read(stored, 100).unwrap().unwrap();
        assert_eq!((outbox.producer, outbox.previous, txid_of(outbox.last)), ("p", 7, 2));
        assert_eq!(outbox.frames, [(1, &stored[12..])]);
        assert!(Outbox::read(&stored[..20], 100).is_err_and(|error| error.kind() == ErrorKind::Corrupt));
    }

    #[test]
    fn ids_never_run_into_those_of_another_commit() {
        assert_eq!(first_id(1, 1 << 24).unwrap() + (1 << 24), first_id(2, 1).unwrap());
        assert!(first_id(1, (1 << 24) + 1).is_err() && first_id(1 << 40, 1).is_err());
    }
}
