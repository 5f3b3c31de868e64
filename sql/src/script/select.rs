//! A bare `SELECT`, which is printed at the end of a run.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::script::{Script, Target, schema_of};
use crate::logical::analyze;
use crate::mistake::Result;
use crate::plan::{Leaf, Op, Query};

pub(super) fn add(script: &mut Script, span: Span, plan: LogicalPlan) -> Result<()> {
    let plan = if reads_only_views(&plan) { plan } else { over_a_view(script, span, &plan, None)? };
    analyze(plan.clone(), &script.planner.options)?;
    script.selects.push(plan);
    Ok(())
}

/// Whether DataFusion can run it by itself, over what is stored.
pub(crate) fn reads_only_views(plan: &LogicalPlan) -> bool {
    let visited = plan.apply_with_subqueries(|plan| {
        let is_batch = match plan {
            LogicalPlan::TableScan(scan) => {
                Leaf::of(&*scan.source).is_none_or(|leaf| matches!(leaf.plan.op, Op::View(_)))
            }
            plan => !matches!(plan, LogicalPlan::Extension(_)),
        };
        Ok(if is_batch { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    });
    matches!(visited, Ok(TreeNodeRecursion::Continue))
}

/// Whether it ends in an `ORDER BY`.
pub(crate) fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Limit(_) => is_sorted(plan.inputs()[0]),
        plan => matches!(plan, LogicalPlan::Sort(_)),
    }
}

/// Keeps all but the query's last `ORDER BY` in a view. With a `LIMIT`, that holds only the first rows.
fn over_a_view(
    script: &mut Script,
    span: Span,
    plan: &LogicalPlan,
    mut first: Option<usize>,
) -> Result<LogicalPlan> {
    if !is_sorted(plan) {
        return view_of(script, span, plan.clone());
    }
    if let LogicalPlan::Limit(limit) = plan
        && let (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
    {
        first = Some(skip.saturating_add(fetch));
    }
    let input = match (plan, first) {
        (LogicalPlan::Sort(_), Some(_)) => {
            view_of(script, span, LogicalPlanBuilder::from(plan.clone()).limit(0, first)?.build()?)?
        }
        (LogicalPlan::Sort(sort), None) => view_of(script, span, LogicalPlan::clone(&sort.input))?,
        _ => over_a_view(script, span, plan.inputs()[0], first)?,
    };
    Ok(plan.with_new_exprs(plan.expressions(), vec![input])?)
}

fn view_of(script: &mut Script, span: Span, plan: LogicalPlan) -> Result<LogicalPlan> {
    let schema = Arc::clone(plan.schema());
    let plan = script.over_streams(plan)?.plan;
    let name = format!("select {:032x}", plan.id);
    let query =
        Query { schema: schema_of(&Vec::from_iter((0..plan.width()).map(|at| at.to_string())), &plan), plan };
    let view = script.materialize(&name, span, Target::Select, query)?;
    let columns = view.schema().columns().into_iter().zip(schema.iter());
    let columns =
        Vec::from_iter(columns.map(|(column, (table, field))| {
            Expr::Column(column).alias_qualified(table.cloned(), field.name())
        }));
    Ok(LogicalPlanBuilder::from(view).project(columns)?.build()?)
}
