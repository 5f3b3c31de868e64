//! The first rows of a partition.

use leister::Emitter;
use leister::aggregate::Combiner;
use leister::state::Rows;

use crate::plan::Order;
use crate::row::{Cell, Delta, Row, Sorted};

/// As a combiner, it keeps the first rows in one list, and cannot take any back.
#[derive(Clone)]
pub(crate) struct Ranking {
    pub order: Order,
    pub limit: usize,
    /// Ties go by arrival. Otherwise they go by the rows' bytes, so that batches and workers do not matter.
    pub by_arrival: bool,
}

fn numbered(row: &Row, place: usize) -> Row {
    Row::build(|out| {
        out.extend_from_slice(row.bytes());
        Cell::Int(place as i64 + 1).write(out);
    })
}

impl Ranking {
    fn latest_first(&self) -> bool {
        self.by_arrival && self.order[0].1.descending
    }

    fn stays_ahead(&self, known: &Row, later: &Row) -> bool {
        let mut columns = self
            .order
            .iter()
            .map(|&(column, direction)| direction.compare(known.at(column), later.at(column)));
        match columns.find(|order| order.is_ne()) {
            Some(order) => order.is_lt(),
            None if self.by_arrival => !self.latest_first(),
            None => known <= later,
        }
    }

    /// Whether a list would change.
    pub(crate) fn admits(&self, list: &[Row], later: &[Row]) -> bool {
        list.get(self.limit.wrapping_sub(1))
            .zip(later.first())
            .is_none_or(|(last, first)| !self.stays_ahead(last, first))
    }

    pub(crate) fn emit_numbered(list: &[Row], out: &mut Emitter<'_, Delta>) {
        Self::emit_changes(&[], list, out);
    }

    pub(crate) fn emit_changes(old: &[Row], new: &[Row], out: &mut Emitter<'_, Delta>) {
        for place in (0..old.len().max(new.len())).filter(|&place| old.get(place) != new.get(place)) {
            out.emit_all(old.get(place).map(|row| Delta::new(numbered(row, place), -1)));
            out.emit_all(new.get(place).map(|row| Delta::new(numbered(row, place), 1)));
        }
    }

    /// Applies a batch's changes to all of a partition's rows. Where none can go, only the first are kept.
    pub(crate) fn update(
        &self,
        rows: &mut Rows<'_, Sorted, i64>,
        changes: Vec<Delta>,
        appends: bool,
        out: &mut Emitter<'_, Delta>,
    ) {
        let first = |rows: &mut Rows<'_, Sorted, i64>| {
            let copies =
                rows.iter().flat_map(|(sorted, copies)| std::iter::repeat_n(sorted, copies.max(0) as usize));
            Vec::from_iter(copies.take(self.limit))
        };
        let old = first(rows);
        let last = old.get(self.limit.wrapping_sub(1));
        let mut is_changed = false;
        for Delta { row, diff, .. } in changes {
            let sorted = if self.by_arrival {
                Sorted::by_arrival(&row, &self.order, rows)
            } else {
                Sorted::by(&row, &self.order)
            };
            let is_within = last.is_none_or(|last| sorted <= *last);
            is_changed |= is_within;
            if is_within || !appends {
                sorted.add_to(rows, diff);
            }
        }
        if is_changed {
            let new = first(rows);
            if let Some(last) = new.last().filter(|_| appends) {
                rows.remove_range((std::ops::Bound::Excluded(last.clone()), std::ops::Bound::Unbounded));
            }
            let [old, new] = [old, new].map(|list| Vec::from_iter(list.iter().map(Sorted::row)));
            Self::emit_changes(&old, &new, out);
        }
    }
}

impl Combiner<Delta> for Ranking {
    type Value = Vec<Row>;

    fn zero(&self) -> Vec<Row> {
        Vec::new()
    }

    fn init(&self, delta: &Delta) -> Vec<Row> {
        vec![delta.row.clone(); self.limit.min(delta.diff.max(0) as usize)]
    }

    fn combine(&self, list: &mut Vec<Row>, mut later: Vec<Row>) {
        if self.latest_first() {
            later.reverse();
        }
        for row in later {
            let place = list.partition_point(|known| self.stays_ahead(known, &row));
            if place < self.limit {
                list.truncate(self.limit - 1);
                list.insert(place, row);
            }
        }
    }
}
