//! Functions that are written in SQL. A call is replaced by the function's body.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, CeilFloorKind, DataType, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, Subscript, Value, VisitMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::spellings::spelling;
use crate::mistake::{Mistake, Result};
use crate::syntax::{FunctionDefinition, limits, parse_expression};

#[derive(Clone)]
struct Macro {
    parameters: Vec<(String, Option<DataType>)>,
    returns: Option<DataType>,
    body: Expr,
}

#[derive(Clone, Default)]
pub(crate) struct Macros(HashMap<String, Macro>);

impl Macros {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn define(&mut self, function: &FunctionDefinition, mut body: Expr) -> Result<()> {
        fields_as_subscripts(&mut body);
        // Its own name is not yet known, so it cannot call itself.
        self.expand(&mut body)?;
        let parameters =
            function.parameters.iter().map(|(name, data_type)| (name.name.clone(), Some(data_type.clone())));
        let new = Macro { parameters: parameters.collect(), returns: function.returns.clone(), body };
        let stray = visit_expressions_mut(&mut new.body.clone(), |expr| match expr {
            Expr::Identifier(name) if !new.parameters.iter().any(|(known, _)| *known == name.value) => {
                ControlFlow::Break(
                    Mistake::new(format_args!("the function has no parameter '{}'", name.value))
                        .at(name.span),
                )
            }
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => ControlFlow::Break(
                Mistake::new("a function cannot hold a query").help("write a view").near(&["select"]),
            ),
            _ => ControlFlow::Continue(()),
        });
        if let ControlFlow::Break(mistake) = stray {
            return Err(mistake);
        }
        match self.0.insert(function.name.name.clone(), new) {
            Some(_) => Err(Mistake::new("there is a function of this name already").at(function.name.span)),
            None => Ok(()),
        }
    }

    pub(crate) fn expand(&self, tree: &mut impl VisitMut) -> Result<()> {
        let mut expressions = 0;
        let expanded = visit_expressions_mut(tree, |expr| {
            match self.replacement(expr, &mut expressions) {
                Ok(Some(body)) => *expr = body,
                Ok(None) => {}
                Err(mistake) => return ControlFlow::Break(mistake),
            }
            ControlFlow::Continue(())
        });
        expanded.break_value().map_or(Ok(()), Err)
    }

    fn find(&self, name: &Ident, arguments: &[&Expr]) -> Result<Option<Macro>> {
        if let Some(own) = self.0.get(&name.value) {
            return Ok(Some(own.clone()));
        }
        spelling(name, arguments)?.map(|(count, body)| Macro::of(count, &body, name.span)).transpose()
    }

    /// `expressions` counts what has been written out so far.
    fn replacement(&self, expr: &mut Expr, expressions: &mut usize) -> Result<Option<Expr>> {
        let call = match expr {
            Expr::Function(call) => call,
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(unit) }
                if *unit != DateTimeField::NoDateTime =>
            {
                let body = Macro::of(1, &format!("date_trunc('{unit}', a)"), Span::empty())?;
                return body.call(&[expr], expressions).map(Some);
            }
            _ => return Ok(None),
        };
        if let FunctionArguments::List(list) = &mut call.args
            && let [FunctionArgumentClause::JsonReturningClause(returning)] = &list.clauses[..]
        {
            let to = returning.data_type.clone();
            list.clauses.clear();
            return Ok(Some(cast(Expr::Function(call.clone()), Some(to))));
        }
        let Some(name) = call.name.0.last().and_then(|part| part.as_ident()) else { return Ok(None) };
        let arguments = plain_arguments(call);
        let Some(found) = self.find(name, arguments.as_deref().unwrap_or_default())? else { return Ok(None) };
        let count = found.parameters.len();
        let body = match arguments.filter(|arguments| arguments.len() == count) {
            Some(arguments) => found.call(&arguments, expressions),
            None => Err(Mistake::new(format_args!(
                "{} takes {count} plain argument(s), and no OVER or FILTER",
                name.value
            ))),
        };
        body.map(Some).map_err(|mistake| mistake.at(name.span))
    }
}

impl Macro {
    /// A mistake within it is shown at `span`.
    fn of(count: usize, body: &str, span: Span) -> Result<Self> {
        let parameters = ["a", "b", "c"][..count].iter().map(|&name| (name.to_owned(), None)).collect();
        Ok(Self { parameters, returns: None, body: parse_expression(body, span)? })
    }

    fn call(self, arguments: &[&Expr], expressions: &mut usize) -> Result<Expr> {
        let Self { parameters, returns, mut body } = self;
        let substituted = visit_expressions_mut(&mut body, |expr| {
            let Expr::Identifier(name) = expr else { return ControlFlow::Continue(()) };
            if let Some(at) = parameters.iter().position(|(known, _)| *known == name.value) {
                *expressions += limits::check_depth(arguments[at]).unwrap_or(limits::EXPRESSIONS);
                *expr = cast(arguments[at].clone(), parameters[at].1.clone());
            }
            if *expressions > limits::EXPRESSIONS {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        *expressions += limits::check_depth(&body)?;
        if substituted.is_break() || *expressions > limits::EXPRESSIONS {
            let most = limits::EXPRESSIONS;
            return Err(Mistake::new(format_args!(
                "written out, the functions have more than {most} expressions"
            )));
        }
        Ok(cast(body, returns))
    }
}

/// Writes `a.b` as `a['b']`, so that `a` is found as a parameter, and `b` is not taken for one.
fn fields_as_subscripts(body: &mut Expr) {
    let field = |name: &Ident| {
        let index = Expr::value(Value::SingleQuotedString(name.value.clone()));
        AccessExpr::Subscript(Subscript::Index { index })
    };
    let _ = visit_expressions_mut(body, |expr| {
        match expr {
            Expr::CompoundIdentifier(names) if !names.is_empty() => {
                let root = Box::new(Expr::Identifier(names[0].clone()));
                let access_chain = names[1..].iter().map(field).collect();
                *expr = Expr::CompoundFieldAccess { root, access_chain };
            }
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        *access = field(name);
                    }
                }
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

fn plain_arguments(call: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let is_plain = call.over.is_none() && call.filter.is_none() && list.duplicate_treatment.is_none();
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    arguments.collect::<Option<_>>().filter(|_| is_plain)
}

/// The tree keeps the order of operations, so an argument needs no brackets.
pub(crate) fn cast(expr: Expr, to: Option<DataType>) -> Expr {
    let Some(data_type) = to else { return expr };
    Expr::Cast {
        kind: datafusion::sql::sqlparser::ast::CastKind::Cast,
        expr: Box::new(expr),
        data_type,
        format: None,
    }
}
