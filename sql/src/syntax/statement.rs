//! Statements as they were written. Names ignore letter case, quoted or not, so the trees have them in lower case.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident, Query};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Word};

use crate::mistake::Mistake;

pub(crate) struct Statement {
    pub kind: Kind,
    /// Without spaces and comments.
    pub tokens: Vec<TokenWithSpan>,
}

pub(crate) enum Kind {
    Table(TableDefinition),
    View {
        name: Name,
        columns: Vec<Name>,
        materialized: bool,
        query: Box<Query>,
    },
    Function(FunctionDefinition),
    Insert {
        table: Name,
        columns: Vec<Name>,
        query: Box<Query>,
    },
    Select(Box<Query>),
    /// `ALTER VIEW name VERSION n REBUILD` or `… FROM NOW ON`. For an `INSERT`, it names the table.
    Alter {
        name: Name,
        version: u32,
        edit: Edit,
    },
    /// `DROP VIEW name`, or `DROP TABLE name` for an `INSERT`.
    Drop(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Rebuild,
    FromNowOn,
}

#[derive(Clone, Debug)]
pub(crate) struct Name {
    /// In lower case.
    pub name: String,
    pub spelled: String,
    pub span: Span,
}

impl From<Ident> for Name {
    fn from(ident: Ident) -> Self {
        Self { name: ident.value.to_lowercase(), spelled: ident.value, span: ident.span }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TableDefinition {
    pub name: Name,
    pub columns: Vec<Column>,
    /// `WATERMARK FOR column AS expression`
    pub watermark: Option<(Name, Expr)>,
    pub primary_key: Vec<Name>,
    pub partitioned_by: Vec<Name>,
    pub options: Vec<TableOption>,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: Name,
    pub definition: Definition,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant)]
pub(crate) enum Definition {
    /// The fields of a `ROW` are as they were spelled.
    Physical {
        data_type: DataType,
        not_null: bool,
    },
    Computed(Expr),
}

#[derive(Clone, Debug)]
pub(crate) struct TableOption {
    /// In lower case.
    pub key: String,
    pub value: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct FunctionDefinition {
    pub name: Name,
    pub parameters: Vec<(Name, DataType)>,
    pub returns: Option<DataType>,
    /// `None` for Flink's `CREATE FUNCTION f AS 'class'`.
    pub body: Option<Expr>,
}

impl Statement {
    pub(crate) fn span(&self) -> Span {
        self.tokens.first().map_or(Span::empty(), |token| token.span)
    }

    /// Gives a mistake of this statement a place, if it has none.
    pub(crate) fn locate(&self, mistake: Mistake) -> Mistake {
        let is_near = |pair: &&[TokenWithSpan]| match &pair[1].token {
            Token::Word(Word { value, .. })
            | Token::SingleQuotedString(value)
            | Token::Placeholder(value) => {
                let mut words = mistake.near.iter().map(|near| match pair[0].token {
                    Token::LParen => near.trim_start_matches('('),
                    _ => near,
                });
                words.any(|near| near.eq_ignore_ascii_case(value))
            }
            _ => false,
        };
        let span = self.tokens.windows(2).find(is_near).map_or(self.span(), |pair| pair[1].span);
        mistake.at(span)
    }
}

/// How columns are spelled in results: as where they were last declared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spellings(HashMap<String, String>);

impl Spellings {
    pub(crate) fn declare(&mut self, spelled: &str) {
        self.0.insert(spelled.to_lowercase(), spelled.to_owned());
    }

    /// Takes the names that follow an `AS`.
    pub(crate) fn declare_aliases(&mut self, statement: &Statement) {
        let next = |at: usize| statement.tokens.get(at).map(|token| &token.token);
        for at in 0..statement.tokens.len() {
            if let (Some(Token::Word(word)), Some(Token::Word(alias))) = (next(at), next(at + 1))
                && word.value.eq_ignore_ascii_case("as")
                && !matches!(next(at + 2), Some(Token::LParen | Token::RParen | Token::Period))
            {
                self.declare(&alias.value);
            }
        }
    }

    pub(crate) fn of<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }
}
