//! The options for how records are written.

use encoding_rs::Encoding;
use leister_core::time::TimeFormat;
use leister_core::{Error, ErrorKind};

use crate::csv::dialect::Dialect;
use crate::csv::names::Shape;
use crate::framing::{Framing, Syntax};
use crate::number::Notation;
use crate::splitter::MAX_RECORD_BYTES;
use crate::symbols::Symbols;

/// Given a file's first bytes, how many of them tell it from others and will not change. None if more must come.
pub type Signature = fn(&[u8]) -> Option<usize>;

/// How the records of a stream are written. The builders of a [`Format`](crate::Format) set it.
#[derive(Clone, Debug)]
pub struct RecordOptions {
    /// The encoding of a stream without a byte order mark, such as `windows-1252`.
    pub encoding: String,
    /// A CR with no LF after it is text.
    pub keeps_cr: bool,
    /// What starts a comment line.
    pub comment: Option<u8>,
    /// How many lines at the top hold no records.
    pub skipped_lines: Option<u64>,
    /// CSV starts with the names of its columns.
    pub header: bool,
    /// The separator of CSV cells. Without one, the header decides.
    pub separator: Option<u8>,
    /// The quote around CSV cells.
    pub quote: Option<u8>,
    /// What makes the next CSV quote, separator or line end text.
    pub escape: Option<u8>,
    /// How CSV writes numbers.
    pub notation: Notation,
    /// The CSV cells that stand for no value, besides the empty one.
    pub nulls: Vec<String>,
    /// How the times of each of these fields are written.
    pub times: Vec<(String, TimeFormat)>,
    /// A longer record of text is rejected.
    pub max_line_bytes: usize,
    /// Only of a format with blocks.
    pub signature: Option<Signature>,
    pub(crate) shape: Shape,
    /// CSV counts as lines until its header has given the dialect.
    pub(crate) syntax: Syntax,
}

impl RecordOptions {
    pub(crate) fn new(shape: Shape, syntax: Syntax, header: bool) -> Self {
        Self {
            encoding: "utf-8".to_owned(),
            keeps_cr: false,
            comment: None,
            skipped_lines: None,
            header,
            separator: None,
            quote: Some(b'"'),
            escape: None,
            notation: Notation::default(),
            nulls: Vec::new(),
            times: Vec::new(),
            max_line_bytes: MAX_RECORD_BYTES,
            signature: None,
            shape,
            syntax,
        }
    }

    /// How a stream divides into lines or JSON objects. Fails if an option is wrong, or two contradict each other.
    pub fn framing(&self) -> Result<Framing, Error> {
        self.check()?;
        let encoding = encoding_named(&self.encoding)?;
        let symbols = Symbols { encoding, keeps_cr: self.keeps_cr, comment: self.comment };
        Ok(Framing { symbols, syntax: self.syntax, skipped_lines: self.skipped_lines.unwrap_or(0) })
    }

    pub(crate) fn dialect(&self, separator: u8) -> Dialect {
        // Doubled quotes are always read.
        Dialect { separator, quote: self.quote, escape: self.escape.filter(|_| self.escape != self.quote) }
    }

    #[inline]
    pub(crate) fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || self.nulls.iter().any(|null| null == cell)
    }

    fn check(&self) -> Result<(), Error> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Config, message));
        let escape = self.dialect(0).escape;
        let special = [
            ("separator", self.separator),
            ("quote", self.quote),
            ("escape", escape),
            ("comment", self.comment),
        ];
        for (at, &(name, byte)) in special.iter().enumerate() {
            let Some(byte) = byte else { continue };
            if !byte.is_ascii() || b"\r\n\0".contains(&byte) {
                return refuse(format!("the {name} must be an ASCII character other than a line end"));
            }
            if let Some((other, _)) = special[..at].iter().find(|(_, other)| *other == Some(byte)) {
                return refuse(format!("the {other} and the {name} are both {:?}", char::from(byte)));
            }
        }
        let decimal = self.notation.decimal.unwrap_or('.');
        let thousands = self.notation.thousands;
        let is_taken = |mark: char| mark.is_alphanumeric() || mark == '-' || mark == '+';
        if is_taken(decimal) || thousands.is_some_and(|mark| is_taken(mark) || mark == decimal) {
            let rule =
                "`decimal_mark` and `thousands_separator` must differ, and be no letter, digit or sign";
            return refuse(rule.to_owned());
        }
        for (field, format) in &self.times {
            format.check()?;
            let fields = self.shape.fields;
            let outer = field.split('.').next().unwrap_or_default();
            let is_known = fields.iter().any(|name| name == field || *name == outer);
            if !is_known && !fields.is_empty() && field.parse::<usize>().is_err() {
                return refuse(format!(
                    "`time_format` names `{field}`, but the fields are {}",
                    fields.join(", ")
                ));
            }
        }
        Ok(())
    }
}

fn encoding_named(name: &str) -> Result<&'static Encoding, Error> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        let message =
            format!("`{name}` is not a known encoding; use a name such as utf-8, windows-1252 or shift_jis");
        Error::new(ErrorKind::Config, message)
    })
}
