//! The builders for how records are written.

use leister_core::time::TimeFormat;

use crate::format::Format;
use crate::options::RecordOptions;

impl<T> Format<T> {
    fn with(mut self, change: impl FnOnce(&mut RecordOptions)) -> Self {
        change(&mut self.options);
        self
    }

    /// The encoding of text without a byte order mark, such as `windows-1252`. The default is UTF-8.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        self.with(|options| options.encoding = name.into())
    }

    /// Says that CSV has no header, so that cells fill the fields in order.
    #[must_use]
    pub fn without_header(self) -> Self {
        self.with(|options| options.header = false)
    }

    /// Rejects a line, CSV row or JSON object that is longer than this. The default is 16 MiB.
    #[must_use]
    pub fn max_line_bytes(self, bytes: usize) -> Self {
        self.with(|options| options.max_line_bytes = bytes)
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

    /// How the times of a field are written, unless the format has a type for them.
    ///
    /// A nested field is named as `outer.inner`. A CSV column may also be named by its number, from 1.
    ///
    /// ```
    /// use leister::format::Format;
    /// use leister::time::{TimeFormat, Timestamp};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Order {
    ///     placed: Timestamp,
    ///     paid: Option<Timestamp>,
    /// }
    ///
    /// let orders = Format::<Order>::csv()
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
