//! Parses the statements. Queries, expressions and types are left to `sqlparser`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, Query, Value, Visit, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use super::dialect::Streaming;
use super::limits;
use super::statement::{
    Column, Definition, Edit, FunctionDefinition, Kind, Name, Statement, TableDefinition, TableOption,
};
use crate::mistake::{Mistake, Result};

pub(crate) fn parse(text: &str) -> Result<Vec<Statement>> {
    let tokens = tokenize(text)?;
    tokens
        .split(|token| token.token == Token::SemiColon)
        .map(without_set)
        .filter(|tokens| !tokens.is_empty())
        .map(parse_statement)
        .collect()
}

/// Drops Flink's `EXECUTE STATEMENT SET BEGIN` and `END`, since all of a job's statements run together anyway.
fn without_set(tokens: &[TokenWithSpan]) -> &[TokenWithSpan] {
    let begins_with = |words: &&&str| {
        let mut tokens = tokens.iter().map(|token| token.token.to_string());
        words.split(' ').all(|word| tokens.next().is_some_and(|token| token.eq_ignore_ascii_case(word)))
    };
    let words = ["EXECUTE STATEMENT SET BEGIN", "BEGIN STATEMENT SET", "END"].iter().find(begins_with);
    &tokens[words.map_or(0, |words| words.split(' ').count())..]
}

/// For a text of our own, which stands for what is at `span`.
pub(crate) fn parse_expression(text: &str, span: Span) -> Result<Expr> {
    let tokens = Vec::from_iter(tokenize(text)?.into_iter().map(|token| TokenWithSpan { span, ..token }));
    Statements::of(&tokens)?.whole(Statements::expression)
}

fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > limits::TEXT_BYTES {
        return Err(Mistake::new(format_args!("it is longer than {} MiB", limits::TEXT_BYTES >> 20)));
    }
    let mut tokens = Tokenizer::new(&Streaming, text).tokenize_with_location().map_err(ParserError::from)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    // The parser knows `ROW<a INT>` by another name.
    for at in 0..tokens.len().saturating_sub(3) {
        if let [Token::Word(row), Token::Lt, Token::Word(_), Token::Word(next)] =
            [0, 1, 2, 3].map(|n| &tokens[at + n].token)
            && row.keyword == Keyword::ROW
            && !matches!(
                next.keyword,
                Keyword::AND | Keyword::OR | Keyword::THEN | Keyword::ORDER | Keyword::GROUP
            )
        {
            tokens[at].token = Token::make_keyword("STRUCT");
        }
    }
    Ok(tokens)
}

/// The tokens of each statement, for a client's text. It may hold statements that a job has not.
pub(crate) fn split(text: &str) -> Result<Vec<Vec<TokenWithSpan>>> {
    let tokens = tokenize(text)?;
    let statements = tokens.split(|token| token.token == Token::SemiColon);
    Ok(statements.filter(|tokens| !tokens.is_empty()).map(<[_]>::to_vec).collect())
}

pub(crate) fn parse_statement(tokens: &[TokenWithSpan]) -> Result<Statement> {
    let kind = Statements::of(tokens)?.whole(Statements::statement)?;
    Ok(Statement { kind, tokens: tokens.to_vec() })
}

struct Statements {
    parser: Parser<'static>,
    /// For a statement that ends too soon.
    last: Span,
}

impl Statements {
    fn of(tokens: &[TokenWithSpan]) -> Result<Self> {
        limits::check_tokens(tokens)?;
        let parser = Parser::new(&Streaming).with_recursion_limit(4 * limits::NESTING);
        let last = tokens.last().map_or(Span::empty(), |token| token.span);
        Ok(Self { parser: parser.with_tokens_with_locations(tokens.to_vec()), last })
    }

