//! How long and how deep a text may be. DataFusion recurses, so these limits are what keeps a stack from overflowing.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Select, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::mistake::{Mistake, Result};

pub(crate) const TEXT_BYTES: usize = 1 << 20;
pub(crate) const STATEMENT_TOKENS: usize = 50_000;
/// Of brackets, subqueries and `CASE`s.
pub(crate) const NESTING: usize = 64;
/// Of an expression, in which `a + b + c` is two deep.
pub(crate) const DEPTH: usize = 200;
/// In a statement, with its views and functions written out.
pub(crate) const EXPRESSIONS: usize = 100_000;
pub(crate) const OPERATORS: usize = 2000;
/// Operators one after another, through materialized views too. Each calls the next, on a worker's own stack.
pub(crate) const CHAIN: usize = 400;
/// Of an `ARRAY`, a `MAP` or a `ROW` within another.
pub(crate) const TYPE_DEPTH: usize = 32;
/// It is a part of the names of states, which are short.
pub(super) const VERSION: u32 = 9999;
/// Enough for the deepest text within the limits, in a build without optimization. Only what is used takes memory.
pub(crate) const STACK_BYTES: usize = 512 << 20;

/// Runs code that parses or plans, on a stack that is large enough.
pub(crate) fn with_large_stack<T: Send>(run: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

pub(super) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let refuse = |at: &TokenWithSpan, message: String| {
        Err(Mistake::new(message).help("divide it into views").at(at.span))
    };
    if let Some(past) = tokens.get(STATEMENT_TOKENS) {
        return refuse(past, format!("the statement has more than {STATEMENT_TOKENS} words and signs"));
    }
    let mut suffixes =
        tokens.windows(2).filter(|it| it[0].token == Token::RBracket && it[1].token == Token::LBracket);
    if let Some(past) = suffixes.nth(OPERATORS) {
        return refuse(&past[1], "arrays are nested too deeply".to_owned());
    }
    let (mut nesting, mut relations) = (0_usize, 0);
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => nesting += 1,
            Token::RParen | Token::RBracket => nesting = nesting.saturating_sub(1),
            Token::Word(word) if word.keyword == Keyword::CASE => nesting += 1,
            Token::Word(word) if word.keyword == Keyword::END => nesting = nesting.saturating_sub(1),
            Token::Word(word) => {
                relations +=
                    usize::from(matches!(word.keyword, Keyword::SELECT | Keyword::VALUES | Keyword::JOIN))
            }
            _ => {}
        }
        if nesting > NESTING {
            return refuse(token, format!("brackets and CASEs are nested more than {NESTING} deep"));
        }
        if relations > DEPTH {
            return refuse(token, format!("the statement has more than {DEPTH} SELECTs and JOINs"));
        }
    }
    Ok(())
}

pub(crate) fn too_deep() -> Mistake {
    Mistake::new(format_args!("an expression is more than {DEPTH} operators deep"))
        .help("write a long chain of ORs as IN (…), or divide it into views")
}

/// Gives the number of expressions.
pub(crate) fn check_depth(tree: &impl Visit) -> Result<usize> {
    #[derive(Default)]
    struct Depth {
        depth: usize,
        expressions: usize,
    }
    impl Visitor for Depth {
        type Break = Mistake;

        fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Mistake> {
            if select.from.len() <= DEPTH {
                return ControlFlow::Continue(());
            }
            ControlFlow::Break(
                Mistake::new(format_args!("a FROM has more than {DEPTH} tables")).near(&["from"]),
            )
        }

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Mistake> {
            let steps = match expr {
                Expr::CompoundFieldAccess { access_chain, .. } => access_chain.len(),
                Expr::CompoundIdentifier(names) => names.len(),
                _ => 0,
            };
            if steps > 2 * TYPE_DEPTH {
                return ControlFlow::Break(Mistake::new("a field lies deeper than any type is nested"));
            }
            self.depth += 1;
            self.expressions += 1;
            if self.depth > DEPTH { ControlFlow::Break(too_deep()) } else { ControlFlow::Continue(()) }
        }

        fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Mistake> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }
    }
    let mut depth = Depth::default();
    tree.visit(&mut depth).break_value().map_or(Ok(depth.expressions), Err)
}
