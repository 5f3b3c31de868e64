//! The rows of a materialized view.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use leister::state::{RowRange, RowState, Rows};

use super::builder::Builder;
use super::nodes::calc_of;
use crate::mistake::Result;
use crate::operators::Calc;
use crate::plan::expr::as_column;
use crate::plan::{Op, Plan, Query};
use crate::row::{Delta, Direction, Key, Raw, Row, Sorted};

/// What is stored is the result of the view's last state. The filters and projections after that are applied as it is
/// read, so they can change freely.
#[derive(Clone)]
pub(crate) struct View {
    pub schema: SchemaRef,
    /// Under the first column of the key, and in the order of the others. A value counts a row's copies.
    pub state: RowState<Key, Sorted, i64>,
    /// The columns by which rows are found without a scan, given the first so many. Without a key, it is the first.
    pub key: Vec<usize>,
    finish: Vec<Arc<Calc>>,
    has_dead_letters: bool,
}

fn write_order<'a>(cells: impl Iterator<Item = Raw<'a>>, out: &mut Vec<u8>) {
    cells.for_each(|cell| Direction::default().write(cell, out));
}

impl View {
    /// Where the rows are that have these values, one or more, in the first columns of `key`.
    pub(crate) fn range(&self, values: &Row) -> (Key, RowRange<Sorted>) {
        let (first, rest) = values.cells().split(1);
        let mut prefix = Vec::new();
        write_order(rest.raw(), &mut prefix);
        (Key(Row::new(first.0)), RowRange::of(Sorted::beginning_with(&prefix)))
    }

    /// The view's rows, from stored ones. Where a row that fails would have stopped the job, an edit has made it fail.
    pub(crate) fn rows(&self, stored: impl IntoIterator<Item = (Sorted, i64)>) -> Result<Vec<Delta>, String> {
        let stored =
            Vec::from_iter(stored.into_iter().map(|(sorted, copies)| Delta::new(sorted.row(), copies)));
        self.finish.iter().try_fold(stored, |deltas, calc| {
            let outcomes =
                calc.apply(deltas).into_iter().filter(|outcome| outcome.is_ok() || !self.has_dead_letters);
            let rows: Result<_, _> = outcomes.filter_map(Result::transpose).collect();
            rows.map_err(|rejected| format!("{}, in the stored row {:.300}", rejected.cause, rejected.tuple))
        })
    }
}

/// The node whose rows are stored, and the calcs after it, the last first.
fn last_state(plan: &Plan) -> (&Plan, Vec<&Plan>) {
    let (mut node, mut calcs) = (plan, Vec::new());
    while let Op::Calc { .. } = node.op {
        calcs.push(node);
        node = node.input();
    }
    match node.op {
        Op::Aggregate(_) | Op::Top(_) | Op::Over(_) | Op::Join(_) => (node, calcs),
        _ => (plan, Vec::new()),
    }
}

impl Builder {
    pub(crate) fn view(&mut self, query: &Query) -> Result<View> {
        let (stored, calcs) = last_state(&query.plan);
        let finish: Vec<_> = calcs.iter().rev().map(|calc| calc_of(calc)).collect::<Result<_>>()?;
        if finish.iter().any(|calc| calc.can_fail()) {
            // Only for what it rejects.
            let _ = self.plain(&query.plan)?;
        }
        let columns = stored.key.clone().unwrap_or_else(|| Vec::from_iter(0..stored.width().min(1)));
        let shown_as = |column: &usize| {
            calcs.iter().rev().try_fold(*column, |column, calc| match &calc.op {
                Op::Calc { outputs, .. } => {
                    outputs.iter().position(|output| as_column(output) == Some(column))
                }
                _ => None,
            })
        };
        let key = columns.iter().map_while(shown_as).collect();
        let (first, rest) = columns.split_at(columns.len().min(1));
        let (first, rest) = (first.to_vec(), rest.to_vec());
        let groups = self.plain(stored)?.group_by(move |delta| Key(delta.row.project(&first)));
        let (name, spec) = self.state("rows", stored, "each row of the view");
        let (state, _) = groups.persistent_rows::<_, _, ()>(
            &name,
            spec,
            move |_, rows: &mut Rows<'_, Sorted, i64>, delta, _| {
                let sorted = Sorted::new(&delta.row, |out| {
                    write_order(rest.iter().map(|&column| delta.row.at(column)), out)
                });
                sorted.add_to(rows, delta.diff);
            },
        );
        self.set_aside_keys(state.rejected_stream());
        Ok(View {
            schema: query.schema.clone(),
            state,
            key,
            finish,
            has_dead_letters: self.takes_dead_letters,
        })
    }
}
