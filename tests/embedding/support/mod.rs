mod faulty;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use faulty::Faulty;
pub use harness::eventually;
use leister::prelude::*;
use leister::spout::Pusher;
use leister::{Client, Error, ErrorKind, Key, Running, Value};
use parking_lot::{Condvar, Mutex};

pub fn config() -> Config {
    Config::new().workers(2).retry_backoff(Duration::from_millis(1))
}

/// A running topology that counts the numbers that are pushed to it.
pub struct Counter {
    pub running: Running,
    pub client: Client,
    pub pusher: Pusher<u64>,
    pub counts: MapState<u64, u64>,
}

impl Counter {
    pub fn start(config: Config) -> Self {
        Self::with(config, 100_000, |_| {})
    }

    /// `look` sees each number on a worker.
    pub fn with(config: Config, capacity: usize, look: impl Fn(&u64) + Send + Sync + 'static) -> Self {
        let topology = Topology::new("counter");
        let (spout, pusher) = PushSpout::bounded(capacity);
        let counts = count(topology.new_stream("numbers", spout).peek(look), "counts");
        let running = topology.start(config).unwrap();
        Self { client: running.client(), running, pusher, counts }
    }

    pub fn get(&self, key: u64) -> Option<u64> {
        self.client.get(&self.counts, key).wait().unwrap().value
    }

    pub fn table(&self) -> BTreeMap<u64, u64> {
        table(&self.client, &self.counts)
    }

    /// Returns the txid that committed the last one.
    pub fn push_all(&self, keys: impl IntoIterator<Item = u64>) -> u64 {
        keys.into_iter().fold(None, |_, key| Some(self.pusher.send(key))).unwrap().wait().unwrap()
    }
}

pub fn count(numbers: Stream<u64>, name: &str) -> MapState<u64, u64> {
    numbers.group_by(|number| *number).persistent_aggregate(name, Opaque::with_log(), Count)
}

pub fn table<K: Key + Ord, V: Value>(client: &Client, state: &MapState<K, V>) -> BTreeMap<K, V> {
    let rows = client.scan(state).wait().unwrap().value;
    let count = rows.len();
    let table = BTreeMap::from_iter(rows);
    assert_eq!(table.len(), count, "a scan gave a key twice");
    table
}

pub fn tally(keys: impl IntoIterator<Item = u64>) -> BTreeMap<u64, u64> {
    let mut counts = BTreeMap::new();
    keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let Err(error) = result else { panic!("expected an error that says {words:?}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// Holds threads up until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    open: bool,
    reached: bool,
}

impl Gate {
    pub fn pass(&self) {
        let mut state = self.0.0.lock();
        state.reached = true;
        self.0.1.wait_while_for(&mut state, |state| !state.open, Duration::from_secs(60));
    }

    pub fn wait_until_reached(&self) {
        eventually("the gate is reached", || self.0.0.lock().reached);
    }

    pub fn open(&self) {
        self.0.0.lock().open = true;
        self.0.1.notify_all();
    }

    /// For [`Counter::with`].
    pub fn for_tuples(&self) -> impl Fn(&u64) + Send + Sync + use<> {
        let gate = self.clone();
        move |_| gate.pass()
    }
}
