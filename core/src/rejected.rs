use std::fmt;

use serde::{Deserialize, Serialize};

/// Something that was set aside, and why. Sink a stream of these as dead letters.
///
/// It prints as `file:line: cause`, leaving out what is not known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejected<T> {
    /// The tuple, the key, or the text of a record that could not be decoded.
    pub tuple: T,
    /// Why it was rejected.
    pub cause: String,
    /// The file or topic partition that it came from, where that is known.
    pub source: Option<String>,
    /// Its line, counted from 1, or its offset in a topic partition.
    pub line: Option<u64>,
}

impl<T> Rejected<T> {
    /// A rejection with no known source.
    pub fn new(tuple: T, cause: impl fmt::Display) -> Self {
        Self { tuple, cause: cause.to_string(), source: None, line: None }
    }

    /// Names the file and line, or the topic partition and offset.
    #[must_use]
    pub fn at(self, source: impl Into<String>, line: u64) -> Self {
        Self { source: Some(source.into()), line: Some(line), ..self }
    }

    /// The same rejection of a converted tuple, so that rejections of several types can be merged.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Rejected<U> {
        Rejected { tuple: convert(self.tuple), cause: self.cause, source: self.source, line: self.line }
    }
}

impl<T> fmt::Display for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(source), Some(line)) = (&self.source, self.line) {
            write!(f, "{source}:{line}: ")?;
        }
        f.write_str(&self.cause)
    }
}
