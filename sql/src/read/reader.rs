use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use leister::{Answer, Client, Error, ErrorKind, Topology};

use super::execute::{Executor, order_of};
use super::failure::{Cause, Failure, Result};
use super::limits::{Limits, Watch};
use super::parameters::{self, Parameter};
use super::request::{Request, writes};
use super::results::{Column, Results};
use super::{catalog, guards};
use crate::logical::{Planner, analyze};
use crate::mistake::Mistake;
use crate::plan::{Leaf, Op};
use crate::row::{Cell, Row};
use crate::script::{Script, is_sorted};
use crate::stream::View;
use crate::syntax::limits::with_large_stack;
use crate::syntax::{self, Spellings};

/// Runs `SELECT`s over a job's views. All but [`select`](Self::select) need a [large stack](with_large_stack).
pub(crate) struct Reader {
    planner: Planner,
    spellings: Spellings,
    views: BTreeMap<String, View>,
    executor: Executor,
    /// The planner with the tables that list the views, once a query has named one.
    with_catalog: OnceLock<Result<Planner, Mistake>>,
}

/// A query that has been checked.
pub(crate) struct Prepared {
    pub parameters: Vec<DataType>,
    pub columns: Vec<Column>,
    request: Request,
    uses_catalog: bool,
    /// With parameters, there is another for each run.
    plan: Option<LogicalPlan>,
}

impl Reader {
    /// Adds a function to the topology, so it must come before the start.
    pub(crate) fn new(script: &Script, views: &BTreeMap<String, View>, topology: &Topology) -> Self {
        Self {
            planner: script.planner.clone(),
            spellings: script.spellings.clone(),
            views: views.clone(),
            executor: Executor::new(&script.planner, views, topology),
            with_catalog: OnceLock::new(),
        }
    }

    /// Runs one `SELECT`, and blocks until it is done. Any thread may call it.
    pub(crate) fn select(
        &self,
        client: &Client,
        text: &str,
        limits: Limits,
    ) -> Result<Answer<Results>, Error> {
        let answer = with_large_stack(|| self.answer(client, text, &Arc::new(Watch::new(limits))));
        answer.map_err(|error| Error::new(ErrorKind::Overloaded, error))?.map_err(|it| it.show("query", text))
    }

    pub(super) fn answer(&self, client: &Client, text: &str, watch: &Arc<Watch>) -> Result<Answer<Results>> {
        let statements = syntax::split(text)?;
        if let Some(second) = statements.get(1) {
            return Err(Mistake::new("send one query at a time").at(second[0].span).into());
        }
        self.run(client, &self.prepare(&statements.concat(), &[])?, &[], watch)
    }

    /// Runs one of the job's own `SELECT`s. Its rows and their order depend on nothing but the views' rows.
    pub(crate) fn at_the_end(&self, client: &Client, select: &LogicalPlan) -> Result<Results, Mistake> {
        let plan = analyze(select.clone(), &self.planner.options)?;
        let columns = Column::all(plan.schema(), &self.spellings);
        let answer =
            self.executor.optimize(plan).and_then(|it| self.executor.run(client, it, &Arc::default(), true));
        let mut rows = answer.map_err(|failure| *failure.mistake)?.value;
        if !is_sorted(select) {
            rows.sort_by_cached_key(|row| order_of(row.cells()));
        }
        Ok(Results { columns, rows })
    }

    /// `declared` has the types of the first parameters. The others follow from where they stand.
    pub(crate) fn prepare(
        &self,
        tokens: &[TokenWithSpan],
        declared: &[Option<DataType>],
    ) -> Result<Prepared> {
        let mut request = Request::parse(tokens)?;
        let uses_catalog = catalog::translate(&mut request.query, &self.planner);
        let mut types = declared.to_vec();
        types.resize(declared.len().max(parameters::count(&request.query)?), None);
        let plan =
            |types: &[_]| self.plan(&request, uses_catalog, parameters::bind(&request.query, types, &[])?);
        if types.contains(&None) {
            let mut inferred = plan(&types)?.get_parameter_types()?;
            let lists = parameters::lists(&request.query);
            for (at, data_type) in types.iter_mut().enumerate() {
                let inferred = inferred.remove(&format!("${}", at + 1)).flatten().filter(|it| !it.is_null());
                let inferred = inferred.unwrap_or(DataType::Utf8);
                data_type.get_or_insert(if lists.contains(&at) {
                    DataType::new_list(inferred, true)
                } else {
                    inferred
                });
            }
        }
        let plan = self.analyze(&request, plan(&types)?)?;
        // Drivers expect the catalog's names in lower case, however they write them.
        let mut spellings = if uses_catalog { Spellings::default() } else { self.spellings.clone() };
        if !uses_catalog {
            spellings.declare_aliases(&request.statement);
        }
        let mut columns = Column::all(plan.schema(), &spellings);
        if request.explains {
            columns = vec![Column { name: "plan".to_owned(), data_type: DataType::Utf8 }];
        }
        let plan = types.is_empty().then_some(plan);
        Ok(Prepared {
            parameters: types.into_iter().flatten().collect(),
            columns,
            request,
            uses_catalog,
            plan,
        })
    }

