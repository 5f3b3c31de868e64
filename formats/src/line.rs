//! The tuple of a text spout.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

use leister_core::Rejected;
use leister_core::spout::SpoutEmitter;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::chunk::{Block, RecordDecoder};
use crate::framing::Framing;

/// A line of text without its line end, and where it came from. It derefs to `str`.
///
/// A line shares a block of about 64 KiB with its neighbours, so copy the text that you keep for long.
///
/// ```
/// let line = leister::spout::Line::new("tea for two", "menu.txt", 7);
/// assert_eq!(line.split_whitespace().count(), 3);
/// assert_eq!(line.reject("no price").to_string(), "menu.txt:7: no price");
/// ```
#[derive(Clone)]
pub struct Line {
    block: Arc<Block<'static>>,
    range: Range<usize>,
    number: u64,
}

impl Line {
    /// A line that owns its text, for tests and for other spouts.
    pub fn new(text: impl Into<String>, source: &str, number: u64) -> Self {
        let text = text.into().into();
        let framing = Framing::UTF_8_LINES;
        let block = Block { text, framing, source: source.into(), first_line: number, continued: false };
        Self { range: 0..block.text.len(), block: Arc::new(block), number }
    }

    /// The text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.block.text[self.range.clone()]
    }

    /// Calls `visit` with each run of characters between white space. It gives what [`str::split_whitespace`] does,
    /// several times as fast.
    ///
    /// ```
    /// let line = leister::spout::Line::new(" tea\tfor  two", "menu.txt", 1);
    /// let mut words = Vec::new();
    /// line.for_each_word(|word| words.push(word));
    /// assert_eq!(words, ["tea", "for", "two"]);
    /// ```
    #[inline]
    pub fn for_each_word<'a>(&'a self, visit: impl FnMut(&'a str)) {
        crate::words::for_each_word(self, &self.block.text.as_bytes()[self.range.start..], visit);
    }

    /// The line's number in its file, counted from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The path of its file, or `stdin`.
    pub fn source(&self) -> &str {
        &self.block.source
    }

    /// The line as a dead letter that names its file and number.
    pub fn reject(&self, cause: impl fmt::Display) -> Rejected<String> {
        self.block.reject(self, self.number, cause)
    }
}

impl RecordDecoder<Line> {
    /// The decoder of [`Format::lines`](crate::Format::lines), which no option changes.
    pub fn lines() -> Self {
        Self(Arc::new(emit_lines))
    }
}

pub(crate) fn emit_lines(block: Block<'_>, out: &mut SpoutEmitter<'_, Line>) {
    let block = Arc::new(block.into_owned());
    block.for_each_line(|range, number| out.emit(Line { block: block.clone(), range, number }));
}

impl Deref for Line {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Line {
    fn as_ref(&self) -> &str {
        self
    }
}

/// Lines are equal when their text, source and number are.
impl PartialEq for Line {
    fn eq(&self, other: &Self) -> bool {
        (self.as_str(), self.source(), self.number) == (other.as_str(), other.source(), other.number)
    }
}

impl Eq for Line {}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {:?}", self.source(), self.number, self.as_str())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Line")]
struct Fields<S> {
    text: S,
    source: S,
    number: u64,
}

impl Serialize for Line {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Fields { text: self.as_str(), source: self.source(), number: self.number }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Line {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Fields::<String> { text, source, number } = Fields::deserialize(deserializer)?;
        Ok(Self::new(text, &source, number))
    }
}
