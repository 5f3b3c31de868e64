//! `CROSS JOIN UNNEST(t.items)`, which DataFusion plans and cannot run.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, NullHandling, UnnestOptions};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, lit};

use crate::mistake::{Mistake, Result};

const ITEM: &str = "ITEM";

/// What a side of a join unnests, if that is all it does.
fn list_of(mut plan: &LogicalPlan) -> Option<&[Expr]> {
    let mut is_lateral = false;
    loop {
        plan = match plan {
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::Projection(it)
                if it.expr.iter().all(|expr| expr.clone().unalias_nested().data.try_as_col().is_some()) =>
            {
                &it.input
            }
            LogicalPlan::Subquery(subquery) => {
                is_lateral = true;
                &subquery.subquery
            }
            LogicalPlan::Unnest(unnest) => {
                let LogicalPlan::Projection(lists) = &*unnest.input else { return None };
                return (is_lateral && matches!(*lists.input, LogicalPlan::EmptyRelation(_)))
                    .then_some(&lists.expr);
            }
            _ => return None,
        };
    }
}

pub(super) fn rewrite(join: Join) -> Result<LogicalPlan> {
    let Some(lists) = list_of(&join.right) else { return Ok(LogicalPlan::Join(join)) };
    let refuse = |message: &str, help: &str| Err(Mistake::new(message).help(help).near(&["unnest"]));
    let ([list], [item]) = (lists, &join.right.schema().columns()[..]) else {
        return refuse("UNNEST takes one array", "write one CROSS JOIN UNNEST for each");
    };
    let condition = join.filter.clone().filter(|condition| *condition != lit(true));
    let null_handling = match (join.join_type, &condition) {
        (JoinType::Inner, _) => NullHandling::Drop,
        (JoinType::Left, None) => NullHandling::PreserveAndExpandEmpty,
        _ => {
            return refuse(
                "an outer join with UNNEST takes no condition",
                "write LEFT JOIN UNNEST(…) ON TRUE",
            );
        }
    };
    let list = list.clone().unalias().transform(|expr| match expr {
        Expr::OuterReferenceColumn(_, column) => Ok(Transformed::yes(Expr::Column(column))),
        expr => Ok(Transformed::no(expr)),
    })?;
    let with =
        |last: Expr| Vec::from_iter(join.left.schema().columns().into_iter().map(Expr::Column).chain([last]));
    let column = Column::new_unqualified(ITEM);
    let plan = LogicalPlanBuilder::from(join.left.clone())
        .project(with(list.data.alias(ITEM)))?
        .unnest_column_with_options(column.clone(), UnnestOptions { null_handling, recursions: Vec::new() })?
        .project(with(Expr::Column(column).alias_qualified(item.relation.clone(), item.name())))?;
    Ok(condition.into_iter().try_fold(plan, LogicalPlanBuilder::filter)?.build()?)
}
