//! A spout that cuts its batches at random, so that no replay is like the attempt before unless it must be.

use std::task::Waker;

use super::process::ProcessId;
use super::scenario::{Offsets, Tuple};
use super::tally::Case;
use super::timed::Read;
use super::world::{World, world};
use crate::Guarantee;
use crate::spout::{Batch, Committed, Next, Open, PartitionStatus, Positions, Spout};

const NAMES: [&str; 2] = ["left", "right"];

pub(super) struct FakeSpout {
    process: ProcessId,
    offsets: Offsets,
    waker: Waker,
}

impl FakeSpout {
    pub(super) fn new(process: ProcessId) -> Self {
        Self { process, offsets: [0, 0], waker: Waker::noop().clone() }
    }

    fn moved_to(&self, positions: &Positions) -> anyhow::Result<Offsets> {
        let offset = |index: usize| positions.get(NAMES[index]).map(|it| it.unwrap_or(self.offsets[index]));
        Ok([offset(0)?, offset(1)?])
    }

    fn read_to(
        &mut self,
        world: &World,
        ends: Offsets,
        ended: bool,
        batch: &mut Batch<Tuple>,
    ) -> anyhow::Result<()> {
        let read = std::mem::replace(&mut self.offsets, ends)..ends;
        for (index, name) in NAMES.into_iter().enumerate().filter(|&(it, _)| read.start[it] < ends[it]) {
            // Small pieces spread a partition over the workers.
            let pieces =
                world.scenario.input[index][read.start[index]..ends[index]].chunks(1 + world.below(2));
            pieces.for_each(|piece| batch.add_tuples(name, piece.iter().copied()));
            batch.set_position(name, &ends[index])?;
        }
        for (name, (end, last)) in NAMES.into_iter().zip(ends.into_iter().zip(world.scenario.ends())) {
            batch.set_status(name, if end < last { PartitionStatus::Behind } else { PartitionStatus::Ended });
        }
        let clock = batch.clock().as_millis();
        world.trace(format_args!("run {} cuts batch {} at {clock}: {read:?}", self.process, batch.txid()));
        let disk = &mut *world.disk.borrow_mut();
        if batch.txid() == disk.oracle.committed() + 1 && disk.prepared.as_ref().is_some_and(|it| *it != read)
        {
            world.note(Case::ReplayWithOtherContents);
        }
        disk.cuts.insert((self.process, batch.txid()), Read { offsets: read, clock, ended });
        Ok(())
    }
}

impl Spout for FakeSpout {
    type Item = Tuple;

    fn guarantee(&self) -> Guarantee {
        world().scenario.spout
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.offsets = [0, 0];
        self.waker = context.waker.clone();
        self.offsets = self.moved_to(context.positions)?;
        world().hazard(100, Case::SpoutFailed)
    }

    fn next_batch(&mut self, batch: &mut Batch<Tuple>) -> anyhow::Result<Next> {
        let world = world();
        world.hazard(200, Case::SpoutFailed)?;
        let arrived = world.arrived.get();
        let mut ends = self.offsets;
        let mut room = batch.room();
        for (end, arrived) in ends.iter_mut().zip(arrived) {
            let count = world.below(4).min(arrived - *end).min(room);
            *end += count;
            room -= count;
        }
        let ended = ends == world.scenario.ends() && world.scenario.bounded;
        self.read_to(&world, ends, ended, batch)?;
        if ends != arrived {
            self.waker.wake_by_ref();
        }
        Ok(if ended { Next::Done } else { Next::WhenWoken })
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<Tuple>) -> anyhow::Result<()> {
        let world = world();
        world.note(Case::ExactRepeat);
        self.read_to(&world, self.moved_to(end)?, false, batch)
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        let world = world();
        world.require("exactly once", world.disk.borrow().oracle.at(context.txid));
        world.process(self.process).saw(context.txid);
        world.hazard(200, Case::SpoutFailed)
    }
}
