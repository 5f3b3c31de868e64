//! Filters and projects a chunk of rows. Only the cells that an expression reads go through Arrow.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use leister::Rejected;

use crate::mistake::{Result, cause_of};
use crate::plan::expr::{self, Path};
use crate::row::arrays::{Column, to_array};
use crate::row::{Cell, Cells, Delta, Raw, Row};

/// What becomes of a row.
pub(crate) type Outcome = Result<Option<Delta>, Rejected<String>>;

/// A row that goes was rejected when it came, and is not rejected twice.
pub(crate) fn reject(delta: &Delta, names: &[String], cause: &str) -> Outcome {
    if delta.diff < 0 {
        return Ok(None);
    }
    let cells = names.iter().zip(delta.row.cells().iter()).filter(|(_, cell)| *cell != Cell::Null);
    let rejected =
        Rejected::new(Vec::from_iter(cells.map(|(name, cell)| format!("{name} = {cell}"))).join(", "), cause);
    Err(match &delta.origin {
        Some(origin) => rejected.at(&*origin.source, origin.line),
        None => rejected,
    })
}

pub(crate) struct Calc {
    /// Each by itself, since a row that one of them drops must not fail in another.
    conditions: Vec<Program>,
    outputs: Vec<Output>,
    computed: Program,
    keeps_row: bool,
    names: Vec<String>,
}

enum Output {
    Path(Path),
    /// The next of the computed ones.
    Computed,
}

/// The results that a row is in and its place there, or why it has none.
type Computed<'a> = Result<(&'a [Column], usize), String>;

/// Expressions, and the cells that they read.
struct Program {
    paths: Vec<Path>,
    schema: SchemaRef,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
}

fn follow<'a>(cell: Raw<'a>, fields: &[usize]) -> Raw<'a> {
    fields.iter().fold(cell, |cell, &field| cell.field(field))
}

impl Program {
    fn new(exprs: &[&Expr], types: &[DataType]) -> Result<Self> {
        let (mut paths, mut read) = (Vec::<Path>::new(), Vec::new());
        let mut over_paths = |expr: &&Expr| {
            expr::replace(expr, &mut |part| {
                let (path, data_type) = expr::path_of(part, types)?;
                Some(expr::column(paths.iter().position(|known| *known == path).unwrap_or_else(|| {
                    paths.push(path);
                    read.push(data_type.clone());
                    paths.len() - 1
                })))
            })
        };
        let exprs = Vec::from_iter(exprs.iter().map(&mut over_paths));
        let (schema, properties, context) =
            (expr::schema(&read)?, ExecutionProps::new(), PhysicalPlanningContext::default());
        let exprs = exprs.iter().map(|expr| create_physical_expr(expr, &schema, &properties, &context));
        Ok(Self { exprs: exprs.collect::<Result<_, _>>()?, paths, schema: schema.inner().clone() })
    }

    fn evaluate(&self, rows: &[Cells<'_>]) -> Result<Vec<Column>, DataFusionError> {
        let arrays = self.paths.iter().zip(self.schema.fields()).map(|(path, field)| {
            to_array(
                &Vec::from_iter(rows.iter().map(|row| follow(row.at(path[0]), &path[1..]))),
                field.data_type(),
            )
        });
        let arrays: Vec<ArrayRef> = arrays.collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        self.exprs
            .iter()
            .map(|expr| Ok(Column::of(&expr.evaluate(&batch)?.into_array(rows.len())?)?))
            .collect()
    }

    /// Calls `each` in order, with a row's place in the results or why it has none. Arrow fails a whole array, so a bad
    /// row is found by halving.
    fn run(&self, rows: &[Cells<'_>], each: &mut dyn FnMut(Computed<'_>)) {
        if rows.is_empty() || self.exprs.is_empty() {
            return rows.iter().for_each(|_| each(Ok((&[], 0))));
        }
        match self.evaluate(rows) {
            Ok(columns) => (0..rows.len()).for_each(|at| each(Ok((&columns, at)))),
            Err(cause) if rows.len() == 1 => each(Err(cause_of(&cause))),
            Err(_) => rows.chunks(rows.len().div_ceil(2)).for_each(|half| self.run(half, each)),
        }
    }
}

impl Calc {
    pub(crate) fn new(
        conditions: &[Expr],
        outputs: &[Expr],
        types: &[DataType],
        names: &[String],
    ) -> Result<Self> {
        let path = |output: &Expr| expr::path_of(output, types).map(|(path, _)| path);
        Ok(Self {
            conditions: conditions
                .iter()
                .map(|condition| Program::new(&[condition], types))
                .collect::<Result<_>>()?,
            outputs: outputs
                .iter()
                .map(|output| path(output).map_or(Output::Computed, Output::Path))
                .collect(),
            computed: Program::new(
                &Vec::from_iter(outputs.iter().filter(|output| path(output).is_none())),
                types,
            )?,
            keeps_row: outputs == expr::columns(0..types.len()),
            names: names.to_vec(),
        })
    }

