//! Mistakes in a text of SQL, and how they are shown.

use std::fmt::{self, Write as _};

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};
use leister::{Error, ErrorKind};

/// How many characters of a line are shown on either side of the caret.
const CONTEXT: usize = 80;

pub(crate) type Result<T, E = Mistake> = std::result::Result<T, E>;

/// Why a statement is refused.
#[derive(Clone, Debug)]
pub(crate) struct Mistake {
    pub message: String,
    /// What to write instead.
    pub help: Option<String>,
    pub span: Option<Span>,
    /// Without a span, the caret goes to the first of these words in the statement. `(select` is one after a bracket.
    pub near: Vec<String>,
}

impl Mistake {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), help: None, span: None, near: Vec::new() }
    }

    pub(crate) fn help(self, help: impl fmt::Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// A place that it has already is more exact, and stays.
    pub(crate) fn at(self, span: Span) -> Self {
        Self { span: self.span.or(Some(span).filter(|span| span.start.line > 0)), ..self }
    }

    pub(crate) fn near(mut self, words: &[&str]) -> Self {
        self.near.extend(words.iter().map(|&word| word.to_owned()));
        self
    }

    /// DataFusion gives it no place, but its text often names a column, a function or a value.
    fn unplaced(error: &DataFusionError) -> Self {
        let message = cause_of(error);
        let is_keyword = |word: &&str| word.len() > 2 && word.chars().all(|c| c.is_ascii_uppercase());
        let near = match error.find_root() {
            DataFusionError::SchemaError(cause, _) => match &**cause {
                SchemaError::FieldNotFound { field, .. } | SchemaError::AmbiguousReference { field } => {
                    Some(&*field.name)
                }
                _ => None,
            },
            _ => message
                .split('\'')
                .nth(1)
                .and_then(|quoted| quoted.split('(').next())
                .or_else(|| message.split(' ').find(is_keyword)),
        };
        Self::new(&message).near(near.as_slice())
    }

    /// With its file, its line and a caret.
    pub(crate) fn show(&self, file: &str, text: &str) -> Error {
        let mut shown = match self.span {
            Some(span) => format!(
                "{file}:{}:{}: {}{}",
                span.start.line,
                span.start.column,
                self.message,
                excerpt(text, span)
            ),
            None => format!("{file}: {}", self.message),
        };
        if let Some(help) = &self.help {
            let _ = write!(shown, "\nhelp: {help}");
        }
        Error::new(ErrorKind::Topology, shown)
    }
}

fn excerpt(text: &str, Span { start, end }: Span) -> String {
    let Some(line) = text.lines().nth((start.line as usize).wrapping_sub(1)) else { return String::new() };
    let line = without_passwords(line);
    let column = (start.column as usize).saturating_sub(1);
    let skipped = column.saturating_sub(CONTEXT);
    let line = line.chars().skip(skipped).take(2 * CONTEXT);
    let line: String = line.map(|c| if c.is_control() { ' ' } else { c }).collect();
    let width = if end.line == start.line { end.column.saturating_sub(start.column) as usize } else { 1 };
    let number = start.line.to_string();
    let [margin, indent] = [number.len(), column - skipped].map(|spaces| " ".repeat(spaces));
    format!("\n {number} | {line}\n {margin} | {indent}{}", "^".repeat(width.clamp(1, CONTEXT)))
}

/// With stars for a password that is written in an option or a URL, so that the caret keeps its place.
fn without_passwords(line: &str) -> String {
    let pattern = r"(?ix) (?: '[a-z._-]*
        (?:password|passphrase|secret|token|user-info|jaas|api-key|key\.pem|oauthbearer\.config)
        [a-z._-]*' \s*=\s* ' | [?&]password= )
        (?<value> (?:[^']|'')* ) | ://[^:/'@]*: (?<login> [^']* ) @";
    let Ok(passwords) = regex::Regex::new(pattern) else { return String::new() };
    let mut shown = line.to_owned();
    let found = passwords.captures_iter(line).filter_map(|parts| parts.name("value").or(parts.name("login")));
    for password in Vec::from_iter(found).into_iter().rev().filter(|it| !it.as_str().starts_with("${")) {
        shown.replace_range(password.range(), &"*".repeat(password.as_str().chars().count()));
    }
    shown
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Mistake {}

impl From<ParserError> for Mistake {
    fn from(error: ParserError) -> Self {
        let (ParserError::TokenizerError(text) | ParserError::ParserError(text)) = error else {
            return Self::new("it is nested too deeply").help("divide it into views");
        };
        // The parser has the place only in its text.
        let located = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            let start = Location::new(line.parse().ok()?, column.parse().ok()?);
            Some(Self::new(message).at(Span::new(start, start)))
        });
        located.unwrap_or_else(|| Self::new(text))
    }
}

impl From<DataFusionError> for Mistake {
    fn from(error: DataFusionError) -> Self {
        let first = error.iter().next().unwrap_or(&error);
        if let DataFusionError::External(cause) = first.find_root()
            && let Some(own) = cause.downcast_ref::<Self>()
        {
            return own.clone();
        }
        let Some(diagnostic) = first.diagnostic() else { return Self::unplaced(first) };
        // The error's own text names the operator too.
        if diagnostic.message == "expressions have incompatible types" {
            let mistake = Self::new(cause_of(first)).help("CAST one of them");
            return Self { span: diagnostic.span.map(span_of), ..mistake };
        }
        let notes = diagnostic.notes.iter().map(|note| &*note.message);
        let hints = Vec::from_iter(notes.chain(diagnostic.helps.iter().map(|help| &*help.message)));
        Self {
            span: diagnostic.span.map(span_of),
            help: (!hints.is_empty()).then(|| hints.join("; ")),
            ..Self::new(&diagnostic.message)
        }
    }
}

pub(crate) fn span_of(span: datafusion::common::Span) -> Span {
    let [start, end] = [span.start, span.end].map(|at| Location::new(at.line, at.column));
    Span::new(start, end)
}

/// For DataFusion's hooks.
impl From<Mistake> for DataFusionError {
    fn from(mistake: Mistake) -> Self {
        Self::External(Box::new(mistake))
    }
}

/// What went wrong, without the names of the passes that it went through.
pub(crate) fn cause_of(error: &DataFusionError) -> String {
    let text = error.find_root().message().into_owned();
    let text = text.split("\nThis issue was likely caused").next().unwrap_or_default();
    // What comes before this repeats it for each signature.
    let text = &text[text.find("No function matches").unwrap_or(0)..];
    text.split(DataFusionError::BACK_TRACE_SEP).next().unwrap_or_default().trim().to_owned()
}
