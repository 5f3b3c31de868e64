//! Tells a session's own statements from queries.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use crate::read::{Column, Failure, Prepared, Reader, words};

#[derive(Clone)]
pub(super) enum Statement {
    Empty,
    Query(Arc<Prepared>),
    /// With its words, which may name an isolation level.
    Begin(String),
    Commit,
    Rollback,
    RollbackToSavepoint,
    /// It changes nothing, since nothing is written. It has its tag, and its words.
    Ignored(&'static str, String),
    /// Without a value, it is reset.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    Show(String),
    /// `RESET ALL`
    Reset,
    /// Without a name, all prepared statements.
    Deallocate(Option<String>),
    Discard,
}

impl Statement {
    pub(super) fn of(
        tokens: &[TokenWithSpan],
        types: &[Option<DataType>],
        reader: &Reader,
    ) -> Result<Self, Failure> {
        let words = words(&tokens[..tokens.len().min(32)]);
        let mut words = Vec::from_iter(words.iter().map(String::as_str));
        let is_local = words.starts_with(&["set", "local"]);
        if is_local || words.starts_with(&["set", "session"]) {
            words.remove(1);
        }
        let set = |name: String, value: &[&str]| {
            let value = Some(value.concat().replace(',', ", ")).filter(|it| it != "default");
            Self::Set { name, value, is_local }
        };
        Ok(match &words[..] {
            [] => Self::Empty,
            ["begin", ..] | ["start", "transaction", ..] => Self::Begin(words.concat()),
            ["commit" | "end"] | ["commit" | "end", "work" | "transaction"] => Self::Commit,
            ["rollback", ..] if words.contains(&"to") => Self::RollbackToSavepoint,
            ["rollback" | "abort"] | ["rollback" | "abort", "work" | "transaction"] => Self::Rollback,
            ["savepoint", _] => Self::Ignored("SAVEPOINT", String::new()),
            ["release", ..] => Self::Ignored("RELEASE", String::new()),
            ["close", "all"] => Self::Ignored("CLOSE CURSOR ALL", String::new()),
            ["unlisten", _] => Self::Ignored("UNLISTEN", String::new()),
            ["set", "transaction" | "characteristics", ..] => Self::Ignored("SET", words.concat()),
            ["set", "time", "zone", rest @ ..] => set("timezone".to_owned(), rest),
            ["set", "names", rest @ ..] => set("client_encoding".to_owned(), rest),
            ["set", rest @ ..]
                if let Some(sign) = rest.iter().position(|word| matches!(*word, "=" | "to")) =>
            {
                set(rest[..sign].concat(), &rest[sign + 1..])
            }
            ["reset", "all"] => Self::Reset,
            ["reset", name @ ..] => set(name.concat(), &["default"]),
            ["show", "transaction", "isolation", "level"] => Self::Show("transaction_isolation".to_owned()),
            ["show", name @ ..] if !matches!(name, ["tables" | "views"]) => {
                Self::Show(name.concat().to_lowercase())
            }
            ["deallocate", .., "all"] => Self::Deallocate(None),
            ["deallocate", .., name] => Self::Deallocate(Some((*name).to_owned())),
            ["discard", "all"] => Self::Discard,
            _ => Self::Query(Arc::new(reader.prepare(tokens, types)?)),
        })
    }

    /// `None` if it gives no rows.
    pub(super) fn columns(&self) -> Option<Vec<Column>> {
        match self {
            Self::Query(query) => Some(query.columns.clone()),
            Self::Show(name) => Some(vec![Column { name: name.clone(), data_type: DataType::Utf8 }]),
            _ => None,
        }
    }
}
