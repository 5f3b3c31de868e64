//! Functions that are written in SQL. A call is replaced by the function's body.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, VisitMut,
    visit_expressions_mut,
};

use crate::mistake::{Mistake, Result};
use crate::syntax::{FunctionDefinition, limits, parse_expression};

/// Flink's names. The parameters are `a`, `b` and `c`.
const BUILT_IN: [(&str, usize, &str); 16] = [
    ("mod", 2, "a % b"),
    ("if", 3, "CASE WHEN a THEN b ELSE c END"),
    ("year", 1, "date_part('year', a)"),
    ("quarter", 1, "date_part('quarter', a)"),
    ("month", 1, "date_part('month', a)"),
    ("week", 1, "date_part('week', a)"),
    ("dayofyear", 1, "date_part('doy', a)"),
    ("dayofmonth", 1, "date_part('day', a)"),
    ("dayofweek", 1, "date_part('dow', a) + 1"),
    ("hour", 1, "date_part('hour', a)"),
    ("minute", 1, "date_part('minute', a)"),
    ("second", 1, "date_part('second', a)"),
    ("regexp", 2, "regexp_like(a, b)"),
    ("unix_timestamp", 1, "to_unixtime(a)"),
    (
        "to_timestamp_ltz",
        2,
        "to_timestamp_millis(CASE b WHEN 0 THEN a * 1000 WHEN 3 THEN a WHEN 6 THEN a / 1000 ELSE a / 0 END)",
    ),
    ("approx_count_distinct", 1, "count(DISTINCT a)"),
];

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
            let Expr::Function(call) = expr else { return ControlFlow::Continue(()) };
            match self.body_of(call, &mut expressions) {
                Ok(Some(body)) => *expr = body,
                Ok(None) => {}
                Err(mistake) => return ControlFlow::Break(mistake),
            }
            ControlFlow::Continue(())
        });
        expanded.break_value().map_or(Ok(()), Err)
    }

    fn find(&self, name: &str) -> Result<Option<Macro>> {
        let built_in = BUILT_IN.iter().find(|(known, ..)| *known == name).map(|&(_, count, body)| {
            let parameters = ["a", "b", "c"][..count].iter().map(|&name| (name.to_owned(), None)).collect();
            Ok(Macro { parameters, returns: None, body: parse_expression(body)? })
        });
        self.0.get(name).cloned().map(Ok).or(built_in).transpose()
    }

    /// `expressions` counts what has been written out so far.
    fn body_of(&self, call: &Function, expressions: &mut usize) -> Result<Option<Expr>> {
        let Some(name) = call.name.0.last().and_then(|part| part.as_ident()) else { return Ok(None) };
        let Some(Macro { parameters, returns, mut body }) = self.find(&name.value)? else { return Ok(None) };
        let arguments = plain_arguments(call)
            .filter(|arguments| arguments.len() == parameters.len())
            .ok_or_else(|| {
                let count = parameters.len();
                Mistake::new(format_args!(
                    "{} takes {count} plain argument(s), and no OVER or FILTER",
                    name.value
                ))
                .at(name.span)
            })?;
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
            let message =
                format!("written out, the functions have more than {} expressions", limits::EXPRESSIONS);
            return Err(Mistake::new(message).at(name.span));
        }
        Ok(Some(cast(body, returns)))
    }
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
