//! The option `'format'`, and those that go with it.

use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::tokenizer::Span;
use leister::format::{Format, RecordSeed, WriteFormat};
use leister::spout::Line;

use super::connector::{Reading, Source, Spouted};
use super::decode::{Clocks, RowSeed, Rules, Syntax};
use super::encode::{Encoder, Style};
use super::options::{Options, With};
use super::schema::schema_of;
use crate::mistake::{Mistake, Result};
use crate::row::{Cell, Delta, Origin, Row};

/// The library's messages name its builders. Here they are options.
const ADVICE: [(&str, &str); 13] = [
    ("unless read by `FileSpout::json`", "unless 'json.layout' is 'any'"),
    ("needs an `Option`, and `null_value` unless it is empty", "is empty, or as 'csv.null-literal' has it"),
    ("name its spelling or unit with a `TimeFormat`", "set 'timestamp-format' or 'date-format'"),
    ("`without_header`", "'csv.header' = 'false'"),
    ("`decimal_mark`", "'csv.decimal-mark'"),
    ("`thousands_separator`", "'csv.thousands-separator'"),
    ("`separator`", "'csv.field-delimiter'"),
    ("`escape`", "'csv.escape-character'"),
    ("`encoding`", "'encoding'"),
    ("`skip_lines`", "'skip-lines'"),
    ("`comment`", "'comment'"),
    ("`max_line_bytes`", "'max-line-bytes'"),
    ("`skip_lost_messages`", "'scan.skip-lost-messages'"),
];

/// Nothing is written as these say, so what was written would not read back.
const ONLY_READ: [&str; 11] = [
    "encoding",
    "skip-lines",
    "comment",
    "timestamp-format",
    "date-format",
    "time-zone",
    "csv.quote-character",
    "csv.disable-quote-character",
    "csv.escape-character",
    "csv.decimal-mark",
    "csv.thousands-separator",
];

pub(crate) fn in_sql_terms(message: &str) -> String {
    // A column may be named like a builder, so what comes before the name counts too.
    let replace = |message: String, (builder, option): &(&str, &str)| {
        let leads =
            if builder.starts_with('`') { &["set ", "see ", " and ", " or ", "', ", "("][..] } else { &[""] };
        leads.iter().fold(message, |message, lead| {
            message.replace(&format!("{lead}{builder}"), &format!("{lead}{option}"))
        })
    };
    ADVICE.iter().fold(message.to_owned(), replace)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Json,
    Csv,
    Parquet,
    Avro,
    /// Each line or message is the table's one column.
    Raw,
}

/// Makes a spout of any format.
pub(super) trait Open {
    fn open<T: Send + 'static>(&self, format: Format<T>, reading: &Reading<'_>) -> Spouted<T>;
}

pub(super) struct TableFormat {
    pub kind: Kind,
    pub rules: Rules,
    style: Style,
    text: Text,
    /// An option that rules out writing.
    only_read: Option<(&'static str, Span)>,
}

/// For the builders of formats of text.
#[derive(Default)]
struct Text {
    any_layout: bool,
    encoding: Option<String>,
    skipped_lines: Option<u64>,
    comment: Option<u8>,
    max_line_bytes: Option<u64>,
    keeps_cr: bool,
    separator: Option<u8>,
    quote: Option<u8>,
    has_no_quotes: bool,
    escape: Option<u8>,
    decimal_mark: Option<char>,
    thousands: Option<char>,
    allows_formulas: bool,
}

impl TableFormat {
    /// `kinds` are those that the connector has, by their names.
    pub(super) fn new(options: &Options, kinds: &[(&str, Kind)]) -> Result<Self> {
        options.required("format")?;
        let kind = options.choice("format", kinds)?.unwrap_or(Kind::Json);
        let (syntax, lacks) = match kind {
            Kind::Json | Kind::Raw => (Syntax::Json, None),
            Kind::Csv => (Syntax::Csv, None),
            Kind::Parquet => (Syntax::Typed, (!cfg!(feature = "parquet")).then_some("parquet")),
            Kind::Avro => (Syntax::Typed, (!cfg!(feature = "avro")).then_some("avro")),
        };
        if let Some(feature) = lacks {
            return Err(lacks_feature(feature).at(options.span("format")));
        }
        let may_lack = options.choice("missing-columns", &[("null", true), ("reject", false)])?;
        let rules = Rules { syntax, clocks: Clocks::new(options)?, may_lack, null_literal: None };
        let style = Style { is_typed: syntax == Syntax::Typed, ..Style::default() };
        let mut format = Self { kind, rules, style, text: Text::default(), only_read: None };
        match kind {
            Kind::Json => format.json_options(options)?,
            Kind::Csv => format.csv_options(options)?,
            _ => {}
        }
        if syntax != Syntax::Typed {
            format.text_options(options)?;
        }
        format.only_read =
            ONLY_READ.into_iter().find(|key| options.is_written_as(key)).map(|key| (key, options.span(key)));
        Ok(format)
    }

