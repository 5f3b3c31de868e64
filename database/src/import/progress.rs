//! Puts what has been fetched into batches, and moves the position with it.

use std::sync::Arc;

use leister_core::spout::{Batch, Next, PartitionStatus, Piece};

use super::position::Position;
use super::query::Source;
use super::reader::{Event, Rows};
use crate::feed::Feed;
use crate::record::RowType;
use crate::statuses::Statuses;

/// Has the position, and the rows that follow the ranges. Until they have ended, it holds event time back.
pub(super) const PARTITION: &str = "table";

pub(super) struct Progress {
    feed: Feed<Event>,
    source: Arc<Source>,
    position: Option<Position>,
    follows: bool,
    is_caught_up: bool,
    /// About how many rows the ranges have left.
    rows_left: u64,
    statuses: Statuses,
}

impl Progress {
    pub fn new(feed: Feed<Event>, source: Arc<Source>, position: Option<Position>, follows: bool) -> Self {
        let has_ranges = position.as_ref().is_none_or(|position| !position.ranges.is_empty());
        let rows_left = if has_ranges { source.table.rows } else { 0 };
        Self {
            feed,
            source,
            position,
            follows,
            is_caught_up: false,
            rows_left,
            statuses: Statuses::default(),
        }
    }

    pub fn fill<T: Send + 'static>(
        &mut self,
        batch: &mut Batch<T>,
        row_type: &RowType<T>,
    ) -> anyhow::Result<Next> {
        let (mut has_moved, mut next) = (false, Next::WhenWoken);
        while let Some(event) = self.feed.take()? {
            match (event, &mut self.position) {
                (Event::CaughtUp, _) => {
                    self.is_caught_up = true;
                    continue;
                }
                (Event::Planned(position), own) => *own = Some(position),
                (_, None) => anyhow::bail!("rows came before the plan of the import"),
                (Event::Settled(value), Some(position)) => {
                    (position.settled, position.after) = (Some(value), None)
                }
                (Event::RangeEnded(number), Some(position)) => {
                    position.ranges.remove(&number);
                    self.statuses.set(batch, &range_name(number), PartitionStatus::Ended);
                    if position.ranges.is_empty() {
                        // A newer version of a row is in another partition, so it must be in a later batch.
                        (self.rows_left, has_moved, next) = (0, true, Next::Now);
                        break;
                    }
                }
                (Event::Rows(range, rows), Some(_)) => {
                    self.is_caught_up = false;
                    if batch.room() == 0 {
                        self.put_back(range, rows);
                        next = Next::Now;
                        break;
                    }
                    self.add(range, rows, batch, row_type);
                }
            }
            has_moved = true;
        }
        if has_moved {
            batch.set_position(PARTITION, &self.position)?;
        }
        Ok(self.report(batch).unwrap_or(next))
    }

    fn add<T: Send + 'static>(
        &mut self,
        range: Option<usize>,
        mut rows: Rows,
        batch: &mut Batch<T>,
        row_type: &RowType<T>,
    ) {
        if rows.ends.len() > batch.room() {
            self.put_back(range, rows.split_off(batch.room()));
        }
        let (source, row_type) = (self.source.clone(), row_type.clone());
        if let Some(position) = &mut self.position {
            match range.and_then(|number| position.ranges.get_mut(&number)) {
                Some(range) => range.after = Some(rows.last_key(&source.by_key)),
                None => position.after = source.by_rising.as_ref().map(|order| rows.last_key(order)),
            }
        }
        let (count, bytes) = (rows.ends.len(), rows.bytes.len());
        self.rows_left = self.rows_left.saturating_sub(count as u64);
        let piece = Piece::new(range.map_or_else(|| PARTITION.into(), range_name), count, move |out| {
            for index in 0..count {
                match row_type.decode(&source.layout, rows.get(index), &source.by_key.places) {
                    Ok(row) => out.emit(row),
                    Err(rejected) => out.reject(rejected),
                }
            }
            Ok(())
        });
        batch.add(piece.bytes(bytes));
    }

    fn put_back(&self, range: Option<usize>, rows: Rows) {
        let bytes = rows.bytes.len();
        self.feed.put_back(Event::Rows(range, rows), bytes);
    }

    /// Gives `Done` at the end.
    fn report<T: Send + 'static>(&mut self, batch: &mut Batch<T>) -> Option<Next> {
        for &number in self.position.iter().flat_map(|position| position.ranges.keys()) {
            self.statuses.set(batch, &range_name(number), PartitionStatus::Behind);
        }
        let status = match (self.is_caught_up, self.follows) {
            (false, _) => PartitionStatus::Behind,
            (true, true) => PartitionStatus::CaughtUp,
            (true, false) => PartitionStatus::Ended,
        };
        self.statuses.set(batch, PARTITION, status);
        batch.set_backlog(if self.is_caught_up { 0 } else { self.rows_left.max(1) });
        self.feed.warn(batch);
        (status == PartitionStatus::Ended).then_some(Next::Done)
    }
}

fn range_name(number: usize) -> String {
    format!("range {number}")
}