    pub(crate) fn can_fail(&self) -> bool {
        !self.conditions.is_empty() || !self.computed.exprs.is_empty()
    }

    /// The places of the rows that no condition drops, each with a cause if one has failed.
    fn passing(&self, deltas: &[Delta]) -> Vec<(usize, Option<String>)> {
        let mut passing = Vec::from_iter((0..deltas.len()).map(|at| (at, None)));
        for condition in &self.conditions {
            let rows = Vec::from_iter(passing.iter().map(|&(at, _)| deltas[at].row.cells()));
            let mut before = std::mem::replace(&mut passing, Vec::with_capacity(rows.len())).into_iter();
            condition.run(&rows, &mut |result| {
                passing.extend(before.next().and_then(|(at, failure)| {
                    match result {
                        Ok((truths, row)) => (Cells(truths[0].bytes_at(row)).at(0).cell()
                            == Cell::Bool(true))
                        .then_some((at, failure)),
                        Err(cause) => Some((at, failure.or(Some(cause)))),
                    }
                }));
            });
        }
        passing
    }

    pub(crate) fn apply(&self, mut deltas: Vec<Delta>) -> Vec<Outcome> {
        let mut outcomes = Vec::from_iter(deltas.iter().map(|_| Ok(None)));
        let mut passing = self.passing(&deltas);
        passing.retain(|(at, failure)| {
            failure.iter().for_each(|cause| outcomes[*at] = reject(&deltas[*at], &self.names, cause));
            failure.is_none()
        });
        if self.keeps_row {
            passing.iter().for_each(|&(at, _)| outcomes[at] = Ok(Some(std::mem::take(&mut deltas[at]))));
            return outcomes;
        }
        let rows = Vec::from_iter(passing.iter().map(|&(at, _)| deltas[at].row.cells()));
        let (mut places, mut cells, mut bytes) = (passing.iter(), Vec::new(), Vec::new());
        self.computed.run(&rows, &mut |result| {
            let Some(&(at, _)) = places.next() else { return };
            let delta = &deltas[at];
            outcomes[at] = result.map_or_else(
                |cause| reject(delta, &self.names, &cause),
                |(computed, row)| {
                    cells.clear();
                    cells.extend(delta.row.cells().raw());
                    self.write(&cells, computed.iter().map(|column| column.bytes_at(row)), &mut bytes);
                    Ok(Some(Delta::new(Row::new(&bytes), delta.diff)))
                },
            );
        });
        for (outcome, delta) in outcomes.iter_mut().zip(deltas) {
            if let Ok(Some(made)) = outcome {
                made.origin = delta.origin;
            }
        }
        outcomes
    }

    fn write<'a>(&self, cells: &[Raw<'a>], mut computed: impl Iterator<Item = &'a [u8]>, out: &mut Vec<u8>) {
        out.clear();
        for output in &self.outputs {
            out.extend_from_slice(match output {
                Output::Path(path) => {
                    follow(cells.get(path[0]).copied().unwrap_or(Raw::NULL), &path[1..]).bytes()
                }
                Output::Computed => computed.next().unwrap_or_default(),
            });
        }
    }
}
