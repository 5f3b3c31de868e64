//! Runs a plan: reads its views in one call, and has DataFusion do the rest on this thread.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, TableSource};
use datafusion::optimizer::Optimizer;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use leister::{Answer, Client, Topology};

use super::failure::{Cause, Failure, Result};
use super::fetch::{self, Fetch, Part};
use super::limits::Watch;
use super::{guards, keys, sums};
use crate::logical::Planner;
use crate::mistake::Mistake;
use crate::plan::{Leaf, Op};
use crate::row::arrays::to_rows;
use crate::row::{Cells, Direction, Row};
use crate::stream::View;

/// All that a query needs which only filters, sorts and cuts one view.
const SIMPLE_RULES: [&str; 5] = [
    "simplify_expressions",
    "eliminate_filter",
    "push_down_limit",
    "push_down_filter",
    "optimize_projections",
];
/// Most of the others are for files and for several threads.
const PHYSICAL_RULES: [&str; 4] =
    ["OutputRequirements", "join_selection", "EnsureRequirements", "CombinePartialFinalAggregate"];
/// How often a query that only waits looks whether it was given up.
const TICK: Duration = Duration::from_millis(20);

/// Stands for rows that are yet to be read.
struct Stored {
    /// Of the view, and once the plan is optimized, of the scan.
    number: usize,
    schema: SchemaRef,
}

impl Stored {
    fn of(scan: &TableScan) -> Option<&Self> {
        (&*scan.source as &dyn Any).downcast_ref()
    }
}

impl TableSource for Stored {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>, DataFusionError> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }
}

pub(super) struct Executor {
    names: Vec<String>,
    views: Vec<View>,
    fetch: Option<Fetch>,
    simple: SessionState,
    general: SessionState,
}

fn session(planner: &Planner, is_simple: bool) -> SessionState {
    let mut config = SessionConfig::from((*planner.options).clone()).with_target_partitions(1);
    let options = config.options_mut();
    options.catalog.create_default_catalog_and_schema = false;
    options.execution.sort_spill_reservation_bytes = 0;
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = true;
    options.optimizer.max_passes = if is_simple { 1 } else { 3 };
    let (mut logical, mut physical) = (Optimizer::new().rules, PhysicalOptimizer::new().rules);
    logical.retain(|rule| !is_simple || SIMPLE_RULES.contains(&rule.name()));
    physical.retain(|rule| !is_simple && PHYSICAL_RULES.contains(&rule.name()));
    // `DISTINCT ON` becomes this.
    let first_value = Vec::from_iter(planner.functions.aggregate.get("first_value").cloned());
    let session = SessionStateBuilder::new().with_config(config).with_aggregate_functions(first_value);
    session.with_optimizer_rules(logical).with_physical_optimizer_rules(physical).build()
}

fn is_simple(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{EmptyRelation, Filter, Limit, Projection, Sort, SubqueryAlias, TableScan};
    let visited = plan.apply_with_subqueries(|plan| {
        Ok(match plan {
            EmptyRelation(_) | Filter(_) | Limit(_) | Projection(_) | Sort(_) | SubqueryAlias(_)
            | TableScan(_) => TreeNodeRecursion::Continue,
            _ => TreeNodeRecursion::Stop,
        })
    });
    matches!(visited, Ok(TreeNodeRecursion::Continue))
}

/// Sorts as `ORDER BY` all columns would.
pub(super) fn order_of(row: Cells<'_>) -> Row {
    Row::build(|out| row.raw().for_each(|cell| Direction::default().write(cell, out)))
}

/// A plan that is ready to run.
pub(super) struct Optimized {
    plan: LogicalPlan,
    session: SessionState,
    /// Each with the number of its view.
    scans: Vec<(usize, TableScan)>,
}

impl Executor {
    /// Adds its function to the topology.
    pub(super) fn new(planner: &Planner, views: &BTreeMap<String, View>, topology: &Topology) -> Self {
        let (names, views): (_, Vec<_>) = views.clone().into_iter().unzip();
        let fetch = fetch::add_function(topology, &views);
        Self { names, views, fetch, simple: session(planner, true), general: session(planner, false) }
    }

