//! Flink's older spelling of windows, `GROUP BY TUMBLE(time, …)`.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use super::windows::{BOUNDS, WindowKind, Windowing};
use crate::functions::{WINDOW_BOUNDS, WINDOW_KINDS};
use crate::mistake::{Mistake, Result};

/// Of `TUMBLE_START(…)` and the like: the kind, which bound, and the arguments.
fn bound_of(key: &Expr) -> Option<(&str, usize, &[Expr])> {
    let Expr::ScalarFunction(call) = key else { return None };
    let (kind, bound) = call.name().split_once('_').filter(|(kind, _)| WINDOW_KINDS.contains(kind))?;
    Some((kind, WINDOW_BOUNDS.iter().position(|known| *known == bound)?, &call.args))
}

pub(super) fn rewrite(aggregate: Aggregate) -> Result<LogicalPlan> {
    let mut bounds = aggregate.group_expr.iter().filter_map(bound_of);
    let Some((name, _, arguments @ [time, intervals @ ..])) = bounds.next() else {
        return Ok(LogicalPlan::Aggregate(aggregate));
    };
    if bounds.any(|other| (other.0, other.2) != (name, arguments)) {
        return Err(Mistake::new("a query groups by one window")
            .help("put the other in a query over this one")
            .near(&[name]));
    }
    let kind = WindowKind::new(name, intervals)?;
    let others = aggregate.group_expr.iter().filter(|key| bound_of(key).is_none() && name == "session");
    let input =
        Windowing::plan(LogicalPlan::clone(&aggregate.input), kind, time.clone(), others.cloned().collect())?;
    let keys = aggregate.group_expr.iter().map(|key| match bound_of(key) {
        Some((_, bound, _)) => {
            Expr::Column(Column::new_unqualified(BOUNDS[bound])).alias(key.schema_name().to_string())
        }
        None => key.clone(),
    });
    Ok(LogicalPlan::Aggregate(Aggregate::try_new(
        Arc::new(input),
        keys.collect(),
        aggregate.aggr_expr.clone(),
    )?))
}
