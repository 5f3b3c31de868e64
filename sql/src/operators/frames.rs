//! The frames of rows that lie in order in memory.

use std::ops::Range;

use super::totals::{Aggregation, Totals};
use crate::plan::{Bound, Frame};
use crate::row::{Cell, Direction, Row};

/// Where a row stands in its order.
#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    /// Equal for peers.
    pub order: &'a [u8],
    /// The first column of the order as a rising number, in which NULLs are out of any reach.
    pub value: i128,
}

impl<'a> Position<'a> {
    pub(super) fn new(order: &'a [u8], first: Option<(Cell<'_>, Direction)>) -> Self {
        let value = first.map_or(0, |(cell, direction)| {
            let value = match cell {
                Cell::Null => return if direction.nulls_first { i128::MIN / 2 } else { i128::MAX / 2 },
                Cell::Int(number) | Cell::Timestamp(number) => i128::from(number),
                Cell::Date(days) => i128::from(days) * 86_400_000,
                Cell::Time(micros) => i128::from(micros / 1000),
                _ => 0,
            };
            if direction.descending { -value } else { value }
        });
        Self { order, value }
    }

    /// Against the place that is `distance` after another row.
    pub(super) fn compare(self, other: Self, distance: i64) -> std::cmp::Ordering {
        let is_null = other.value.abs() > 1 << 100;
        if distance == 0 || is_null {
            self.order.cmp(other.order)
        } else {
            self.value.cmp(&(other.value + i128::from(distance)))
        }
    }
}

pub(super) fn frame_of(frame: Frame, at: usize, rows: &[Position<'_>]) -> Range<usize> {
    let place = |bound: Bound, is_end: bool| match bound {
        Bound::Unbounded => usize::from(is_end) * rows.len(),
        Bound::Rows(offset) => (at as i64 + offset + i64::from(is_end)).clamp(0, rows.len() as i64) as usize,
        Bound::Range(distance) => rows.partition_point(|row| {
            let order = row.compare(rows[at], distance);
            order.is_lt() || is_end && order.is_eq()
        }),
    };
    let start = place(frame.start, false);
    start..place(frame.end, true).max(start)
}

/// The totals of a frame that only moves on, as two stacks, so that each row is added twice at most.
pub(super) struct Sliding<'a> {
    aggregation: &'a Aggregation,
    rows: &'a [Row],
    /// Those from each earlier row to `middle`, the earliest last.
    front: Vec<Totals>,
    /// Those from `middle` to `end`.
    back: Totals,
    middle: usize,
    end: usize,
}

impl<'a> Sliding<'a> {
    pub(super) fn new(aggregation: &'a Aggregation, rows: &'a [Row]) -> Self {
        Self { aggregation, rows, front: Vec::new(), back: Totals::default(), middle: 0, end: 0 }
    }

    pub(super) fn totals(&mut self, frame: Range<usize>) -> Totals {
        let Self { aggregation, rows, .. } = *self;
        if frame.start >= self.middle {
            self.front.clear();
            for row in rows[frame.clone()].iter().rev() {
                let mut totals = aggregation.of_row(row, 1);
                aggregation.add(&mut totals, self.front.last().cloned().unwrap_or_default());
                self.front.push(totals);
            }
            (self.back, self.middle, self.end) = (Totals::default(), frame.end, frame.end);
        }
        self.front.truncate(self.middle - frame.start);
        rows[self.end..frame.end]
            .iter()
            .for_each(|row| aggregation.add(&mut self.back, aggregation.of_row(row, 1)));
        self.end = frame.end;
        let mut totals = self.front.last().cloned().unwrap_or_default();
        aggregation.add(&mut totals, self.back.clone());
        totals
    }
}
