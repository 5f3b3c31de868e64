//! The builders of [`Format`], on the spout.

use leister_core::time::TimeFormat;
use leister_formats::Format;

use super::FileSpout;

macro_rules! from_format {
    ($($name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        #[doc = concat!("Sets [`Format::", stringify!($name), "`].")]
        #[must_use]
        pub fn $name(mut self, $($argument: $kind),*) -> Self {
            self.source.format = Format::$name(self.source.format, $($argument),*);
            self
        }
    )*};
}

impl<T> FileSpout<T> {
    from_format! {
        encoding(name: impl Into<String>);
        without_header();
        max_line_bytes(bytes: usize);
        keep_bare_cr();
        skip_lines(lines: u64);
        comment(start: u8);
        separator(separator: u8);
        quote(quote: u8);
        without_quotes();
        escape(escape: u8);
        decimal_mark(mark: char);
        thousands_separator(separator: char);
        null_value(text: impl Into<String>);
        time_format(field: impl Into<String>, format: TimeFormat);
    }
}