    /// The plan must have been analyzed.
    pub(super) fn optimize(&self, plan: LogicalPlan) -> Result<Optimized> {
        let mut session = if is_simple(&plan) { self.simple.clone() } else { self.general.clone() };
        session.mark_start_execution();
        let plan = plan.transform_up_with_subqueries(|plan| {
            let LogicalPlan::TableScan(mut scan) = plan else { return sums::check(plan) };
            if let Some(Op::View(name)) = Leaf::of(&*scan.source).map(|leaf| &leaf.plan.op)
                && let Ok(view) = self.names.binary_search(name)
            {
                scan.source = Arc::new(Stored { number: view, schema: scan.source.schema() });
            }
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        })?;
        let plan = session.optimizer().optimize(plan.data, &session, |_, _| {})?;
        let mut scans = Vec::new();
        let plan = plan.transform_up_with_subqueries(|plan| {
            let LogicalPlan::TableScan(mut scan) = plan else { return Ok(Transformed::no(plan)) };
            if let Some(&Stored { number: view, .. }) = Stored::of(&scan) {
                scan.source = Arc::new(Stored { number: scans.len(), schema: scan.source.schema() });
                scans.push((view, scan.clone()));
            }
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        })?;
        Ok(Optimized { plan: plan.data, session, scans })
    }

    /// How each view is read, and then the plan.
    pub(super) fn explain(&self, optimized: &Optimized) -> Vec<String> {
        let reads = optimized.scans.iter().map(|(view, scan)| {
            let name = &self.names[*view];
            match (keys::prefixes(&self.views[*view], &scan.filters).map(|it| it.len()), scan.fetch) {
                (Some(1), _) => format!("look up 1 key in {name}"),
                (Some(keys), _) => format!("look up {keys} keys in {name}"),
                (None, Some(rows)) => format!("scan {name} for {rows} rows"),
                (None, None) => format!("scan {name}"),
            }
        });
        reads.chain(optimized.plan.display_indent().to_string().lines().map(str::to_owned)).collect()
    }

