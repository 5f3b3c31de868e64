//! `TABLE(TUMBLE(TABLE t, DESCRIPTOR(time), …))` and the like.

use datafusion::common::Column;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, TableFactor};

use super::rewrite::{name_of, no_table_function};
use super::windows::{BOUNDS, WindowKind, Windowing};
use crate::functions::WINDOW_KINDS;
use crate::mistake::{Mistake, Result};

const COLUMNS: [&str; 3] = ["window_start", "window_end", "window_time"];
/// The order of arguments that are given by name.
const PARAMETERS: [&str; 7] = ["data", "timecol", "slide", "step", "size", "gap", "offset"];

#[derive(Debug)]
pub(super) struct WindowFunctions;

impl RelationPlanner for WindowFunctions {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        let (name, arguments, alias) = match &relation {
            TableFactor::TableFunction { expr: ast::Expr::Function(call), alias }
                if let FunctionArguments::List(list) = &call.args =>
            {
                (name_of(call).to_owned(), &list.args, alias)
            }
            TableFactor::Table { name, args: Some(list), alias, .. } => (name.to_string(), &list.args, alias),
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        if !WINDOW_KINDS.contains(&&*name) {
            return Err(no_table_function(&name).into());
        }
        let plan = plan(&name, arguments, context)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

fn plan(
    name: &str,
    arguments: &[FunctionArg],
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let malformed = || {
        Mistake::new("a window takes a table, its time column, and intervals")
            .help("write TABLE(TUMBLE(TABLE orders, DESCRIPTOR(time), INTERVAL '1' MINUTE))")
            .near(&[name])
    };
    let arguments = in_order(arguments).ok_or_else(malformed)?;
    let [table, time, intervals @ ..] = &arguments[..] else { return Err(malformed()) };
    let (table, keys) = match table {
        ast::Expr::Tuple(parts) => parts.split_first().ok_or_else(malformed)?,
        table => (*table, &[][..]),
    };
    let input = context.plan(factor(table).ok_or_else(malformed)?)?;
    let time = match time {
        ast::Expr::Function(call)
            if name_of(call) == "descriptor"
                && let FunctionArguments::List(list) = &call.args =>
        {
            *in_order(&list.args)
                .filter(|columns| columns.len() == 1)
                .ok_or_else(malformed)?
                .first()
                .ok_or_else(malformed)?
        }
        time => time,
    };
    let mut expr = |sql: &ast::Expr| Ok(context.sql_to_expr(sql.clone(), input.schema())?);
    let kind = WindowKind::new(name, &intervals.iter().map(|sql| expr(sql)).collect::<Result<Vec<_>>>()?)?;
    let (time, keys) = (expr(time)?, keys.iter().map(expr).collect::<Result<_>>()?);
    // In a window of windows, the new bounds take the place of the old.
    let kept = input
        .schema()
        .columns()
        .into_iter()
        .filter(|column| !COLUMNS.contains(&column.name()))
        .map(Expr::Column);
    let bounds = BOUNDS
        .iter()
        .zip(COLUMNS)
        .map(|(&bound, name)| Expr::Column(Column::new_unqualified(bound)).alias(name));
    let columns = Vec::from_iter(kept.chain(bounds));
    Ok(LogicalPlanBuilder::from(Windowing::plan(input, kind, time, keys)?).project(columns)?.build()?)
}

fn in_order(arguments: &[FunctionArg]) -> Option<Vec<&ast::Expr>> {
    let ranked = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some((0, expr)),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
            Some((PARAMETERS.iter().position(|known| *known == name.value)?, expr))
        }
        _ => None,
    });
    let mut ranked: Vec<_> = ranked.collect::<Option<_>>()?;
    ranked.sort_by_key(|(rank, _)| *rank);
    Some(ranked.into_iter().map(|(_, expr)| expr).collect())
}

fn factor(table: &ast::Expr) -> Option<TableFactor> {
    match table {
        ast::Expr::Subquery(query) => {
            Some(TableFactor::Derived { lateral: false, subquery: query.clone(), alias: None, sample: None })
        }
        ast::Expr::Identifier(name) => Some(TableFactor::Table {
            name: name.clone().into(),
            alias: None,
            args: None,
            with_hints: Vec::new(),
            version: None,
            with_ordinality: false,
            partitions: Vec::new(),
            json_path: None,
            sample: None,
            index_hints: Vec::new(),
        }),
        _ => None,
    }
}