    pub(crate) fn run(
        &self,
        client: &Client,
        prepared: &Prepared,
        values: &[Parameter],
        watch: &Arc<Watch>,
    ) -> Result<Answer<Results>> {
        let Prepared { request, parameters, .. } = prepared;
        if values.len() != parameters.len() {
            let (wanted, given) = (parameters.len(), values.len());
            return Err(
                Mistake::new(format_args!("the query has {wanted} parameters, and {given} values")).into()
            );
        }
        let plan = match &prepared.plan {
            Some(plan) => plan.clone(),
            None => {
                let types = Vec::from_iter(parameters.iter().cloned().map(Some));
                let query = parameters::bind(&request.query, &types, values)?;
                self.analyze(request, self.plan(request, prepared.uses_catalog, query)?)?
            }
        };
        watch.check()?;
        let optimized = self.executor.optimize(guards::bound_values(plan, watch.limits.bytes)?);
        let optimized =
            optimized.map_err(|it| if it.cause == Cause::Limit { watch.limits.past_memory() } else { it })?;
        let Answer { value: rows, txid, .. } = if request.explains {
            let lines = self.executor.explain(&optimized);
            Answer::new(
                lines.iter().map(|line| Row::of([Cell::Text(line)])).collect(),
                client.metrics().committed,
            )
        } else {
            self.executor.run(client, optimized, watch, false)?
        };
        Ok(Answer::new(Results { columns: prepared.columns.clone(), rows }, txid))
    }

    fn plan(&self, request: &Request, uses_catalog: bool, query: Box<Query>) -> Result<LogicalPlan> {
        let planner = if uses_catalog {
            let planner = self
                .with_catalog
                .get_or_init(|| catalog::add_to(&self.planner, &self.views, &self.spellings));
            planner.as_ref().map_err(Mistake::clone)?
        } else {
            &self.planner
        };
        let plan = planner.query(query).map_err(Failure::from).and_then(|plan| check(&plan).map(|()| plan));
        plan.map_err(|failure| failure.cause.with(request.statement.locate(*failure.mistake)))
    }

    fn analyze(&self, request: &Request, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(analyze(plan, &self.planner.options).map_err(|mistake| request.statement.locate(mistake))?)
    }
}

/// Refuses a plan that does anything but read views.
fn check(plan: &LogicalPlan) -> Result<()> {
    let mut failure = None;
    let needs_a_view =
        |mistake: Mistake| mistake.help("add a MATERIALIZED VIEW to the job, and read that").into();
    plan.apply_with_subqueries(|plan| {
        failure = match plan {
            LogicalPlan::TableScan(scan)
                if Leaf::of(&*scan.source).is_some_and(|it| !matches!(it.plan.op, Op::View(_))) =>
            {
                let table = scan.table_name.table();
                let mistake = Mistake::new(format_args!("the rows of the table '{table}' are not kept"));
                Some(needs_a_view(mistake.near(&[table])))
            }
            LogicalPlan::Extension(_) => {
                Some(needs_a_view(Mistake::new("windows and versioned tables need a stream")))
            }
            LogicalPlan::Dml(_) | LogicalPlan::Ddl(_) | LogicalPlan::Copy(_) | LogicalPlan::Statement(_) => {
                Some(Cause::Writes.with(writes()))
            }
            _ => None,
        };
        Ok(if failure.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    failure.map_or(Ok(()), Err)
}
