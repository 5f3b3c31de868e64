//! What a client may ask of a running job.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, Value, VisitMut, VisitorMut, visit_expressions,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::failure::{Cause, Result};
use crate::mistake::Mistake;
use crate::syntax::{self, Kind, Statement};

const WRITING: [&str; 12] = [
    "alter", "call", "copy", "create", "delete", "drop", "grant", "insert", "merge", "refresh", "truncate",
    "update",
];

/// Each token in lower case. A quoted text or name is as it was written, without its quotes.
pub(crate) fn words(tokens: &[TokenWithSpan]) -> Vec<String> {
    let word = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) if word.quote_style.is_some() => word.value.clone(),
        Token::SingleQuotedString(text) => text.clone(),
        other => other.to_string().to_lowercase(),
    };
    tokens.iter().map(word).collect()
}

pub(super) struct Request {
    /// Places its mistakes.
    pub statement: Statement,
    pub query: Box<Query>,
    /// It asks for the plan.
    pub explains: bool,
}

impl Request {
    pub(super) fn parse(tokens: &[TokenWithSpan]) -> Result<Self> {
        let words = words(&tokens[..tokens.len().min(3)]);
        let own = |text: &str| Self::parse(&syntax::split(text)?.concat());
        let (tokens, explains) = match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["show", "tables" | "views"] => {
                return own("SELECT name, kind, key FROM pg_catalog.leister_views ORDER BY name");
            }
            ["describe" | "desc", name] => {
                let name = name.to_lowercase().replace('\'', "''");
                // The first query refuses a name that is not that of a view.
                return own(&format!(
                    "WITH known AS (SELECT * FROM \"{}\") SELECT c.name, c.type FROM pg_catalog.leister_columns c \
                     JOIN pg_catalog.leister_views v ON c.view = v.oid WHERE v.name = '{name}' ORDER BY c.number",
                    words[1].replace('"', "\"\"")
                ));
            }
            ["explain", _, ..] => (&tokens[1..], true),
            [first, ..] if WRITING.contains(&first) => {
                return Err(Cause::Writes.with(writes().at(tokens[0].span)));
            }
            ["select" | "with" | "values" | "(", ..] => (tokens, false),
            [] => return Err(Mistake::new("there is no query").into()),
            _ => {
                let mistake = Mistake::new("expected SELECT, EXPLAIN, SHOW TABLES or DESCRIBE");
                return Err(mistake.at(tokens[0].span).into());
            }
        };
        let statement = syntax::parse_statement(tokens)?;
        let Kind::Select(query) = &statement.kind else { return Err(Cause::Writes.with(writes())) };
        let mut query = query.clone();
        let _ = VisitMut::visit(&mut query, &mut Names);
        Ok(Self { statement, query, explains })
    }
}

pub(super) fn writes() -> Mistake {
    Mistake::new("a running job can only be read").help("change the job's file, and start it again")
}

/// DataFusion names a column after its expression, and refuses two of one name.
struct Names;

impl VisitorMut for Names {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let mut seen = std::collections::HashSet::new();
        for (at, item) in select.projection.iter_mut().enumerate() {
            let SelectItem::UnnamedExpr(expr) = &*item else { continue };
            let has_parameter = visit_expressions(expr, |expr| match expr {
                Expr::Value(it) if matches!(it.value, Value::Placeholder(_)) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            });
            let mut uncast = expr;
            while let Expr::Cast { expr, .. } = uncast {
                uncast = expr;
            }
            if has_parameter.is_break() || !seen.insert(uncast.to_string()) {
                let alias = Ident::new(format!("column{}", at + 1));
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
            }
        }
        ControlFlow::Continue(())
    }
}
