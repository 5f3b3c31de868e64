//! Finds the ends of JSON objects, however they are laid out.
//!
//! Outside an object, the brackets and commas of an array are filler like white space. So a position needs no
//! memory of the array that it is in.

use crate::progress::Ending;
use crate::symbols::{BOM, CR, Cursor, End, Kind, LF, Symbols};

/// Separates the values of an `application/json-seq` stream.
const RECORD_SEPARATOR: u8 = 0x1e;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Before,
    Comment,
    Object,
    /// A number, a string, a word or junk, outside any object.
    Scalar,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Text {
    #[default]
    Outside,
    Inside,
    Escape,
}

#[derive(Default)]
pub(crate) struct Nesting {
    place: Place,
    text: Text,
    depth: usize,
    /// A bit for each open bracket, which is set for an array. The innermost is the lowest.
    arrays: u128,
    value_may_start: bool,
    /// It cannot be valid, so the next object that starts a line is the next record.
    is_broken: bool,
    indent: usize,
    /// While a line has only had spaces: the end of the line before, and how many.
    new_line: Option<(End, usize)>,
}

pub(crate) fn is_filler(c: char) -> bool {
    u16::try_from(c).is_ok_and(is_filler_unit)
}

fn is_filler_unit(unit: u16) -> bool {
    is_space(unit) || matches!(u8::try_from(unit), Ok(b'[' | b']' | b',' | RECORD_SEPARATOR))
}

fn is_space(unit: u16) -> bool {
    matches!(unit, 0x20 | 0x09 | LF | CR | BOM)
}

/// An object that is cut short ends before the next line that starts one and is indented no further.
pub(crate) fn find_end(
    symbols: &Symbols,
    bytes: &[u8],
    cursor: &mut Cursor,
    nesting: &mut Nesting,
    complete: bool,
) -> Option<End> {
    while let Some((unit, len)) = symbols.symbol(bytes, cursor.at, complete) {
        let byte = u8::try_from(unit).unwrap_or(u8::MAX);
        if unit == LF {
            let end = symbols.line_end(bytes, cursor, len, nesting.kind());
            if nesting.place != Place::Object {
                return Some(end);
            }
            nesting.is_broken |= std::mem::take(&mut nesting.text) != Text::Outside;
            nesting.new_line = Some((end, 0));
            cursor.line_ends += 1;
            cursor.at += len;
            continue;
        }
        let mut ends = None;
        match (nesting.text, nesting.place) {
            (Text::Inside, _) if byte == b'"' => nesting.text = Text::Outside,
            (Text::Inside, _) if byte == b'\\' => nesting.text = Text::Escape,
            (Text::Inside | Text::Escape, _) => nesting.text = Text::Inside,
            (_, Place::Comment) => {}
            (_, Place::Before) if byte == b']' => ends = Some(Kind::Filler),
            (_, Place::Before) if is_filler_unit(unit) => nesting.indent += usize::from(unit != BOM),
            (_, Place::Before) if symbols.starts_comment(unit) => nesting.place = Place::Comment,
            (_, Place::Before) if byte == b'{' => {
                nesting.place = Place::Object;
                nesting.depth = 1;
            }
            (_, Place::Scalar) if matches!(byte, b',' | b']' | b'{') => {
                return Some(cursor.end(Ending::Whole, Kind::Record));
            }
            (_, Place::Before | Place::Scalar) => {
                nesting.place = Place::Scalar;
                nesting.text = if byte == b'"' { Text::Inside } else { Text::Outside };
            }
            (_, Place::Object) if is_space(unit) => nesting.new_line.iter_mut().for_each(|line| line.1 += 1),
            (_, Place::Object) => {
                if let Some((end, indent)) = nesting.new_line.take()
                    && byte == b'{'
                    && indent <= nesting.indent
                {
                    cursor.fallback.get_or_insert(end);
                }
                nesting.step(byte);
                if nesting.is_broken && cursor.fallback.is_some() {
                    return cursor.fallback;
                }
                ends = (nesting.depth == 0).then_some(Kind::Record);
            }
        }
        cursor.at += len;
        if let Some(kind) = ends {
            return Some(cursor.end(Ending::Whole, kind));
        }
    }
    let last_line = nesting.new_line.filter(|&(_, indent)| indent == 0).map(|(end, _)| end);
    let unfinished = || cursor.end(Ending::Whole, nesting.kind());
    complete.then(|| cursor.fallback.or(last_line).unwrap_or_else(unfinished))
}

impl Nesting {
    pub fn is_open(&self) -> bool {
        self.place == Place::Object
    }

    /// What a record is that ends here.
    fn kind(&self) -> Kind {
        match self.place {
            Place::Before | Place::Comment => Kind::Filler,
            Place::Object => Kind::Malformed,
            Place::Scalar => Kind::Record,
        }
    }

    /// Takes a byte of an object that is neither white space nor in a string.
    fn step(&mut self, byte: u8) {
        match byte {
            b'"' => self.text = Text::Inside,
            b'{' | b'[' => {
                self.depth += 1;
                self.arrays = self.arrays << 1 | u128::from(byte == b'[');
                // The limit on depth also bounds how often the same bytes are searched.
                self.is_broken |= !self.value_may_start || self.depth > u128::BITS as usize;
            }
            b'}' | b']' => {
                self.is_broken |= (self.arrays & 1 == 1) != (byte == b']');
                self.depth -= 1;
                self.arrays >>= 1;
            }
            _ => {}
        }
        self.value_may_start = matches!(byte, b':' | b'[') || (byte == b',' && self.arrays & 1 == 1);
    }
}
