//! The tokens of a JSON text, for the [quick reader](super::quick). None of this is generic.

use std::cell::Cell;
use std::fmt;

/// Well below the limit of `serde_json`, which decides about deeper texts.
const DEEPEST: u8 = 64;

thread_local! {
    static GAVE_UP: Cell<bool> = const { Cell::new(false) };
}

/// The text is invalid, unusual or not of its type.
#[derive(Debug)]
pub(super) struct GaveUp(());

impl GaveUp {
    /// It leaves a mark on the thread, since a type's own `Deserialize` may swallow an error.
    #[cold]
    pub fn new() -> Self {
        GAVE_UP.set(true);
        Self(())
    }

    /// Whether one was made since the last call.
    #[inline]
    pub fn take_mark() -> bool {
        GAVE_UP.replace(false)
    }
}

impl fmt::Display for GaveUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the quick reader gave up")
    }
}

impl std::error::Error for GaveUp {}

impl serde::de::Error for GaveUp {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::new()
    }
}

pub(super) type Scanned<T> = Result<T, GaveUp>;

pub(super) enum Number<'a> {
    Unsigned(u64),
    Negative(i64),
    /// With a fraction or an exponent.
    Float(&'a str),
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: u8,
    /// The last string that had escapes.
    pub unescaped: String,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, unescaped: String::new() }
    }

    /// The byte at the cursor, or 0 at the end.
    #[inline]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The first byte of the next token.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return byte;
            }
            self.at += 1;
        }
    }

    #[inline]
    pub fn is_at_end(&mut self) -> bool {
        self.peek();
        self.at == self.text.len()
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Scanned<()> {
        if self.peek() != byte {
            return Err(GaveUp::new());
        }
        self.at += 1;
        Ok(())
    }

    #[inline]
    pub fn open(&mut self, bracket: u8) -> Scanned<()> {
        if self.depth == DEEPEST {
            return Err(GaveUp::new());
        }
        self.depth += 1;
        self.expect(bracket)
    }

    #[inline]
    pub fn close(&mut self, bracket: u8) -> Scanned<()> {
        self.depth -= 1;
        self.expect(bracket)
    }

    /// Moves to the next item of an array or object, unless `bracket` ends that.
    #[inline]
    pub fn has_item(&mut self, bracket: u8, is_first: &mut bool) -> Scanned<bool> {
        match self.peek() {
            byte if byte == bracket => return Ok(false),
            _ if std::mem::take(is_first) => {}
            b',' => self.at += 1,
            // A visitor that skips bad items would ask for ever after an error. The mark is enough.
            _ => {
                GaveUp::new();
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    pub fn word(&mut self, word: &str) -> Scanned<()> {
        self.peek();
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(GaveUp::new());
        }
        self.at += word.len();
        Ok(())
    }

    #[inline]
    pub fn boolean(&mut self) -> Scanned<bool> {
        if self.peek() == b't' {
            self.word("true").map(|()| true)
        } else {
            self.word("false").map(|()| false)
        }
    }

    /// A string. `None` if it has escapes, and is in [`unescaped`](Self::unescaped).
    #[inline]
    pub fn string(&mut self) -> Scanned<Option<&'a str>> {
        self.expect(b'"')?;
        let start = self.at;
        self.at = plain_end(self.text.as_bytes(), start);
        if self.byte() != b'"' {
            return self.escaped_string(start).map(|()| None);
        }
        self.at += 1;
        self.text.get(start..self.at - 1).map(Some).ok_or_else(GaveUp::new)
    }

    fn escaped_string(&mut self, start: usize) -> Scanned<()> {
        while self.byte() == b'\\' {
            self.at = plain_end(self.text.as_bytes(), self.at + 2);
        }
        self.at += 1;
        let token = self.text.get(start - 1..self.at).ok_or_else(GaveUp::new)?;
        let from = &mut serde_json::Deserializer::from_str(token);
        serde::Deserialize::deserialize_in_place(from, &mut self.unescaped).map_err(|_| GaveUp::new())
    }

    /// Passes one digit or more, and gives their value. It wraps beyond 19 digits.
    #[inline]
    fn digits(&mut self) -> Scanned<u64> {
        let start = self.at;
        let mut value = 0_u64;
        while let digit @ 0..=9 = self.byte().wrapping_sub(b'0') {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            self.at += 1;
        }
        if self.at == start { Err(GaveUp::new()) } else { Ok(value) }
    }

    #[inline]
    pub fn number(&mut self) -> Scanned<Number<'a>> {
        let is_negative = self.peek() == b'-';
        let start = self.at;
        self.at += usize::from(is_negative);
        let (first, leads_with_zero) = (self.at, self.byte() == b'0');
        let value = self.digits()?;
        match self.at - first {
            2.. if leads_with_zero => Err(GaveUp::new()),
            _ if matches!(self.byte(), b'.' | b'e' | b'E') => self.float(start),
            ..=19 if !is_negative => Ok(Number::Unsigned(value)),
            ..=18 if value > 0 => Ok(Number::Negative(-value.cast_signed())),
            _ => self.wide_integer(start),
        }
    }

    /// Minus zero, and what 64 bits do not hold, are no integers to `serde_json`.
    fn wide_integer(&self, start: usize) -> Scanned<Number<'a>> {
        let text = &self.text[start..self.at];
        let negative = || text.parse().ok().filter(|&number| number < 0).map(Number::Negative);
        text.parse().ok().map(Number::Unsigned).or_else(negative).ok_or_else(GaveUp::new)
    }

    fn float(&mut self, start: usize) -> Scanned<Number<'a>> {
        if self.byte() == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        Ok(Number::Float(&self.text[start..self.at]))
    }

    /// Passes a valid value, and gives its text.
    pub fn as_written(&mut self) -> Scanned<&'a str> {
        self.peek();
        let start = self.at;
        self.skip()?;
        self.text.get(start..self.at).ok_or_else(GaveUp::new)
    }

    /// Passes a valid value.
    pub fn skip(&mut self) -> Scanned<()> {
        let (opening, closing) = match self.peek() {
            b'"' => return self.string().map(drop),
            b't' | b'f' => return self.boolean().map(drop),
            b'n' => return self.word("null"),
            b'[' => (b'[', b']'),
            b'{' => (b'{', b'}'),
            _ => return self.number().map(drop),
        };
        self.open(opening)?;
        let mut is_first = true;
        while self.has_item(closing, &mut is_first)? {
            if opening == b'{' {
                self.string()?;
                self.expect(b':')?;
            }
            self.skip()?;
        }
        self.close(closing)
    }
}

/// Where the next quote, backslash or control character is, or else the end.
#[inline]
fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        // Flipping one bit puts the quote right above the control characters. A borrow marks only later bytes.
        let low = (word ^ (ONES * 2)).wrapping_sub(ONES * 0x21);
        let backslash = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
        let found = (low | backslash) & !word & (ONES * 0x80);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')) {
        at += 1;
    }
    at
}
