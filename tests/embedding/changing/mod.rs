//! Changing a job over existing data.

mod connectors;
mod filling;
mod killed;
mod seeding;
mod states;
mod values;

use std::collections::BTreeMap;

use leister::prelude::*;
use leister::store::MemoryStore;
use leister::{Error, Key, Value};

use crate::support::*;

const KEYS: u64 = 10;

/// The keys of the input's tuples from `first` up to `end`.
fn keys(first: u64, end: u64) -> impl Iterator<Item = u64> {
    (first..end).map(|number| number % KEYS)
}

fn input(topology: &Topology, name: &str, end: u64) -> Stream<u64> {
    topology.new_stream(name, FixedBatchSpout::new(KEYS as usize, keys(0, end)))
}

/// Runs a version of the job until the input, which has grown to `end` tuples, is committed. Gives one state.
fn run<K: Key + Ord, V: Value>(
    config: &Config,
    end: u64,
    build: impl FnOnce(&Topology, Stream<u64>) -> MapState<K, V>,
) -> Result<BTreeMap<K, V>, Error> {
    let topology = Topology::new("job");
    let state = build(&topology, input(&topology, "numbers", end));
    finish(topology, config, &state)
}

fn finish<K: Key + Ord, V: Value>(
    topology: Topology,
    config: &Config,
    state: &MapState<K, V>,
) -> Result<BTreeMap<K, V>, Error> {
    let running = topology.start(config.clone())?;
    running.client().drained().wait()?;
    let table = running.client().scan(state).wait()?.value.into_iter().collect();
    running.shutdown().map(|()| table)
}

fn fresh() -> Config {
    config().store(MemoryStore::new())
}

fn on_both_paths(test: impl Fn(&Config)) {
    for general in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        test(&config().data_dir(dir.path()).general_path(general));
    }
}
