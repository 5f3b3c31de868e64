//! Brings Flink's syntax into a form that DataFusion plans.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Query, Select,
    SelectItem, SetExpr, SetOperator, SetQuantifier, TableFactor, TableVersion, TableWithJoins, Value,
    VisitMut, VisitorMut, visit_expressions_mut,
};

use super::unnest;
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
        if query.with.as_ref().is_some_and(|with| with.recursive) {
            let mistake = Mistake::new("a RECURSIVE query cannot be kept current").near(&["recursive"]);
            return ControlFlow::Break(mistake.help("write a JOIN for each level"));
        }
        query.with.iter_mut().flat_map(|with| &mut with.cte_tables).for_each(|cte| cte.materialized = None);
        check_copies(&query.body).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Mistake> {
        if select.into.is_some() {
            return ControlFlow::Break(
                Mistake::new("SELECT cannot write").help("write INSERT INTO … SELECT").near(&["into"]),
            );
        }
        name_fields(select);
        name_repeats(&mut select.projection);
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            *keys = keys.drain(..).flat_map(window_bounds).collect();
        }
        select.from.iter_mut().flat_map(|from| &mut from.joins).for_each(mark_version);
        select
            .from
            .iter_mut()
            .flat_map(|from| &mut from.joins)
            .for_each(|join| plain_unnest(&mut join.relation));
        select.from.iter_mut().for_each(|from| plain_unnest(&mut from.relation));
        unnest::bracket(&mut select.from);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Mistake> {
        match factor {
            TableFactor::Table { version: Some(_), .. } => ControlFlow::Break(
                Mistake::new("a table has versions only on the right of a join")
                    .help("write [LEFT] JOIN t FOR SYSTEM_TIME AS OF time ON …")
                    .near(&["system_time"]),
            ),
            TableFactor::NestedJoin { table_with_joins, .. } => {
                table_with_joins.joins.iter_mut().for_each(mark_version);
                ControlFlow::Continue(())
            }
            TableFactor::MatchRecognize { .. } => ControlFlow::Break(
                Mistake::new("there is no MATCH_RECOGNIZE")
                    .help("compare each row with its LAG, or use the library's patterns from Rust")
                    .near(&["match_recognize"]),
            ),
            TableFactor::Function { name, .. } => ControlFlow::Break(no_table_function(&name.to_string())),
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

/// `SELECT bid.price` gives a column `price`, also where `bid` is a `ROW` and not a table.
fn name_fields(select: &mut Select) {
    fn tables(from: &TableWithJoins, names: &mut HashSet<String>) {
        for factor in from.joins.iter().map(|join| &join.relation).chain([&from.relation]) {
            match factor {
                TableFactor::Table { name, alias: None, .. } => {
                    names.extend(name.0.last().and_then(|it| Some(it.as_ident()?.value.clone())))
                }
                TableFactor::NestedJoin { table_with_joins, alias: None } => tables(table_with_joins, names),
                TableFactor::Table { alias, .. }
                | TableFactor::Derived { alias, .. }
                | TableFactor::TableFunction { alias, .. }
                | TableFactor::Function { alias, .. }
                | TableFactor::UNNEST { alias, .. }
                | TableFactor::NestedJoin { alias, .. } => {
                    names.extend(alias.iter().map(|it| it.name.value.clone()))
                }
                _ => {}
            }
        }
    }
    let (mut known, mut uses) = (HashSet::new(), HashMap::<String, usize>::new());
    select.from.iter().for_each(|from| tables(from, &mut known));
    for item in &select.projection {
        let name = match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name))
            | SelectItem::ExprWithAlias { alias: name, .. } => Some(name),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) => path.last(),
            _ => None,
        };
        name.into_iter().for_each(|name| *uses.entry(name.value.clone()).or_default() += 1);
    }
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(path)) = &*item
            && let [.., parent, field] = &path[..]
            && (!known.contains(&parent.value) || path.len() > 2 && known.contains(&path[0].value))
            && uses[&field.value] == 1
        {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: field.clone() };
        }
    }
}

/// DataFusion names a column after its expression, less any casts, and refuses two of one name. So `SELECT a, a` and
/// `SELECT NULL, NULL` get Flink's names for the repeats.
fn name_repeats(items: &mut [SelectItem]) {
    let bare_name = |expr: &Expr| match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(names) => Some(names.last()?.value.clone()),
        _ => None,
    };
    let unnamed =
        |item: &SelectItem| if let SelectItem::UnnamedExpr(expr) = item { bare_name(expr) } else { None };
    let (columns, mut seen) =
        (HashSet::<String>::from_iter(items.iter().filter_map(unnamed)), HashSet::new());
    for (at, item) in items.iter_mut().enumerate() {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let mut named = expr.clone();
        let _ = visit_expressions_mut(&mut named, |part| {
            if let Expr::Cast { expr: inner, .. } | Expr::Nested(inner) = part {
                *part = std::mem::replace(inner, Expr::value(Value::Null));
            }
            ControlFlow::<()>::Continue(())
        });
        let hides_column =
            bare_name(expr).is_none() && bare_name(&named).is_some_and(|it| columns.contains(&it));
        if hides_column || !seen.insert(named.to_string()) {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::new(format!("expr${at}")) };
        }
    }
}

/// DataFusion plans `EXCEPT ALL` and `INTERSECT ALL` as joins that do not count copies.
fn check_copies(body: &SetExpr) -> Result<()> {
    let SetExpr::SetOperation { left, op, set_quantifier, right } = body else { return Ok(()) };
    if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
        return Err(Mistake::new(format_args!("there is no {op} ALL"))
            .help("leave out ALL, or join the COUNT(*) of each row on the two sides")
            .near(&[&op.to_string()]));
    }
    check_copies(left).and(check_copies(right))
}

pub(super) fn name_of(call: &Function) -> &str {
    call.name.0.last().and_then(|part| part.as_ident()).map_or("", |name| &name.value)
}

pub(super) fn no_table_function(name: &str) -> Mistake {
    Mistake::new(format_args!("there is no table function '{name}'"))
        .help("there are TUMBLE, HOP, CUMULATE, SESSION and UNNEST")
        .near(&[name])
}

/// `UNNEST` is lateral whether or not it says so.
fn plain_unnest(factor: &mut TableFactor) {
    if let TableFactor::Function { name, args, alias, with_ordinality, .. } = factor
        && name.to_string() == "unnest"
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(list))] = &args[..]
    {
        *factor = TableFactor::UNNEST {
            alias: alias.take(),
            array_exprs: vec![list.clone()],
            with_offset: false,
            with_offset_alias: None,
            with_ordinality: *with_ordinality,
        };
    }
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
