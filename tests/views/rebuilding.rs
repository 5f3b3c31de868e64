//! The start of an attempt, on real threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use leister::prelude::*;
use leister::spout::Pusher;
use leister::store::MemoryStore;
use leister::{Running, Update};

use crate::support::sorted;

struct Job {
    running: Running,
    words: Pusher<char>,
    counts: MapState<char, u64>,
    /// The sum of the counts, if the job has the view.
    total: Option<MapState<(), u64>>,
}

type Hook = Box<dyn Fn() + Send + Sync>;

/// With a hook, the job has a view, which calls it for each row.
fn start(config: Config, hook: Option<Hook>) -> Job {
    let topology = Topology::new("words");
    let (spout, words) = PushSpout::bounded(1024);
    let counts = topology.new_stream("words", spout).group_by(|word| *word);
    let counts = counts.persistent_aggregate("counts", Opaque::with_log(), Count);
    let total = hook.map(|hook| {
        let counts = counts.view().regroup(move |_, count| (hook(), count));
        counts.sum().materialize("total")
    });
    Job { running: topology.start(config.workers(2)).unwrap(), words, counts, total }
}

fn store_with(words: &str) -> MemoryStore {
    let store = MemoryStore::new();
    let job = start(Config::new().store(store.clone()), None);
    words.chars().for_each(|word| _ = job.words.send(word).wait().unwrap());
    job.running.shutdown().unwrap();
    store
}

#[test]
fn a_query_waits_for_a_view_that_is_added_to_stored_states() {
    let (open, gate) = mpsc::channel::<()>();
    let gate = Mutex::new(gate);
    let hook = move || gate.lock().unwrap().recv().unwrap_or_default();
    let job = start(
        Config::new().store(store_with("abca")).query_timeout(Duration::from_secs(60)),
        Some(Box::new(hook)),
    );
    let client = job.running.client();
    let early = client.get(job.total.as_ref().unwrap(), ());
    drop(open);
    assert_eq!(early.wait().unwrap().value, Some(4));
}

#[test]
fn a_topology_without_a_view_starts_without_a_batch() {
    let job = start(Config::new().store(store_with("ab")), None);
    let client = job.running.client();
    assert_eq!(client.pause().wait().unwrap(), 2);
    assert_eq!(sorted(client.scan(&job.counts).wait().unwrap().value), [('a', 1), ('b', 1)]);
}

#[test]
fn a_subscriber_hears_nothing_of_a_failed_attempt_or_the_rebuild() {
    let failing = Arc::new(AtomicBool::new(false));
    let armed = failing.clone();
    let hook = move || assert!(!armed.swap(false, Ordering::Relaxed), "injected");
    let job = start(Config::new().store(store_with("ab")), Some(Box::new(hook)));
    let client = job.running.client();
    let mut updates = client.subscribe(job.total.as_ref().unwrap());
    assert!(matches!(updates.recv().unwrap(), Update::Snapshot(answer) if answer.value == [((), 2)]));

    failing.store(true, Ordering::Relaxed);
    let txid = job.words.send('c').wait().unwrap();
    let Update::Changes(changes) = updates.recv().unwrap() else { panic!("a second snapshot") };
    assert_eq!((changes.value, changes.txid), (vec![((), Some(3))], txid));
    let metrics = client.metrics();
    assert_eq!(metrics.replays, 1);
    assert_eq!(metrics.states.iter().map(|state| state.keys).collect::<Vec<_>>(), [3, 1]);
}

#[test]
fn a_query_reads_a_view_and_its_state_at_one_txid() {
    let topology = Topology::new("words");
    let counts = topology.new_stream("words", FixedBatchSpout::new(2, "abcab".chars()).cycle());
    let counts = counts.group_by(|word| *word).persistent_aggregate("counts", Opaque::memory(), Count);
    let total = counts.view().regroup(|_, count| ((), count)).sum().materialize("total");
    let both = topology.new_function("both", |call: Stream<()>| {
        let recounted = call.state_query(&counts, MapScan).map(|(_, _, count)| count).aggregate(Sum);
        recounted.state_query(&total, SnapshotGet)
    });
    let running = topology.start(Config::new().workers(3)).unwrap();
    let mut txids = std::collections::BTreeSet::new();
    while txids.len() < 20 {
        let answer = running.client().call(&both, ()).wait().unwrap();
        assert_eq!(Some(answer.value[0].0), answer.value[0].1);
        txids.insert(answer.txid);
    }
}

#[test]
fn a_view_starts_from_a_seed() {
    let topology = Topology::new("seeded");
    let sums = topology.new_stream("pairs", FixedBatchSpout::from_batches([[('a', 1_u64)]]));
    let sums = sums.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum);
    sums.seed_with(|| Ok([('a', 10), ('b', 20)]));
    let halves = sums.view().map(|_, sum| sum as f64 / 2.0).materialize("halves");
    let running = topology.start(Config::new().workers(2)).unwrap();
    assert_eq!(running.client().get_many(&halves, ['a', 'b']).wait().unwrap().value, [Some(5.5), Some(10.0)]);
}