    fn json_options(&mut self, options: &Options) -> Result<()> {
        refuse_ignoring(options, "json.ignore-parse-errors")?;
        self.text.any_layout =
            options.choice("json.layout", &[("lines", false), ("any", true)])? == Some(true);
        let standards = [("SQL", true), ("ISO-8601", false)];
        self.style.sql_times = options.choice("json.timestamp-format.standard", &standards)? == Some(true);
        self.style.plain_decimals = options.flag("json.encode.decimal-as-plain-number")? == Some(true);
        self.rules.may_lack =
            options.flag("json.fail-on-missing-field")?.map(|fails| !fails).or(self.rules.may_lack);
        Ok(())
    }

    fn csv_options(&mut self, options: &Options) -> Result<()> {
        refuse_ignoring(options, "csv.ignore-parse-errors")?;
        // The files of Flink's old CSV format have no header.
        self.style.is_nameless =
            !options.flag("csv.header")?.unwrap_or(!options.is_written_as("format.type"));
        self.style.plain_decimals = true;
        self.style.null_literal =
            options.text("csv.null-literal").filter(|it| !it.is_empty()).map(str::to_owned);
        self.rules.null_literal.clone_from(&self.style.null_literal);
        self.text = Text {
            comment: (options.flag("csv.allow-comments")? == Some(true)).then_some(b'#'),
            separator: options.character("csv.field-delimiter")?,
            quote: options.character("csv.quote-character")?,
            has_no_quotes: options.flag("csv.disable-quote-character")? == Some(true),
            escape: options.character("csv.escape-character")?,
            decimal_mark: options.character("csv.decimal-mark")?,
            thousands: options.character("csv.thousands-separator")?,
            allows_formulas: options.flag("csv.allow-formulas")? == Some(true),
            ..Text::default()
        };
        Ok(())
    }

    fn text_options(&mut self, options: &Options) -> Result<()> {
        self.text.encoding = options.text("encoding").map(str::to_owned);
        self.text.skipped_lines = options.number("skip-lines")?;
        self.text.comment = options.character("comment")?.or(self.text.comment);
        self.text.max_line_bytes = options.bytes("max-line-bytes")?;
        self.text.keeps_cr = options.flag("keep-bare-cr")? == Some(true);
        let checked = self.with_builders(Format::lines()).options().framing();
        checked.map(drop).map_err(|cause| {
            let cause = in_sql_terms(&cause.to_string());
            options.refused(if cause.contains("encoding") { "encoding" } else { "format" }, cause)
        })
    }

    /// A message has no header.
    #[cfg(any(feature = "kafka", feature = "rabbitmq", feature = "syslog"))]
    pub(super) fn of_messages(mut self) -> Self {
        self.style.is_nameless = self.kind == Kind::Csv;
        self
    }

    /// The decimal mark and the separator of thousands.
    pub(super) fn number_marks(&self) -> (Option<char>, Option<char>) {
        (self.text.decimal_mark, self.text.thousands)
    }

    pub(super) fn has_header(&self) -> bool {
        !self.style.is_nameless
    }

