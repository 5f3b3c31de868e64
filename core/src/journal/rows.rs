//! How a map's entries become rows whose keys are text. It is part of the stored format.
//!
//! An entry of the log can have any size, so it is cut into parts. The first has the entry's key, and the number of
//! parts in place of a txid. The others have `#1`, `#2` and so on after the key.

use std::fmt::Write as _;

use crate::store::Role;
use crate::{Error, ErrorKind, key_text};

const PART_MARK: char = '#';

/// The key of a row, as text.
pub fn row_key(key: &[u8]) -> Result<&str, Error> {
    str::from_utf8(key).map_err(|_| Error::new(ErrorKind::Corrupt, "a key is not UTF-8"))
}

pub(super) fn encode_key(role: Role, key: &[u8]) -> Result<String, Error> {
    if role != Role::Log {
        let mut text = Vec::with_capacity(key.len());
        key_text::encode(key, &mut text);
        return String::from_utf8(text).map_err(|_| Error::new(ErrorKind::Input, "a key is not JSON"));
    }
    let mut text = String::with_capacity(key.len());
    for &byte in key {
        if byte.is_ascii_graphic() && byte != b'%' && char::from(byte) != PART_MARK {
            text.push(byte.into());
        } else {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    Ok(text)
}

/// The entry's key, or `None` for a row that is a later part of an entry.
pub(super) fn decode_key(role: Role, text: &str) -> Result<Option<Vec<u8>>, Error> {
    let damaged = || Error::new(ErrorKind::Corrupt, format_args!("the key {text:.100} is not Leister's"));
    if role != Role::Log {
        return Ok(Some(key_text::decode(text.as_bytes()).map_err(|_| damaged())?.into_owned()));
    }
    if text.contains(PART_MARK) {
        return Ok(None);
    }
    let mut pieces = text.split('%');
    let mut key = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).ok_or_else(damaged)?;
        key.push(u8::from_str_radix(digits, 16).map_err(|_| damaged())?);
        key.extend_from_slice(rest.as_bytes());
    }
    Ok(Some(key))
}

pub(super) fn part_key(key: &str, part: u64) -> String {
    if part == 0 { key.to_owned() } else { format!("{key}{PART_MARK}{part}") }
}
