//! Which of DataFusion's passes a job goes through.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Volatility};
use datafusion::optimizer::{Analyzer, Optimizer, OptimizerContext};
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::functions::{AS_OF, PROCTIME, check_arithmetic, check_pattern};
use crate::mistake::{Mistake, Result, span_of};

/// They decide what a job stores, so a rule that a later DataFusion adds is not taken by itself.
/// `eliminate_join` is left out: it makes semi joins of joins with a time bound, and those never forget a row.
const RULES: [&str; 14] = [
    "rewrite_set_comparison",
    "optimize_unions",
    "simplify_expressions",
    "replace_distinct_aggregate",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "decorrelate_lateral_join",
    "extract_equijoin_predicate",
    "eliminate_duplicated_expr",
    "eliminate_filter",
    "eliminate_cross_join",
    "eliminate_outer_join",
    "push_down_filter",
    "optimize_projections",
];

/// Coerces the types, and has arithmetic fail where it would wrap around.
pub(crate) fn analyze(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let coerced = Analyzer::new().execute_and_check(plan.clone(), options, |_, _| {});
    Ok(check_arithmetic(coerced.map_err(|cause| Mistake::from(cause).at(first_mistyped(&plan)))?)?)
}

/// The place of a column in the first expression that has no type. The analyzer's errors have none.
fn first_mistyped(plan: &LogicalPlan) -> Span {
    let mut found = None;
    let _ = plan.apply_with_subqueries(|plan| {
        let schema = merge_schema(&plan.inputs());
        plan.apply_expressions(|expr| {
            expr.apply(|part| {
                let is_mistyped = |expr: &Expr| expr.get_type(&schema).is_err();
                let mut is_innermost = is_mistyped(part);
                part.apply_children(|child| {
                    is_innermost &= !is_mistyped(child);
                    Ok(TreeNodeRecursion::Continue)
                })?;
                if is_innermost {
                    found = part.column_refs().iter().filter_map(|column| column.spans().first()).min();
                }
                Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
            })
        })
    });
    found.map_or(Span::empty(), span_of)
}

/// For a query over streams.
pub(crate) fn optimize(plan: LogicalPlan, options: &Arc<ConfigOptions>) -> Result<LogicalPlan> {
    plan.apply_with_subqueries(|plan| plan.apply_expressions(|expr| expr.apply(|expr| Ok(check(expr)?))))?;
    let rules = Optimizer::new().rules.into_iter().filter(|rule| RULES.contains(&rule.name()));
    let context = OptimizerContext::new_with_config_options(options.clone()).with_max_passes(8);
    Ok(Optimizer::with_rules(rules.collect()).optimize(analyze(plan, options)?, &context, |_, _| {})?)
}

/// Refuses what the optimizer would turn into a wrong answer.
fn check(expr: &Expr) -> Result<TreeNodeRecursion> {
    match expr {
        Expr::ScalarFunction(call) if ![PROCTIME, AS_OF].contains(&call.name()) => {
            // Some functions are called stable only because they read a setting.
            let reads_clock = matches!(call.name(), "now" | "current_date" | "current_time");
            if reads_clock || call.func.signature().volatility == Volatility::Volatile {
                return Err(Mistake::new(format_args!("{}() can give two results for one row", call.name()))
                    .help("for the time at which a row is read, write PROCTIME(); TUMBLE_START and the like need their GROUP BY")
                    .near(&[call.name(), "current_timestamp"]));
            }
            check_pattern(call).map_err(|cause| Mistake::from(cause).near(&[call.name()]))?;
        }
        Expr::ScalarSubquery(it)
            if it.outer_ref_columns.is_empty() && it.subquery.max_rows().is_none_or(|rows| rows > 1) =>
        {
            let mistake = Mistake::new("this subquery could give several rows")
                .help("aggregate it, or add ORDER BY … LIMIT 1");
            return Err(mistake.near(&["(select"]));
        }
        Expr::Placeholder(parameter) => {
            return Err(
                Mistake::new(format_args!("a job has no parameter {}", parameter.id)).near(&[&parameter.id])
            );
        }
        _ => {}
    }
    Ok(TreeNodeRecursion::Continue)
}
