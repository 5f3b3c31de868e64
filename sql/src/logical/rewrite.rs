//! Brings Flink's syntax into a form that DataFusion plans.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Query, Select,
    TableFactor, TableVersion, VisitMut, VisitorMut,
};

use crate::functions::{AS_OF, WINDOW_BOUNDS, WINDOW_KINDS, cast};
use crate::mistake::{Mistake, Result};

pub(super) fn query(query: &mut Query) -> Result<()> {
    query.visit(&mut Rewrite).break_value().map_or(Ok(()), Err)
}

struct Rewrite;

impl VisitorMut for Rewrite {
    type Break = Mistake;

    /// Equal parts of a job are worked out once anyway.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Mistake> {
        query.with.iter_mut().flat_map(|with| &mut with.cte_tables).for_each(|cte| cte.materialized = None);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Mistake> {
        if select.into.is_some() {
            return ControlFlow::Break(
                Mistake::new("SELECT cannot write").help("write INSERT INTO … SELECT").near(&["into"]),
            );
        }
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            *keys = keys.drain(..).flat_map(window_bounds).collect();
        }
        select.from.iter_mut().flat_map(|from| &mut from.joins).for_each(mark_version);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Mistake> {
        match factor {
            TableFactor::Table { version: Some(_), .. } => ControlFlow::Break(
                Mistake::new("a table has versions only on the right of a join")
                    .help("write [LEFT] JOIN t FOR SYSTEM_TIME AS OF time ON …")
                    .near(&["system_time"]),
            ),
            _ => ControlFlow::Continue(()),
        }
    }

    /// DataFusion's ranks are unsigned, and would make a decimal of any sum.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Mistake> {
        if let Expr::Function(call) = expr
            && matches!(name_of(call), "row_number" | "rank" | "dense_rank")
        {
            *expr = cast(expr.clone(), Some(DataType::BigInt(None)));
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn name_of(call: &Function) -> &str {
    call.name.0.last().and_then(|part| part.as_ident()).map_or("", |name| &name.value)
}

fn window_bounds(key: Expr) -> Vec<Expr> {
    match key {
        Expr::Function(call) if WINDOW_KINDS.contains(&name_of(&call)) => {
            let name = |bound| ObjectName::from(Ident::new(format!("{}_{bound}", name_of(&call))));
            WINDOW_BOUNDS.map(|bound| Expr::Function(Function { name: name(bound), ..call.clone() })).into()
        }
        key => vec![key],
    }
}

/// Moves the time of `FOR SYSTEM_TIME AS OF` into the join's condition.
fn mark_version(join: &mut Join) {
    use JoinOperator::{Inner, Left, LeftOuter};
    let (JoinOperator::Join(on) | Inner(on) | Left(on) | LeftOuter(on)) = &mut join.join_operator else {
        return;
    };
    let (JoinConstraint::On(on), TableFactor::Table { version, .. }) = (on, &mut join.relation) else {
        return;
    };
    let Some(TableVersion::ForSystemTimeAsOf(time)) = version.clone() else { return };
    let args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(time))];
    let marker = Expr::Function(Function {
        name: Ident::with_quote('"', AS_OF).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    });
    *on = Expr::BinaryOp { left: Box::new(on.clone()), op: BinaryOperator::And, right: Box::new(marker) };
    *version = None;
}
