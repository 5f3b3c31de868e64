//! The batch engine: DataFusion's executor over all rows so far. Its times are milliseconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, Volatility, create_udf};
use datafusion::optimizer::Optimizer;
use datafusion::prelude::{SessionConfig, SessionContext};
use serde::{Deserialize, Serialize};

use super::input::Record;

/// Only what the executor cannot do without, so that a filter which a job's optimizer moves wrongly shows.
const RULES: [&str; 8] = [
    "simplify_expressions",
    "replace_distinct_aggregate",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "extract_equijoin_predicate",
    "eliminate_duplicated_expr",
    "eliminate_limit",
    "optimize_projections",
];

/// A row of a result. What the query leaves out is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    k: Option<i64>,
    v: Option<i64>,
    s: Option<String>,
    quarters: Option<i64>,
    cents: Option<i64>,
    ms: Option<i64>,
}

pub struct Oracle {
    runtime: tokio::runtime::Runtime,
    context: SessionContext,
    tables: [Arc<MemTable>; 3],
    watermark: Arc<AtomicI64>,
}

fn columns(rows: &[Record]) -> RecordBatch {
    let integers =
        |of: fn(&Record) -> Option<i64>| Arc::new(Int64Array::from_iter(rows.iter().map(of))) as ArrayRef;
    let truths =
        |of: fn(&Record) -> bool| Arc::new(BooleanArray::from_iter(rows.iter().map(|it| Some(of(it)))));
    let decimals = StringArray::from_iter(rows.iter().map(|row| row.d.as_deref()));
    let items = ListArray::from_iter_primitive::<Int64Type, _, _>(rows.iter().map(|row| row.items.clone()));
    let columns: [(_, ArrayRef); _] = [
        ("k", integers(|row| row.k)),
        ("v", integers(|row| row.v)),
        ("s", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.s)))),
        ("f", Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.f)))),
        ("d", cast(&decimals, &DataType::Decimal128(12, 2)).unwrap()),
        ("t", integers(|row| Some(row.t?.as_millis()))),
        ("due", integers(|row| Some(row.due?.as_millis()))),
        ("items", Arc::new(items)),
        ("beat", truths(|row| row.beat)),
        ("late", truths(|row| row.late)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap()
}

impl Oracle {
    pub fn new() -> Self {
        let config = SessionConfig::new()
            .with_target_partitions(1)
            .set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
            .set_bool("datafusion.sql_parser.map_string_types_to_utf8view", false)
            .set_bool("datafusion.optimizer.enable_dynamic_filter_pushdown", false)
            .set_bool("datafusion.execution.skip_physical_aggregate_schema_check", true);
        let rules = Optimizer::new().rules.into_iter().filter(|rule| RULES.contains(&rule.name())).collect();
        let state = SessionStateBuilder::new().with_config(config).with_default_features();
        let context = SessionContext::from(state.with_optimizer_rules(rules).build());
        let tables = ["a", "b", "c"].map(|name| {
            let table = Arc::new(MemTable::try_new(columns(&[]).schema(), vec![Vec::new()]).unwrap());
            context.register_table(name, table.clone()).unwrap();
            table
        });
        let watermark = Arc::new(AtomicI64::new(0));
        let read = watermark.clone();
        let read = move |_: &[ColumnarValue]| Ok(ScalarValue::from(read.load(Ordering::Relaxed)).into());
        context.register_udf(create_udf(
            "watermark",
            vec![],
            DataType::Int64,
            Volatility::Volatile,
            Arc::new(read),
        ));
        Self {
            runtime: tokio::runtime::Builder::new_current_thread().build().unwrap(),
            context,
            tables,
            watermark,
        }
    }

    pub fn plan(&self, sql: &str) -> Result<LogicalPlan> {
        self.runtime.block_on(self.context.sql(sql))?.into_optimized_plan()
    }

    /// Sorted.
    pub fn run(&self, plan: &LogicalPlan, tables: &[Vec<Record>; 3], watermark: i64) -> Result<Vec<Answer>> {
        self.watermark.store(watermark, Ordering::Relaxed);
        let batches = self.runtime.block_on(async {
            for (table, rows) in self.tables.iter().zip(tables) {
                *table.batches[0].write().await = vec![columns(rows)];
            }
            let state = self.context.state();
            let plan = state.query_planner().create_physical_plan(plan, &state).await?;
            datafusion::physical_plan::collect(plan, self.context.task_ctx()).await
        })?;
        let mut answers = Vec::new();
        for batch in batches {
            answers.extend((0..batch.num_rows()).map(|at| {
                let column = |name| batch.column_by_name(name).filter(|array| array.is_valid(at));
                let integer = |name| column(name).map(|array| array.as_primitive::<Int64Type>().value(at));
                Answer {
                    k: integer("k"),
                    v: integer("v"),
                    s: column("s").map(|array| array.as_string::<i32>().value(at).to_owned()),
                    quarters: integer("quarters"),
                    cents: integer("cents"),
                    ms: integer("ms"),
                }
            }));
        }
        answers.sort();
        Ok(answers)
    }
}
