//! The options for how records are written.

use std::sync::Arc;

use super::FileSpout;
use super::csv::dialect::Dialect;
use super::csv::names::Shape;
use super::number::Notation;
use crate::time::TimeFormat;
use crate::{Error, ErrorKind};

#[derive(Clone, Debug, Default)]
pub(crate) struct RecordOptions {
    pub shape: Shape,
    pub keeps_cr: bool,
    pub comment: Option<u8>,
    pub skipped_lines: Option<u64>,
    pub separator: Option<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub notation: Notation,
    nulls: Vec<String>,
    pub times: Vec<(String, TimeFormat)>,
}

impl RecordOptions {
    pub fn new(shape: Shape) -> Self {
        Self { shape, quote: Some(b'"'), ..Self::default() }
    }

    pub fn dialect(&self, separator: u8) -> Dialect {
        // Doubled quotes are always read.
        Dialect { separator, quote: self.quote, escape: self.escape.filter(|_| self.escape != self.quote) }
    }

    pub fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || self.nulls.iter().any(|null| null == cell)
    }

    pub fn check(&self) -> Result<(), Error> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Config, message));
        let escape = self.dialect(0).escape;
        let marks = [
            ("separator", self.separator),
            ("quote", self.quote),
            ("escape", escape),
            ("comment", self.comment),
        ];
        for (at, &(name, byte)) in marks.iter().enumerate() {
            let Some(byte) = byte else { continue };
            if !byte.is_ascii() || b"\r\n\0".contains(&byte) {
                return refuse(format!("the {name} must be an ASCII character other than a line end"));
            }
            if let Some((other, _)) = marks[..at].iter().find(|(_, other)| *other == Some(byte)) {
                return refuse(format!("the {other} and the {name} are both {:?}", char::from(byte)));
            }
        }
        let (decimal, thousands) = (self.notation.decimal.unwrap_or('.'), self.notation.thousands);
        let is_taken = |mark: char| mark.is_alphanumeric() || mark == '-' || mark == '+';
        if is_taken(decimal) || thousands.is_some_and(|mark| is_taken(mark) || mark == decimal) {
            let rule =
                "`decimal_mark` and `thousands_separator` must differ, and be no letter, digit or sign";
            return refuse(rule.to_owned());
        }
        for (field, format) in &self.times {
            format.check()?;
            let (fields, outer) = (self.shape.fields, field.split('.').next().unwrap_or_default());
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

impl<T> FileSpout<T> {
    fn with(mut self, change: impl FnOnce(&mut RecordOptions)) -> Self {
        change(Arc::make_mut(&mut self.options.records));
        self
    }

    /// Keeps a CR that has no LF after it in its line, as in the progress bars of a container's log.
    #[must_use]
    pub fn keep_bare_cr(self) -> Self {
        self.with(|options| options.keeps_cr = true)
    }

    /// Passes over so many lines at the top of each file, counting empty ones.
    #[must_use]
    pub fn skip_lines(self, lines: u64) -> Self {
        self.with(|options| options.skipped_lines = Some(lines))
    }

    /// Passes over the lines that start with this character, unless they are inside a record.
    #[must_use]
    pub fn comment(self, start: u8) -> Self {
        self.with(|options| options.comment = Some(start))
    }

    /// The separator of CSV cells. By default it is the comma, semicolon, tab or bar that the header uses.
    #[must_use]
    pub fn separator(self, separator: u8) -> Self {
        self.with(|options| options.separator = Some(separator))
    }

    /// The quote around CSV cells. The default is `"`.
    #[must_use]
    pub fn quote(self, quote: u8) -> Self {
        self.with(|options| options.quote = Some(quote))
    }

    /// Says that CSV cells have no quotes around them, so that every quote is text.
    #[must_use]
    pub fn without_quotes(self) -> Self {
        self.with(|options| options.quote = None)
    }

    /// The character, such as a backslash, that makes the next CSV quote, separator, line end or escape text.
    #[must_use]
    pub fn escape(self, escape: u8) -> Self {
        self.with(|options| options.escape = Some(escape))
    }

    /// The decimal mark of numbers in CSV. The default is a point.
    #[must_use]
    pub fn decimal_mark(self, mark: char) -> Self {
        self.with(|options| options.notation.decimal = Some(mark))
    }

    /// The character that may group the digits of numbers in CSV. A space stands for no-break spaces too.
    #[must_use]
    pub fn thousands_separator(self, separator: char) -> Self {
        self.with(|options| options.notation.thousands = Some(separator))
    }

    /// Reads a CSV cell with this text, such as `NA`, as `None`, like an empty one. Several may be named.
    #[must_use]
    pub fn null_value(self, text: impl Into<String>) -> Self {
        self.with(|options| options.nulls.push(text.into()))
    }

    /// How the times of a field are written, in CSV or JSON.
    ///
    /// A nested JSON field is named as `outer.inner`. A CSV column may also be named by its number, from 1.
    ///
    /// ```
    /// use leister::spout::FileSpout;
    /// use leister::time::{TimeFormat, Timestamp};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Order {
    ///     placed: Timestamp,
    ///     paid: Option<Timestamp>,
    /// }
    ///
    /// let orders = FileSpout::csv::<Order>("orders/")
    ///     .time_format("placed", TimeFormat::strptime("%d.%m.%Y %H:%M").zone("Europe/Berlin"))
    ///     .time_format("paid", TimeFormat::epoch_millis());
    /// ```
    #[must_use]
    pub fn time_format(self, field: impl Into<String>, format: TimeFormat) -> Self {
        let field = field.into();
        self.with(|options| {
            options.times.retain(|(other, _)| *other != field);
            options.times.push((field, format));
        })
    }
}
