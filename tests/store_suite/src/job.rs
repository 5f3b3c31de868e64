//! A job that counts numbers by their remainder, and whose input a test lets in bit by bit.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use harness::eventually;
use leister::Guarantee;
use leister::prelude::*;
use leister::spout::{Batch, Next, Open, Positions, Spout};
use leister::state::StateSpec;
use leister::store::{MapSpec, Scan, Store};

use crate::maps::counts;

pub const TOTAL: u64 = 1000;
const KEYS: u64 = 20;
const BATCH: u64 = 50;

/// How many of the numbers below [`TOTAL`] have arrived.
#[derive(Clone, Default)]
pub struct Input(Arc<AtomicU64>);

struct Numbers {
    input: Input,
    position: u64,
}

impl Input {
    pub fn of(numbers: u64) -> Self {
        Self(Arc::new(numbers.into()))
    }

    pub fn grow_to(&self, numbers: u64) {
        self.0.store(numbers, SeqCst);
    }

    pub fn stream(&self, topology: &Topology) -> Stream<u64> {
        topology.new_stream("numbers", Numbers { input: self.clone(), position: 0 })
    }

    /// The job, with its state `counts`.
    pub fn counting(&self, state: StateSpec) -> Topology {
        let topology = Topology::new("job");
        self.stream(&topology).group_by(|number| number % KEYS).persistent_aggregate("counts", state, Count);
        topology
    }
}

impl Numbers {
    fn advance_to(&mut self, end: u64, batch: &mut Batch<u64>) -> anyhow::Result<()> {
        batch.add_tuples("all", self.position..end);
        self.position = end;
        batch.set_position("all", &end)
    }
}

impl Spout for Numbers {
    type Item = u64;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        // In a cluster, process 0 reads them all.
        self.position = if context.process == 0 { context.positions.get("all")?.unwrap_or(0) } else { TOTAL };
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<u64>) -> anyhow::Result<Next> {
        let end = self.input.0.load(SeqCst).min(self.position + BATCH.min(batch.room() as u64));
        if end > self.position {
            self.advance_to(end, batch)?;
        }
        Ok(if self.position == TOTAL { Next::Done } else { Next::After(Duration::from_millis(2)) })
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<u64>) -> anyhow::Result<()> {
        self.advance_to(end.get("all")?.unwrap_or(self.position), batch)
    }
}

pub fn config(log: impl Store) -> Config {
    Config::new().store(log).workers(2).retry_backoff(Duration::from_millis(5))
}

fn stored_counts(store: &dyn Store) -> Vec<u64> {
    let map = store.open(&counts().read_only()).unwrap();
    let mut values = Vec::new();
    map.scan(&Scan::all(), &mut |_, record| {
        values.push(map.codec().decode(record.value)?);
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    values
}

pub fn wait_until_counted(store: &dyn Store, numbers: u64) {
    eventually("the input is counted", || stored_counts(store).iter().sum::<u64>() == numbers);
}

#[track_caller]
pub fn assert_exact(store: &dyn Store) {
    assert_eq!(stored_counts(store), [TOTAL / KEYS; KEYS as usize], "in {}", store.location());
}

/// Deletes the job's log and state.
pub fn clear(store: &dyn Store) {
    store.delete(&counts()).unwrap();
    store.delete(&MapSpec::log("job")).unwrap();
}
