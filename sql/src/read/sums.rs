//! Sums of integers that fail as a job's do. DataFusion's wrap around.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast};

/// Adds them up as decimals, and casts the result back. The plan's types must have been coerced.
pub(super) fn check(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let (input, output, names) =
        (merge_schema(&plan.inputs()), plan.schema().clone(), NamePreserver::new(&plan));
    let widen = |mut expr: Expr| {
        let arguments = match &mut expr {
            Expr::AggregateFunction(call) if call.func.name() == "sum" => &mut call.params.args[..],
            Expr::WindowFunction(call) if call.fun.name() == "sum" => &mut call.params.args[..],
            _ => &mut [],
        };
        match arguments {
            [summand] if summand.get_type(&input)?.is_integer() => {
                *summand = cast(summand.clone(), DataType::Decimal128(38, 0));
                Ok(Transformed::yes(expr))
            }
            _ => Ok(Transformed::no(expr)),
        }
    };
    let widened = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(&widen)?.update_data(|expr| name.restore(expr)))
    })?;
    if !widened.transformed {
        return Ok(widened);
    }
    let plan = widened.data.recompute_schema()?;
    let columns = plan.schema().fields().iter().zip(output.iter()).map(|(wide, (table, field))| {
        let column = Expr::from((table, field));
        if wide.data_type() == field.data_type() {
            return column;
        }
        cast(column, field.data_type().clone()).alias_qualified(table.cloned(), field.name())
    });
    let columns = Vec::from_iter(columns);
    Ok(Transformed::yes(LogicalPlanBuilder::from(plan).project(columns)?.build()?))
}
