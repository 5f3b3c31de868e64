//! Looks at a footer and at page headers before the library does, which trusts their sizes and depths.

use std::io;

use crate::datum::{read_long, read_varint, take};
use crate::ranged::{damaged, read_array, within_limit};
use crate::schema::MAX_DEPTH;

/// The header of a field that is an `i32` and follows the one before it, in Thrift's compact protocol.
const NEXT_I32: u8 = 0x15;
const NEXT_LIST: u8 = 0x19;
const CHILDREN_FIELD: i64 = 5;
/// A list or map takes two levels.
const MAX_LEVELS: usize = 2 * MAX_DEPTH + 2;

/// A page header starts with its type, and its size unpacked and packed. Gives the size unpacked.
pub(super) fn check_page(mut header: &[u8]) -> io::Result<usize> {
    let mut numbers = [0; 3];
    for checked in &mut numbers {
        let number = (read_array(&mut header)? == [NEXT_I32]).then(|| read_long(&mut header)).transpose()?;
        let size = number.and_then(|number| u64::try_from(number).ok());
        *checked = within_limit("a page", size.ok_or_else(|| damaged("a page has no valid header"))?)?;
    }
    Ok(numbers[1])
}

/// A footer starts with a version, and the schema's tree as a list in which each group says how many children it has.
pub(super) fn check_footer(mut footer: &[u8]) -> io::Result<()> {
    let input = &mut footer;
    if read_array(input)? != [NEXT_I32] || read_long(input).is_err() || read_array(input)? != [NEXT_LIST] {
        return Err(damaged("its footer has no schema"));
    }
    let (count, _) = list_header(input)?;
    let mut open: Vec<u64> = Vec::new();
    for _ in 0..count {
        let children = pass_struct(input, 0)?;
        while open.pop_if(|left| *left == 0).is_some() {}
        open.last_mut().into_iter().for_each(|left| *left -= 1);
        open.push(children);
        if children > count {
            return Err(damaged("a group has more members than the schema"));
        }
        if open.len() > MAX_LEVELS {
            let message = format!("its types nest more than {MAX_DEPTH} deep");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
    }
    Ok(())
}

fn list_header(input: &mut &[u8]) -> io::Result<(u64, u8)> {
    let [byte] = read_array(input)?;
    Ok((if byte >> 4 == 15 { read_varint(input)? } else { (byte >> 4).into() }, byte & 15))
}

/// Gives the count of children, if it is an element of the schema.
fn pass_struct(input: &mut &[u8], depth: usize) -> io::Result<u64> {
    let (mut id, mut children) = (0_i64, 0);
    while let [header @ 1..=u8::MAX] = read_array(input)? {
        id = if header >> 4 == 0 { read_long(input)? } else { id.saturating_add((header >> 4).into()) };
        match header & 15 {
            4..=6 if id == CHILDREN_FIELD => children = read_long(input)?.unsigned_abs(),
            1 | 2 => {}
            kind => pass(input, kind, depth + 1)?,
        }
    }
    Ok(children)
}

fn pass(input: &mut &[u8], kind: u8, depth: usize) -> io::Result<()> {
    match kind {
        _ if depth > MAX_DEPTH => Err(damaged("its footer nests too deep")),
        1..=3 => take(input, 1).map(drop),
        4..=6 => read_varint(input).map(drop),
        7 => take(input, 8).map(drop),
        8 => read_varint(input).and_then(|len| take(input, len)).map(drop),
        9 | 10 => list_header(input)
            .and_then(|(count, kind)| (0..count).try_for_each(|_| pass(input, kind, depth + 1))),
        12 => pass_struct(input, depth).map(drop),
        _ => Err(damaged("its schema cannot be parsed")),
    }
}
