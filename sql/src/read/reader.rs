use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use leister::state::RowRange;
use leister::{Client, Topology};

use super::execute::{execute, optimize};
use super::results::{Column, Results};
use crate::logical::Planner;
use crate::mistake::Result;
use crate::row::arrays::to_batch;
use crate::row::{Direction, Row};
use crate::script::{Script, is_sorted};
use crate::stream::View;
use crate::syntax::Spellings;

pub(crate) struct Reader {
    planner: Planner,
    spellings: Spellings,
    views: BTreeMap<String, View>,
}

fn sort(rows: &mut [Row]) {
    rows.sort_by_cached_key(|row| {
        Row::build(|out| row.cells().raw().for_each(|raw| Direction::default().write(raw, out)))
    });
}

impl Reader {
    pub(crate) fn new(script: &Script, views: &BTreeMap<String, View>, _: &Topology) -> Self {
        Self { planner: script.planner.clone(), spellings: script.spellings.clone(), views: views.clone() }
    }

    /// Runs one of the job's own `SELECT`s. Its rows and their order depend on nothing but the views' rows.
    pub(crate) fn at_the_end(&self, client: &Client, select: &LogicalPlan) -> Result<Results> {
        let plan = optimize(select.clone(), &self.planner.options)?.transform_up_with_subqueries(|plan| {
            let LogicalPlan::TableScan(scan) = plan else { return Ok(Transformed::no(plan)) };
            let view = &self.views[scan.table_name.table()];
            let stored = client.scan_rows(&view.state, RowRange::all()).wait();
            let stored = stored.map_err(|error| DataFusionError::External(error.into()))?.value;
            let mut rows = view.rows(stored.into_iter().flat_map(|(_, rows)| rows));
            sort(&mut rows);
            let table =
                MemTable::try_new(view.schema.clone(), vec![vec![to_batch(&rows, view.schema.clone())?]])?;
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan {
                source: provider_as_source(Arc::new(table)),
                ..scan
            })))
        })?;
        let mut rows = execute(&plan.data, &self.planner.options)?;
        if !is_sorted(select) {
            sort(&mut rows);
        }
        Ok(Results { columns: Column::all(select.schema(), &self.spellings), rows })
    }
}