    fn whole<T>(mut self, parse: fn(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(&mut self).and_then(|parsed| match self.parser.peek_token_ref().token {
            Token::EOF => Ok(parsed),
            _ => self.expected("a semicolon"),
        });
        parsed.map_err(|mistake| mistake.at(self.parser.peek_token_ref().span).at(self.last))
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        let found = self.parser.peek_token_ref();
        Err(Mistake::new(format_args!("expected {what}, found {:.40}", found.to_string())).at(found.span))
    }

    /// Takes these words, if they come next.
    fn words(&mut self, words: &str) -> bool {
        let found = words.split(' ').enumerate().all(|(ahead, wanted)| {
            match &self.parser.peek_nth_token_ref(ahead).token {
                Token::Word(word) => word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted),
                _ => false,
            }
        });
        if found {
            words.split(' ').for_each(|_| self.parser.advance_token());
        }
        found
    }

    fn expect(&mut self, words: &str) -> Result<()> {
        if self.words(words) { Ok(()) } else { self.expected(words) }
    }

    fn name(&mut self) -> Result<Name> {
        Ok(self.parser.parse_identifier()?.into())
    }

    /// A list in brackets, if one comes next.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        if self.parser.consume_token(&Token::LParen) {
            while !self.parser.consume_token(&Token::RParen) {
                items.push(item(self)?);
                if !self.parser.consume_token(&Token::Comma)
                    && self.parser.peek_token_ref().token != Token::RParen
                {
                    return self.expected("a comma or a closing bracket");
                }
            }
        }
        Ok(items)
    }

    fn expression(&mut self) -> Result<Expr> {
        in_lower_case(self.parser.parse_expr()?)
    }

    fn query(&mut self) -> Result<Box<Query>> {
        in_lower_case(self.parser.parse_query()?)
    }

    fn is_at_query(&self) -> bool {
        let first = (0..)
            .map(|ahead| &self.parser.peek_nth_token_ref(ahead).token)
            .find(|token| **token != Token::LParen);
        matches!(first, Some(Token::Word(word)) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES))
    }

    fn statement(&mut self) -> Result<Kind> {
        let start = self.parser.peek_token_ref().span;
        if self.words("CREATE") {
            return self.create();
        }
        if self.words("INSERT INTO") {
            let table = self.name()?;
            let columns = if self.is_at_query() { Vec::new() } else { self.list(Self::name)? };
            return Ok(Kind::Insert { table, columns, query: self.query()? });
        }
        if self.words("ALTER") {
            let name = self.output()?;
            self.expect("VERSION")?;
            let span = self.parser.peek_token_ref().span;
            let version =
                self.parser.parse_literal_uint()?.try_into().ok().filter(|&it| it <= limits::VERSION);
            let version = version.ok_or_else(|| {
                Mistake::new(format_args!("a version is at most {}", limits::VERSION)).at(span)
            })?;
            return match () {
                _ if self.words("REBUILD") => Ok(Kind::Alter { name, version, edit: Edit::Rebuild }),
                _ if self.words("FROM NOW ON") => Ok(Kind::Alter { name, version, edit: Edit::FromNowOn }),
                _ => self.expected("REBUILD or FROM NOW ON"),
            };
        }
        if self.words("DROP") {
            return Ok(Kind::Drop(self.output()?));
        }
        if self.words("SET") {
            return Err(Mistake::new("a job has no settings in its text")
                .help("give them as flags of the command")
                .at(start));
        }
        if self.is_at_query() {
            Ok(Kind::Select(self.query()?))
        } else {
            self.expected("CREATE, INSERT INTO, SELECT, ALTER or DROP")
        }
    }

    fn output(&mut self) -> Result<Name> {
        if !(self.words("VIEW") || self.words("MATERIALIZED VIEW") || self.words("TABLE")) {
            return self.expected("VIEW or TABLE");
        }
        self.words("IF EXISTS");
        self.name()
    }

    fn create(&mut self) -> Result<Kind> {
        self.words("TEMPORARY");
        let materialized = self.words("MATERIALIZED VIEW");
        if materialized || self.words("VIEW") {
            self.words("IF NOT EXISTS");
            let (name, columns) = (self.name()?, self.list(Self::name)?);
            self.expect("AS")?;
            Ok(Kind::View { name, columns, materialized, query: self.query()? })
        } else if self.words("TABLE") {
            self.words("IF NOT EXISTS");
            self.table().map(Kind::Table)
        } else if self.words("FUNCTION") {
            self.words("IF NOT EXISTS");
            self.function().map(Kind::Function)
        } else {
            self.expected("TABLE, VIEW, MATERIALIZED VIEW or FUNCTION")
        }
    }

    fn table(&mut self) -> Result<TableDefinition> {
        let mut table = TableDefinition {
            name: self.name()?,
            columns: Vec::new(),
            watermark: None,
            primary_key: Vec::new(),
            partitioned_by: Vec::new(),
            options: Vec::new(),
        };
        self.list(|this| this.table_element(&mut table))?;
        self.comment()?;
        if self.words("PARTITIONED BY") {
            table.partitioned_by = self.list(Self::name)?;
        }
        if self.words("WITH") {
            table.options = self.list(|this| {
                let span = this.parser.peek_token_ref().span;
                let key = this.parser.parse_literal_string()?.to_lowercase();
                this.parser.expect_token(&Token::Eq)?;
                Ok(TableOption { key, value: this.text()?, span })
            })?;
        }
        Ok(table)
    }

    fn table_element(&mut self, table: &mut TableDefinition) -> Result<()> {
        let span = self.parser.peek_token_ref().span;
        let twice = |what: &str| Err(Mistake::new(format_args!("a table has only one {what}")).at(span));
        if self.words("WATERMARK FOR") {
            let column = self.name()?;
            self.expect("AS")?;
            return table
                .watermark
                .replace((column, self.expression()?))
                .map_or(Ok(()), |_| twice("watermark"));
        }
        let key =
            if self.words("PRIMARY KEY") { self.list(Self::name)? } else { self.column(&mut table.columns)? };
        self.words("NOT ENFORCED");
        self.comment()?;
        if !key.is_empty() && !std::mem::replace(&mut table.primary_key, key).is_empty() {
            return twice("primary key");
        }
        Ok(())
    }

    /// Gives its name, if it is the primary key.
    fn column(&mut self, columns: &mut Vec<Column>) -> Result<Vec<Name>> {
        let name = self.name()?;
        let definition = if self.words("AS") {
            Definition::Computed(self.expression()?)
        } else {
            let data_type = self.parser.parse_data_type()?;
            Definition::Physical { data_type, not_null: !self.words("NULL") && self.words("NOT NULL") }
        };
        let key = Vec::from_iter(self.words("PRIMARY KEY").then(|| name.clone()));
        columns.push(Column { name, definition });
        Ok(key)
    }

    fn comment(&mut self) -> Result<()> {
        if self.words("COMMENT") { self.text().map(drop) } else { Ok(()) }
    }

    fn text(&mut self) -> Result<String> {
        let Token::SingleQuotedString(text) = self.parser.peek_token_ref().token.clone() else {
            return self.expected("text in single quotes");
        };
        self.parser.advance_token();
        Ok(text)
    }

    fn function(&mut self) -> Result<FunctionDefinition> {
        let name = self.name()?;
        let parameters = self.list(|this| Ok((this.name()?, this.parser.parse_data_type()?)))?;
        let returns = if self.words("RETURNS") { Some(self.parser.parse_data_type()?) } else { None };
        self.words("LANGUAGE SQL");
        let body = if self.words("AS") {
            self.text()?;
            self.words("LANGUAGE JAVA");
            None
        } else {
            self.expect("RETURN")?;
            Some(self.expression()?)
        };
        Ok(FunctionDefinition { name, parameters, returns, body })
    }
}

fn in_lower_case<T: Visit + VisitMut>(mut tree: T) -> Result<T> {
    struct LowerCase;
    impl VisitorMut for LowerCase {
        type Break = ();

        /// DataFusion takes the field in `items[1].name` only as a text.
        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if let Expr::CompoundFieldAccess { access_chain, .. } = expr {
                for access in access_chain.iter_mut().skip_while(|it| matches!(it, AccessExpr::Dot(_))) {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        *access = AccessExpr::Dot(Expr::value(Value::SingleQuotedString(name.value.clone())));
                    }
                }
            }
            ControlFlow::Continue(())
        }

        fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<()> {
            ident.value = ident.value.to_lowercase();
            ControlFlow::Continue(())
        }
    }
    limits::check_depth(&tree)?;
    let _ = VisitMut::visit(&mut tree, &mut LowerCase);
    Ok(tree)
}