    fn with_builders<T>(&self, format: Format<T>) -> Format<T> {
        let text = &self.text;
        format
            .with(text.encoding.clone(), Format::encoding)
            .with(text.skipped_lines, Format::skip_lines)
            .with(text.comment, Format::comment)
            .with(text.max_line_bytes, |format, bytes| format.max_line_bytes(bytes as usize))
            .when(text.keeps_cr, Format::keep_bare_cr)
            .when(self.style.is_nameless, Format::without_header)
            .with(text.separator, Format::separator)
            .with(text.quote, Format::quote)
            .when(text.has_no_quotes, Format::without_quotes)
            .with(text.escape, Format::escape)
            .with(text.decimal_mark, Format::decimal_mark)
            .with(text.thousands, Format::thousands_separator)
            .with(self.rules.null_literal.clone(), Format::null_value)
    }

    pub(super) fn with_seed<S: RecordSeed>(&self, seed: S) -> Result<Format<S::Record>> {
        Ok(self.with_builders(match self.kind {
            Kind::Json if self.text.any_layout => Format::json_with(seed),
            Kind::Json => Format::json_lines_with(seed),
            Kind::Csv => Format::csv_with(seed),
            #[cfg(feature = "parquet")]
            Kind::Parquet => Format::parquet_with(seed),
            #[cfg(feature = "avro")]
            Kind::Avro => Format::avro_with(seed),
            _ => return Err(Mistake::new("this table needs a format whose records have columns")),
        }))
    }

    pub(super) fn read(&self, reading: &Reading<'_>, input: &impl Open) -> Result<Source> {
        let (rows, rejected) = if self.kind == Kind::Raw {
            if !matches!(reading.columns.all, [only] if only.data_type == DataType::Utf8) {
                return Err(not_one_text(reading.table));
            }
            let (lines, rejected) = input.open(self.with_builders(Format::lines()), reading);
            let row = |line: Line| {
                let origin = Some(Origin { source: line.source().into(), line: line.number() });
                Delta { row: Row::of([Cell::Text(&line)]), diff: 1, origin }
            };
            (lines.map(row), rejected)
        } else {
            input.open(self.with_seed(RowSeed::new(reading, &self.rules)?)?, reading)
        };
        Ok(Source::Rows((rows, rejected)))
    }

    /// How rows are spelled when they are written.
    pub(super) fn style(&self) -> Result<Style> {
        match self.only_read {
            Some((key, span)) => {
                Err(Mistake::new(format_args!("'{key}' only says how to read, and this table is written"))
                    .help("declare a table to write, without it")
                    .at(span))
            }
            None => Ok(self.style.clone()),
        }
    }

    pub(super) fn write_format(&self, encoder: &Encoder) -> Result<WriteFormat> {
        let _schema = schema_of(encoder);
        Ok(match self.kind {
            Kind::Json => WriteFormat::json_lines(),
            Kind::Csv => WriteFormat::csv()
                .with(self.text.separator, WriteFormat::separator)
                .when(self.text.allows_formulas, WriteFormat::allow_formulas),
            #[cfg(feature = "parquet")]
            Kind::Parquet => WriteFormat::parquet(_schema),
            #[cfg(feature = "avro")]
            Kind::Avro => WriteFormat::avro(_schema),
            _ => return Err(Mistake::new("files are not written as 'raw'").help("write 'json' or 'csv'")),
        })
    }
}

pub(super) fn not_one_text(table: &str) -> Mistake {
    Mistake::new(format_args!("the table '{table}' is 'raw', so it must have one column, a VARCHAR"))
        .help("take it apart in computed columns")
}

pub(super) fn lacks_feature(feature: &str) -> Mistake {
    Mistake::new(format_args!("this build of leister-sql lacks the feature '{feature}'"))
        .help(format_args!("build it with `--features {feature}`"))
}

fn refuse_ignoring(options: &Options, key: &str) -> Result<()> {
    match options.flag(key)? {
        Some(true) => Err(options
            .mistake(key, "a value that cannot be read is never ignored")
            .help("to carry on past such rows, INSERT INTO a table SELECT * FROM dead_letters")),
        _ => Ok(()),
    }
}
