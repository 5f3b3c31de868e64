use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::logical::{Planner, optimize};
use crate::mistake::Result;
use crate::plan::{Leaf, Node, Op, Plan, Query, convert};
use crate::syntax::{Edit, Name, Spellings};
use crate::table::{Connector, Table};

pub(crate) struct Script {
    pub planner: Planner,
    pub spellings: Spellings,
    pub tables: Vec<Arc<Table>>,
    pub outputs: Vec<Output>,
    /// The bare `SELECT`s, which read only materialized views.
    pub selects: Vec<LogicalPlan>,
    /// The `ALTER`s, each with its version.
    pub edits: Vec<(Name, u32, Edit)>,
    pub drops: Vec<Name>,
    /// What stands behind the next table, if that is a program's own stream.
    pub given: Option<Box<dyn Connector>>,
}

/// What a job keeps current.
pub(crate) struct Output {
    /// Of the view or the table.
    pub name: String,
    /// Of the statement.
    pub span: Span,
    pub query: Query,
    pub target: Target,
    /// A table can have several `INSERT`s.
    pub statements: usize,
}

pub(crate) enum Target {
    View,
    /// The view behind a bare `SELECT` over tables. It is named after what it computes.
    Select,
    Table(Arc<Table>),
}

impl Script {
    pub(super) fn over_streams(&self, plan: LogicalPlan) -> Result<Query> {
        let names = Vec::from_iter(plan.schema().fields().iter().map(|field| field.name().clone()));
        let plan = convert(&optimize(plan, &self.planner.options)?)?;
        Ok(Query { schema: schema_of(&names, &plan), plan })
    }

    /// Gives the plan by which later queries read it.
    pub(super) fn materialize(
        &mut self,
        name: &str,
        span: Span,
        target: Target,
        query: Query,
    ) -> Result<LogicalPlan> {
        let plan =
            scan(name, Node::new(Op::View(name.to_owned()), [query.plan.clone()])?, query.schema.clone());
        if !self.outputs.iter().any(|known| known.name == name) {
            self.outputs.push(Output { name: name.to_owned(), span, query, target, statements: 1 });
        }
        plan
    }
}

pub(super) fn schema_of(names: &[String], plan: &Plan) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        names.iter().zip(&plan.types).map(|(name, it)| Field::new(name, it.clone(), true)),
    )))
}

pub(super) fn scan(name: &str, plan: Plan, schema: SchemaRef) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan(TableReference::bare(name), Arc::new(Leaf { plan, schema }), None)?
        .build()?)
}
