//! PostgreSQL's expressions, with Flink's backquotes, table arguments and versioned tables.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

#[derive(Debug)]
pub(super) struct Streaming;

macro_rules! supports {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Streaming {
    /// The parser asks for some syntax by the dialect's type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '"' || c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_' || c == '$'
    }

    supports! {
        supports_array_typedef_with_brackets supports_bitwise_shift_operators supports_filter_during_aggregation
        supports_group_by_expr supports_map_literal_with_angle_brackets supports_nested_comments
        supports_parens_around_table_factor supports_select_wildcard_except supports_select_wildcard_exclude
        supports_match_recognize supports_string_escape_constant supports_struct_literal
        supports_table_versioning supports_unicode_string_literal
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
    }

    fn parse_prefix(&self, parser: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
        parser.parse_keyword(Keyword::TABLE).then(|| table_argument(parser))
    }
}

/// `TABLE t PARTITION BY a, b` becomes the tuple `(t, a, b)`.
fn table_argument(parser: &mut Parser<'_>) -> Result<Expr, ParserError> {
    let mut parts = vec![match parser.peek_token_ref().token {
        Token::LParen => parser.parse_prefix()?,
        _ => Expr::Identifier(parser.parse_identifier()?),
    }];
    if parser.parse_keywords(&[Keyword::PARTITION, Keyword::BY]) {
        let keys: Vec<Ident> = if parser.consume_token(&Token::LParen) {
            let keys = parser.parse_comma_separated(Parser::parse_identifier)?;
            parser.expect_token(&Token::RParen)?;
            keys
        } else {
            vec![parser.parse_identifier()?]
        };
        parts.extend(keys.into_iter().map(Expr::Identifier));
    }
    Ok(Expr::Tuple(parts))
}
