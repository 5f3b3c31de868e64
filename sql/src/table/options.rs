//! The options after `WITH`. An option is known if the connector asks for it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use datafusion::sql::sqlparser::tokenizer::Span;

use super::secrets::Secrets;
use crate::mistake::{Mistake, Result};
use crate::syntax::TableDefinition;

/// Other spellings that Flink has, or once had.
const ALIASES: [(&str, &str); 6] = [
    ("connector.type", "connector"),
    ("connector.path", "path"),
    ("format.type", "format"),
    ("format.field-delimiter", "csv.field-delimiter"),
    ("value.format", "format"),
    ("table-name", "table"),
];

const MILLIS: [(&[&str], u64); 5] = [
    (&["", "ms", "milli", "millis", "millisecond", "milliseconds"], 1),
    (&["s", "sec", "secs", "second", "seconds"], 1000),
    (&["m", "min", "mins", "minute", "minutes"], 60_000),
    (&["h", "hour", "hours"], 3_600_000),
    (&["d", "day", "days"], 86_400_000),
];

const BYTES: [(&[&str], u64); 4] = [
    (&["", "b", "bytes"], 1),
    (&["k", "kb", "kib"], 1 << 10),
    (&["m", "mb", "mib"], 1 << 20),
    (&["g", "gb", "gib"], 1 << 30),
];

/// A century, or some terabytes. Sums of such amounts do not overflow.
const LARGEST_AMOUNT: u64 = 100 * 365 * 86_400_000;

pub(crate) struct Options {
    given: Vec<Given>,
    asked: RefCell<BTreeSet<String>>,
    pub(super) secrets: Secrets,
    /// Of the table's name.
    span: Span,
}

struct Given {
    key: String,
    written_key: String,
    value: String,
    span: Span,
}

/// The one of `names` that `word` is likeliest to be a misspelling of.
pub(super) fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |name: &str| {
        let is_part = word.len() > 3 && (name.ends_with(word) || name.starts_with(word));
        let edits = strsim::osa_distance(word, name);
        if is_part { Some(edits.min(3)) } else { (edits <= name.len().div_ceil(3)).then_some(edits) }
    };
    let names = names.into_iter().filter(|_| word.len() < 200);
    names.filter_map(|name| Some((distance(name)?, name))).min().map(|(_, name)| name)
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("'{name}'"))).join(", ")
}

impl Options {
    pub(super) fn new(table: &TableDefinition) -> Result<Self> {
        let (mut given, mut secrets) = (Vec::<Given>::new(), Secrets::default());
        for option in &table.options {
            let key = ALIASES.iter().find(|(alias, _)| *alias == option.key).map_or(&*option.key, |it| it.1);
            if given.iter().any(|earlier| earlier.key == key) {
                return Err(Mistake::new(format_args!("the option '{key}' is given twice")).at(option.span));
            }
            let value = secrets.expand(&option.value).map_err(|mistake| mistake.at(option.span))?;
            given.push(Given {
                key: key.to_owned(),
                written_key: option.key.clone(),
                value,
                span: option.span,
            });
        }
        Ok(Self { given, asked: RefCell::default(), secrets, span: table.name.span })
    }

    /// Of the option, or else of the table.
    pub(super) fn span(&self, key: &str) -> Span {
        self.given.iter().find(|it| it.key == key).map_or(self.span, |it| it.span)
    }

    /// The message must not hold the option's value, which may be a secret.
    pub(super) fn mistake(&self, key: &str, message: impl Display) -> Mistake {
        Mistake::new(message).at(self.span(key))
    }

    /// For what the library finds wrong with an option.
    pub(super) fn refused(&self, key: &str, cause: impl Display) -> Mistake {
        self.mistake(key, self.secrets.hide(&cause.to_string()))
    }

    pub(super) fn is_written_as(&self, key: &str) -> bool {
        self.given.iter().any(|it| it.written_key == key)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.asked.borrow_mut().insert(key.to_owned());
        self.given.iter().find(|it| it.key == key).map(|it| &*it.value)
    }

