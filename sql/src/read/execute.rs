//! Runs a plan with DataFusion.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use crate::logical::analyze;
use crate::row::Row;
use crate::row::arrays::to_rows;

pub(super) fn optimize(plan: LogicalPlan, options: &Arc<ConfigOptions>) -> Result<LogicalPlan> {
    let context = OptimizerContext::new_with_config_options(options.clone());
    Optimizer::new().optimize(analyze(plan, options)?, &context, |_, _| {})
}

pub(super) fn execute(plan: &LogicalPlan, options: &ConfigOptions) -> Result<Vec<Row>> {
    let config = SessionConfig::from(options.clone()).with_target_partitions(1);
    let session: SessionState = SessionStateBuilder::new().with_config(config).build();
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(plan, &session).await?;
        let mut rows = Vec::new();
        for batch in datafusion::physical_plan::collect(plan, session.task_ctx()).await? {
            rows.extend(to_rows(&batch)?);
        }
        Ok(rows)
    })
}
