//! A word count over input that never runs out, and that flows only as far as it is told to.

use std::sync::Arc;
use std::task::Waker;

use leister::Guarantee;
use leister::prelude::*;
use leister::spout::{Batch, Next, Open, Piece, Spout};
use parking_lot::Mutex;

const PARTITION: &str = "cycle";
const LINES_PER_PIECE: u64 = 1024;

/// A spout that goes round and round some lines. Its clones control it.
#[derive(Clone)]
pub struct Cycle {
    lines: &'static [String],
    flow: Arc<Mutex<Flow>>,
}

#[derive(Default)]
struct Flow {
    position: u64,
    limit: u64,
    waker: Option<Waker>,
}

impl Cycle {
    pub fn new(lines: Vec<String>) -> Self {
        Self { lines: lines.leak(), flow: Arc::default() }
    }

    /// Lets this many lines through in all, or no more if more have gone. Returns how many that makes.
    pub fn flow_until(&self, lines: u64) -> u64 {
        let mut flow = self.flow.lock();
        flow.limit = lines.max(flow.position);
        flow.waker.iter().for_each(Waker::wake_by_ref);
        flow.limit
    }
}

impl Spout for Cycle {
    type Item = &'static str;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        let mut flow = self.flow.lock();
        flow.position = context.positions.get(PARTITION)?.unwrap_or(0);
        flow.waker = Some(context.waker.clone());
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<&'static str>) -> anyhow::Result<Next> {
        let lines = self.lines;
        let mut flow = self.flow.lock();
        while flow.position < flow.limit && batch.room() > 0 {
            let count = LINES_PER_PIECE.min(flow.limit - flow.position).min(batch.room() as u64) as usize;
            let first = (flow.position % lines.len() as u64) as usize;
            batch.add(Piece::new(PARTITION, count, move |out| {
                lines[first..]
                    .iter()
                    .chain(lines.iter().cycle())
                    .take(count)
                    .for_each(|line| out.emit(&**line));
                Ok(())
            }));
            flow.position += count as u64;
            batch.set_position(PARTITION, &flow.position)?;
        }
        Ok(if flow.position < flow.limit { Next::Now } else { Next::WhenWoken })
    }
}

/// The function `words` sums the counts of its words, and `counts` lists them.
pub fn word_count(input: &Cycle) -> Topology {
    let topology = Topology::new("wordcount");
    let counts = topology
        .new_stream("lines", input.clone())
        .each(|line, out| out.emit_all(line.split_ascii_whitespace().map(Text::from)))
        .group_by(|word| word.clone())
        .persistent_aggregate("counts", Opaque::with_log(), Count);
    let look_up = |function| {
        topology
            .new_drpc_stream(function)
            .each(|args, out| out.emit_all(args.split_ascii_whitespace().map(Text::from)))
            .state_query(&counts, MapGet)
    };
    look_up("words").filter_map(|(_, count)| count).aggregate(Sum).reply();
    look_up("counts").reply();
    topology
}