    /// With `is_repeatable`, the result does not depend on how the rows are spread over workers.
    pub(super) fn run(
        &self,
        client: &Client,
        optimized: Optimized,
        watch: &Arc<Watch>,
        is_repeatable: bool,
    ) -> Result<Answer<Vec<Row>>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let given_up = async {
            loop {
                watch.check()?;
                tokio::time::sleep(TICK).await;
            }
        };
        let answer = runtime.map_err(DataFusionError::from)?.block_on(async {
            tokio::select! {
                biased;
                answer = self.answer(client, optimized, watch, is_repeatable) => answer,
                failure = given_up => failure,
            }
        });
        answer.map_err(|failure| watch.check().err().unwrap_or(failure))
    }

    async fn answer(
        &self,
        client: &Client,
        Optimized { plan, session, scans }: Optimized,
        watch: &Arc<Watch>,
        is_repeatable: bool,
    ) -> Result<Answer<Vec<Row>>> {
        let limits = watch.limits;
        let failure = |error: DataFusionError| match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => limits.past_memory(),
            _ => Failure::from(error),
        };
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let resources = RuntimeEnvBuilder::new().with_disk_manager_builder(no_disk);
        let resources = resources.with_memory_limit(limits.bytes, 1.0).build_arc()?;
        let memory = MemoryConsumer::new("rows").register(&resources.memory_pool);

        let Answer { value: chunks, txid, .. } = self.fetch(client, &scans, watch, is_repeatable).await?;
        let mut tables = Vec::new();
        for ((_, scan), chunks) in scans.iter().zip(chunks) {
            let schema = scan.projected_schema.inner();
            let batches = to_batches(chunks, schema, &memory, is_repeatable).map_err(failure)?;
            tables.push(provider_as_source(Arc::new(MemTable::try_new(schema.clone(), vec![batches])?)));
        }
        let plan = plan.transform_up_with_subqueries(|plan| match plan {
            LogicalPlan::TableScan(scan) if Stored::of(&scan).is_some() => {
                let source = tables[Stored::of(&scan).map_or(0, |it| it.number)].clone();
                let scan = TableScan { source, projection: None, filters: Vec::new(), ..scan };
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            plan => Ok(guards::watch_join(plan, watch)),
        })?;
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(&plan.data, &session).await;
        // Each step then lets the watch be checked, however many rows it makes of few.
        let pausing =
            |step| Ok(Transformed::yes(Arc::new(CooperativeExec::new(step)) as Arc<dyn ExecutionPlan>));
        let plan = plan.map_err(failure)?.transform_up(pausing)?.data;
        let (config, id) = (session.config().clone(), String::new());
        let (scalar, higher, aggregate, window) =
            (HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new());
        let task = TaskContext::new(None, id, config, scalar, higher, aggregate, window, resources);

        let (mut batches, mut rows) = (execute_stream(plan, Arc::new(task)).map_err(failure)?, Vec::new());
        while let Some(batch) = batches.next().await {
            let batch = batch.map_err(failure)?;
            if rows.len() + batch.num_rows() > limits.rows {
                return Err(limits.past_rows());
            }
            let more = to_rows(&batch).map_err(|error| Cause::Value.with(Mistake::new(error)))?;
            memory
                .try_grow(more.iter().map(|row| size_of::<Row>() + row.bytes().len()).sum())
                .map_err(failure)?;
            rows.extend(more);
        }
        Ok(Answer::new(rows, txid))
    }

    /// The chunks of each scan.
    async fn fetch(
        &self,
        client: &Client,
        scans: &[(usize, TableScan)],
        watch: &Arc<Watch>,
        is_repeatable: bool,
    ) -> Result<Answer<Vec<Vec<Row>>>> {
        let (mut parts, mut chunks) = (Vec::new(), vec![Vec::new(); scans.len()]);
        for (number, (view, scan)) in scans.iter().enumerate() {
            let width = scan.projected_schema.fields().len();
            let columns = scan.projection.clone().unwrap_or_else(|| Vec::from_iter(0..width));
            let wanted = scan.fetch.filter(|_| !is_repeatable && scan.filters.is_empty());
            let part = Part::new(number, *view, columns, wanted.unwrap_or(usize::MAX), watch);
            match keys::prefixes(&self.views[*view], &scan.filters) {
                Some(prefixes) => parts.extend(prefixes.into_iter().map(|prefix| part.under(prefix))),
                None => parts.push(part),
            }
        }
        let Some(function) = self.fetch.as_ref().filter(|_| !parts.is_empty()) else {
            return Ok(Answer::new(chunks, client.metrics().committed));
        };
        let Answer { value: parts, txid, .. } = client.call(function, parts).await?;
        for part in parts {
            if let Some(cause) = part.failure {
                return Err(DataFusionError::Execution(cause).into());
            }
            if part.is_cut {
                return Err(watch.limits.past_memory());
            }
            chunks[part.scan].extend(part.chunks);
        }
        Ok(Answer::new(chunks, txid))
    }
}

fn to_batches(
    chunks: Vec<Row>,
    schema: &SchemaRef,
    memory: &MemoryReservation,
    in_order: bool,
) -> Result<Vec<RecordBatch>, DataFusionError> {
    let counted = |batch: Result<RecordBatch, DataFusionError>| {
        batch.and_then(|batch| {
            memory.try_grow(size_of::<RecordBatch>() + batch.get_array_memory_size()).map(|()| batch)
        })
    };
    let rows = chunks.iter().flat_map(|chunk| fetch::rows_of(chunk, schema.fields().len()));
    if !in_order {
        return fetch::batches(rows, schema).map(counted).collect();
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_cached_key(|&(row, _)| order_of(row));
    fetch::batches(rows.into_iter(), schema).map(counted).collect()
}
