//! Top-N, deduplication and `OVER`.

use leister::aggregate::Combiner;
use leister::state::{Rows, Slot};
use leister::time::TimedStream;
use leister::{Emitter, Stream};

use super::builder::Builder;
use super::nodes::Gather;
use super::windows::instants;
use crate::mistake::Result;
use crate::operators::{Partition, Ranking, Recomputer};
use crate::plan::{Over, Plan, Top};
use crate::row::{Delta, Key, Row, Sorted};

/// Up to so many first rows are one record, which each change rewrites. More are rows of a state.
const LISTED: usize = 32;

fn partition_of(columns: &[usize]) -> impl Fn(&Delta) -> Key + Send + Sync + use<> {
    let columns = columns.to_vec();
    move |delta| Key(delta.row.project(&columns))
}

fn ranking(node: &Plan, top: &Top) -> Ranking {
    Ranking { order: top.order.clone(), limit: top.limit, by_arrival: node.input().is_arrival(&top.order) }
}

impl Builder {
    pub(super) fn top(&mut self, node: &Plan, top: &Top) -> Result<Stream<Delta>> {
        let (ranking, appends) = (ranking(node, top), node.input().appends);
        let groups = self.net(node.input())?.group_by(partition_of(&top.partition));
        let holds = if appends {
            format!("the first {} rows of each partition", top.limit)
        } else {
            "every row".to_owned()
        };
        let (name, spec) = self.state("top", node, holds);
        if !appends || top.limit > LISTED {
            let step =
                move |_: &Key, rows: &mut Rows<'_, Sorted, i64>, changes, out: &mut Emitter<'_, Delta>| {
                    ranking.update(rows, changes, appends, out);
                };
            let (state, rows) = groups.aggregate(Gather).group_by_key().persistent_rows(&name, spec, step);
            self.set_aside_keys(state.rejected_stream());
            return Ok(rows);
        }
        let batches = groups.aggregate(ranking.clone()).group_by_key();
        let (state, rows) = batches.persistent_each(
            &name,
            spec,
            move |_, slot: &mut Slot<'_, Key, Vec<Row>>, later: Vec<Row>, out| {
                if !later.is_empty() && slot.get().is_none_or(|list| ranking.admits(list, &later)) {
                    let list = slot.get_or_default();
                    let old = list.clone();
                    ranking.combine(list, later);
                    Ranking::emit_changes(&old, list, out);
                }
            },
        );
        self.set_aside_keys(state.rejected_stream());
        Ok(rows)
    }

    pub(super) fn closing_top(&mut self, node: &Plan, top: &Top) -> Result<TimedStream<Delta>> {
        let groups = self.timed(node.input())?.group_by(partition_of(&top.partition));
        let holds = format!(
            "the first {} rows of each partition, until the watermark passes the window's end",
            top.limit
        );
        let (name, spec) = self.state("top", node, holds);
        let windowed = groups.window(&name, spec, instants(), ranking(node, top));
        self.set_aside_keys(windowed.rejected);
        self.set_aside_late(windowed.late, node.input(), |(_, delta)| Some(delta));
        Ok(windowed.closed_timed.each(|_, closed, out| Ranking::emit_numbered(&closed.value, out)))
    }

    /// The earliest row of each partition, once no earlier one can come.
    pub(super) fn firsts(&mut self, node: &Plan, top: &Top) -> Result<TimedStream<Delta>> {
        let groups = self.timed(node.input())?.group_by(partition_of(&top.partition));
        let (name, spec) =
            self.state("waiting", node, "the first row of each time that the watermark has not passed");
        let windowed = groups.window(&name, spec, instants(), ranking(node, top));
        self.set_aside_keys(windowed.rejected);
        self.set_aside_late(windowed.late, node.input(), |(_, delta)| Some(delta));
        let (name, spec) = self.state("seen", node, "a record for each partition");
        let step = |_: &Key, seen: &mut Rows<'_, (), bool>, first: Vec<Row>, out: &mut Emitter<'_, Delta>| {
            if seen.is_empty() {
                seen.insert(&(), &true);
                Ranking::emit_numbered(&first, out);
            }
        };
        let (state, rows) = windowed
            .closed_timed
            .map(|it| (it.key, it.value))
            .group_by_key()
            .persistent_rows(&name, spec, step);
        self.set_aside_keys(state.rejected_stream());
        Ok(rows)
    }

    pub(super) fn over(&mut self, node: &Plan, over: &Over) -> Result<Stream<Delta>> {
        let rows = if over.in_time {
            // Rows of one time are peers, and must come together.
            let groups = self.timed(node.input())?.group_by(partition_of(&over.partition));
            let (name, spec) = self.state("waiting", node, "the rows that the watermark has not passed");
            let windowed = groups.window(&name, spec, instants(), Gather);
            self.set_aside_keys(windowed.rejected);
            self.set_aside_late(windowed.late, node.input(), |(_, delta)| Some(delta));
            windowed.closed.flat_map(|closed| closed.value)
        } else {
            self.net(node.input())?
        };
        let (name, spec) = self.state(
            "over",
            node,
            if over.in_time { "the last frame of each partition" } else { "every row" },
        );
        let recomputer = Recomputer::new(over, node.input().is_arrival(&over.order), &node.names);
        let batches = rows.group_by(partition_of(&over.partition)).aggregate(Gather).group_by_key();
        let (state, outcomes) =
            batches.persistent_rows(&name, spec, move |_, rows: &mut Partition<'_>, changes, out| {
                recomputer.apply(rows, changes, out);
            });
        self.set_aside_keys(state.rejected_stream());
        Ok(self.settle(outcomes))
    }
}
