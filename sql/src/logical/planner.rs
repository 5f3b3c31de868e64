//! What DataFusion's planner asks about names and types.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner, TypePlanner};
use datafusion::logical_expr::{
    AggregateUDF, Distinct, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;

use super::table_functions::WindowFunctions;
use super::unnest::Unnests;
use super::{as_of, distinct_on, group_windows, rewrite, size};
use crate::functions::{Functions, Macros, near_spellings};
use crate::mistake::{Mistake, Result};
use crate::syntax::types;

/// A name that a query can read. Its plan takes the name's place.
#[derive(Clone)]
pub(crate) struct Relation(pub LogicalPlan);

impl TableSource for Relation {
    fn schema(&self) -> SchemaRef {
        self.0.schema().inner().clone()
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        Some(Cow::Borrowed(&self.0))
    }
}

#[derive(Clone)]
pub(crate) struct Planner {
    /// By name, such as `orders` or `pg_catalog.pg_class`.
    pub relations: BTreeMap<String, Arc<Relation>>,
    pub functions: Functions,
    pub macros: Macros,
    pub options: Arc<ConfigOptions>,
    from: [Arc<dyn RelationPlanner>; 2],
}

impl Default for Planner {
    fn default() -> Self {
        let mut options = ConfigOptions::default();
        options.execution.enable_recursive_ctes = false;
        options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;
        options.sql_parser.enable_subquery_sort_elimination = false;
        Self {
            relations: BTreeMap::new(),
            functions: Functions::default(),
            macros: Macros::default(),
            options: Arc::new(options),
            from: [Arc::new(WindowFunctions), Arc::new(Unnests)],
        }
    }
}

impl Planner {
    fn sql(&self) -> SqlToRel<'_, Self> {
        let options =
            ParserOptions::new().with_parse_float_as_decimal(true).with_map_string_types_to_utf8view(false);
        SqlToRel::new_with_options(self, options.with_collect_spans(true))
    }

    /// Its types are not yet coerced.
    pub(crate) fn query(&self, mut query: Box<ast::Query>) -> Result<LogicalPlan> {
        self.macros.expand(&mut query)?;
        size::check_with(&query)?;
        rewrite::query(&mut query)?;
        let plan = self.sql().sql_statement_to_plan(ast::Statement::Query(query));
        let plan = plan.map_err(|cause| near_spellings(cause.into()))?;
        size::check(&plan)?;
        let plan = plan.transform_up_with_subqueries(|plan| {
            Ok(Transformed::yes(match plan {
                LogicalPlan::Aggregate(aggregate) => group_windows::rewrite(aggregate)?,
                LogicalPlan::Join(join) if as_of::is_marked(&join) => as_of::rewrite(join)?,
                LogicalPlan::Distinct(Distinct::On(distinct)) => distinct_on::rewrite(distinct)?,
                other => return Ok(Transformed::no(other)),
            }))
        });
        Ok(plan?.data)
    }

    pub(crate) fn expression(&self, mut expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        self.macros.expand(&mut expr)?;
        let expr = self.sql().sql_to_expr(expr, schema, &mut PlannerContext::new())?;
        size::of(&expr, &Default::default()).map(|_| expr)
    }
}

#[derive(Debug)]
struct Types;

impl TypePlanner for Types {
    fn plan_type(&self, sql: &ast::DataType) -> datafusion::error::Result<Option<DataType>> {
        Ok(Some(types::renamed(&types::arrow_type(sql)?, &mut str::to_lowercase)))
    }
}

impl ContextProvider for Planner {
    fn get_table_source(&self, name: TableReference) -> datafusion::error::Result<Arc<dyn TableSource>> {
        let key = match name.schema() {
            None | Some("public") => name.table().to_owned(),
            Some(schema) => format!("{schema}.{}", name.table()),
        };
        let known = || {
            Vec::from_iter(
                self.relations.keys().filter(|name| !name.contains('.')).take(20).map(String::as_str),
            )
        };
        let missing =
            || Mistake::new(format_args!("there is no table or view '{key}'")).near(&[name.table()]);
        let found = self
            .relations
            .get(&key)
            .ok_or_else(|| missing().help(format_args!("there are {}", known().join(", "))));
        Ok(found?.clone())
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.functions.planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.from
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Types))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.functions.scalar.get(name).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.functions.aggregate.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.functions.window.get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        self.functions.scalar.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.functions.aggregate.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.functions.window.keys().cloned().collect()
    }
}
