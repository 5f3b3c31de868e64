//! The node of `JOIN … FOR SYSTEM_TIME AS OF`. The optimizer moves no filter into it, which would hide versions.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, JoinType};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, Extension, Join, LogicalPlan, UserDefinedLogicalNodeCore, build_join_schema, lit,
};

use crate::functions::{AS_OF, PROCTIME};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct AsOf {
    pub left: LogicalPlan,
    pub right: LogicalPlan,
    pub time: Expr,
    pub condition: Expr,
    /// Inner or left.
    pub join_type: JoinType,
    schema: DFSchemaRef,
}

fn time_of(condition: &Expr) -> Option<&Expr> {
    match condition {
        Expr::ScalarFunction(call) if call.name() == AS_OF => call.args.first(),
        _ => None,
    }
}

/// Whether a column is `PROCTIME()`.
fn is_clock(plan: &LogicalPlan, at: usize) -> bool {
    match plan {
        LogicalPlan::Projection(it) => match it.expr[at].clone().unalias_nested().data {
            Expr::ScalarFunction(call) => call.name() == PROCTIME,
            Expr::Column(column) => {
                it.input.schema().index_of_column(&column).is_ok_and(|at| is_clock(&it.input, at))
            }
            _ => false,
        },
        LogicalPlan::SubqueryAlias(it) => is_clock(&it.input, at),
        LogicalPlan::Filter(it) => is_clock(&it.input, at),
        LogicalPlan::Window(it) => at < it.input.schema().fields().len() && is_clock(&it.input, at),
        _ => false,
    }
}

pub(super) fn is_marked(join: &Join) -> bool {
    join.filter.iter().flat_map(split_conjunction).any(|condition| time_of(condition).is_some())
}

pub(super) fn rewrite(join: Join) -> Result<LogicalPlan> {
    let conditions = Vec::from_iter(join.filter.iter().flat_map(split_conjunction));
    let time = conditions.iter().find_map(|condition| time_of(condition)).cloned().unwrap_or_default();
    let condition =
        conjunction(conditions.into_iter().filter(|condition| time_of(condition).is_none()).cloned());
    let [left, right] = [join.left, join.right].map(Arc::unwrap_or_clone);
    let condition = condition.unwrap_or_else(|| lit(true));
    let node = AsOf { left, right, time, condition, join_type: join.join_type, schema: join.schema };
    Ok(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
}

impl PartialOrd for AsOf {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for AsOf {
    fn name(&self) -> &str {
        "AsOf"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.left, &self.right]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![self.time.clone(), self.condition.clone()]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "as of {} on {}", self.time, self.condition)
    }

    fn with_exprs_and_inputs(&self, mut exprs: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let (left, right) = (inputs.remove(0), inputs.remove(0));
        let schema = Arc::new(build_join_schema(left.schema(), right.schema(), &self.join_type)?);
        Ok(Self {
            left,
            right,
            time: exprs.remove(0),
            condition: exprs.remove(0),
            join_type: self.join_type,
            schema,
        })
    }

    /// The versions' own time is needed, though the query does not name it. A `PROCTIME()` would take its watermark.
    fn necessary_children_exprs(&self, used: &[usize]) -> Option<Vec<Vec<usize>>> {
        let width = self.left.schema().fields().len();
        let (left, right): (Vec<_>, Vec<_>) = used.iter().partition(|&&column| column < width);
        let fields = self.right.schema().fields().iter().enumerate();
        let wanted = fields.filter(|(at, field)| {
            right.contains(&(at + width)) || field.data_type().is_temporal() && !is_clock(&self.right, *at)
        });
        Some(vec![left, wanted.map(|(at, _)| at).collect()])
    }
}
