//! `DISTINCT ON`, as the first row of each partition. DataFusion would take each column's first value by itself, and so
//! could mix two rows that tie.

use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{DistinctOn, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, lit};

pub(super) fn rewrite(distinct: DistinctOn) -> Result<LogicalPlan> {
    let DistinctOn { on_expr, select_expr, sort_expr, input, schema } = distinct;
    let order = sort_expr.iter().flatten().filter(|sort| !on_expr.contains(&sort.expr)).cloned().collect();
    let numbered = LogicalPlanBuilder::from(input)
        .window([row_number().order_by(order).partition_by(on_expr).build()?])?;
    let number = numbered.schema().columns().pop().map(Expr::Column).unwrap_or_default();
    let firsts =
        sort_expr.into_iter().try_fold(numbered.filter(number.eq(lit(1_u64)))?, LogicalPlanBuilder::sort)?;
    let columns = select_expr.into_iter().zip(schema.iter());
    firsts
        .project(
            columns
                .map(|(expr, (table, field))| expr.unalias().alias_qualified(table.cloned(), field.name())),
        )?
        .build()
}