    pub(super) fn required(&self, key: &str) -> Result<&str> {
        match self.text(key) {
            Some("") => Err(self.mistake(key, format_args!("the option '{key}' is empty"))),
            Some(value) => Ok(value),
            None => {
                let aliases = ALIASES.iter().filter(|it| it.1 == key).map(|it| it.0);
                let spellings = Vec::from_iter(aliases.chain([key]));
                let misspelt = self.unknown().find_map(|it| Some((it, nearest(&it.key, spellings.clone())?)));
                Err(match misspelt {
                    Some((given, right)) => no_option(given).help(format_args!("write '{right}'")),
                    None => self.mistake(key, format_args!("the table needs the option '{key}'")),
                })
            }
        }
    }

    /// The options like `PREFIX name SUFFIX`, by that name. Any that is asked for by itself is left out.
    pub(super) fn family(&self, prefix: &str, suffix: &str) -> Vec<(&str, &str)> {
        let members =
            self.unknown().filter_map(|it| Some((it, it.key.strip_prefix(prefix)?.strip_suffix(suffix)?)));
        let members = Vec::from_iter(members);
        let keys = members.iter().map(|(it, _)| it.key.clone());
        self.asked.borrow_mut().extend(keys.chain([format!("{prefix}*{suffix}")]));
        members.into_iter().map(|(it, name)| (name, &*it.value)).collect()
    }

    /// `expected` completes "it must be".
    pub(super) fn parsed<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = || self.mistake(key, format_args!("'{key}' must be {expected}"));
        self.text(key).map(|text| parse(text).ok_or_else(wrong)).transpose()
    }

    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        if let Some((_, choice)) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())) {
            return Ok(Some(*choice));
        }
        let names = || choices.iter().map(|(name, _)| *name);
        let help = match nearest(&text.to_lowercase(), names()) {
            Some(name) => format!("write '{name}'"),
            None => format!("write one of {}", quoted(names())),
        };
        Err(self.mistake(key, format_args!("'{key}' cannot be '{:.60}'", self.secrets.hide(text))).help(help))
    }

    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    pub(super) fn number(&self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, "a whole number", |text| text.trim().parse().ok())
    }

    pub(super) fn duration(&self, key: &str) -> Result<Option<Duration>> {
        let expected = "a length of time, such as '500 ms', '30 s', '1 min', '2 h' or '7 d'";
        self.parsed(key, expected, |text| amount(text, &MILLIS).map(Duration::from_millis))
    }

    pub(super) fn bytes(&self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, "a size, such as '128 MB'", |text| amount(text, &BYTES).filter(|&bytes| bytes > 0))
    }

    /// `\t` is a tab.
    pub(super) fn character<T: TryFrom<char>>(&self, key: &str) -> Result<Option<T>> {
        self.parsed(key, "one character", |text| {
            T::try_from(if text == "\\t" { '\t' } else { text.parse().ok()? }).ok()
        })
    }

    fn unknown(&self) -> impl Iterator<Item = &Given> {
        self.given.iter().filter(|it| !self.asked.borrow().contains(&it.key))
    }

    /// Refuses an option that nobody has asked for.
    pub(super) fn finish(&self) -> Result<()> {
        let Some(given) = self.unknown().next() else { return Ok(()) };
        let asked = self.asked.borrow();
        let known = || asked.iter().map(String::as_str);
        Err(no_option(given).help(match nearest(&given.key, known()) {
            Some(key) => format!("write '{key}'"),
            None => format!("it has {}", quoted(known())),
        }))
    }
}

fn no_option(given: &Given) -> Mistake {
    Mistake::new(format_args!("this table has no option '{:.100}'", given.written_key)).at(given.span)
}

fn amount(text: &str, units: &[(&[&str], u64)]) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let (_, factor) = units.iter().find(|(names, _)| names.contains(&unit.trim()))?;
    let amount = text[..text.len() - unit.len()].parse::<u64>().ok()?.checked_mul(*factor)?;
    (amount <= LARGEST_AMOUNT).then_some(amount)
}

/// Calls a builder if its option is given.
pub(super) trait With: Sized {
    fn with<V>(self, option: Option<V>, builder: impl FnOnce(Self, V) -> Self) -> Self {
        match option {
            Some(value) => builder(self, value),
            None => self,
        }
    }

    fn when(self, condition: bool, builder: impl FnOnce(Self) -> Self) -> Self {
        if condition { builder(self) } else { self }
    }
}

impl<T> With for T {}
