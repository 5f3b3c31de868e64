//! `partition_persist` with a user's own state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leister::prelude::*;
use leister::state::{CustomState, State, StateCommit, StateRecover};
use leister::store::MemoryStore;
use leister::{ErrorKind, Guarantee, Partition, Txid};
use parking_lot::Mutex;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Recover(Txid),
    Begin(Txid),
    Update,
    Commit(Txid),
}

/// What the partitions of a [`Tally`] share with the test.
#[derive(Clone, Default)]
pub struct Fixture {
    transactional: bool,
    survives_rescaling: bool,
    /// Each of these batches fails once, on the last partition, after it has been applied there.
    failing: Arc<Mutex<Vec<Txid>>>,
    /// The partition, the epoch and the call.
    calls: Arc<Mutex<Vec<(usize, u64, Call)>>>,
}

/// Counts keys, by keeping each batch's.
pub struct Tally {
    fixture: Fixture,
    partition: Partition,
    applying: StateCommit,
    batches: BTreeMap<Txid, Vec<u32>>,
}

impl Tally {
    fn count(&self, key: u32) -> u64 {
        self.batches.values().flatten().filter(|&&seen| seen == key).count() as u64
    }

    fn note(&self, epoch: u64, call: Call) {
        self.fixture.calls.lock().push((self.partition.index, epoch, call));
    }
}

impl State for Tally {
    fn guarantee(&self) -> Guarantee {
        if self.fixture.transactional { Guarantee::Transactional } else { Guarantee::Opaque }
    }

    fn is_durable(&self) -> bool {
        false
    }

    fn survives_rescaling(&self) -> bool {
        self.fixture.survives_rescaling
    }

    fn recover(&mut self, context: &StateRecover) -> anyhow::Result<()> {
        self.note(context.epoch, Call::Recover(context.committed));
        self.batches.retain(|&txid, _| self.fixture.transactional || txid <= context.committed);
        Ok(())
    }

    fn begin_commit(&mut self, context: &StateCommit) -> anyhow::Result<()> {
        self.note(context.epoch, Call::Begin(context.txid));
        self.applying = *context;
        Ok(())
    }

    fn commit(&mut self, context: &StateCommit) -> anyhow::Result<()> {
        self.note(context.epoch, Call::Commit(context.txid));
        let mut failing = self.fixture.failing.lock();
        if self.partition.index + 1 == self.partition.count && failing.first() == Some(&context.txid) {
            anyhow::bail!("batch {} is lost", failing.remove(0));
        }
        Ok(())
    }
}

impl Fixture {
    fn failing(transactional: bool, txids: impl IntoIterator<Item = Txid>) -> Self {
        Self { transactional, failing: Arc::new(Mutex::new(txids.into_iter().collect())), ..Self::default() }
    }

    pub fn opener(self) -> impl Fn(Partition) -> anyhow::Result<Tally> + Send + Sync {
        move |partition| {
            let fixture = self.clone();
            let applying = StateCommit::new(0, 0);
            Ok(Tally { fixture, partition, applying, batches: BTreeMap::new() })
        }
    }

    /// The state, and each tuple with its key's new count.
    fn persist(&self, keys: Stream<u32>) -> (CustomState<Tally>, Stream<(u32, u64)>) {
        keys.partition_by(|&key| key).partition_persist("tally", self.clone().opener(), |tally, keys, out| {
            tally.note(tally.applying.epoch, Call::Update);
            tally.batches.entry(tally.applying.txid).or_insert_with(|| keys.clone());
            out.emit_all(keys.into_iter().map(|key| (key, tally.count(key))));
            Ok(())
        })
    }

    fn calls_of(&self, partition: usize) -> Vec<Call> {
        self.calls.lock().iter().filter(|call| call.0 == partition).map(|call| call.2).collect()
    }
}

fn look_up(keys: Stream<u32>, tally: &CustomState<Tally>) -> Stream<(u32, u64)> {
    keys.partition_by(|&key| key)
        .bulk_query(tally, |tally, keys| Ok(keys.iter().map(|&key| tally.count(key)).collect()))
}

const KEYS: &[&[u32]] = &[&[1, 2, 3], &[], &[1, 1, 4]];
const NEW_COUNTS: &[&[(u32, u64)]] = &[&[(1, 1), (2, 1), (3, 1)], &[], &[(1, 3), (1, 3), (4, 1)]];

#[test]
fn every_partition_commits_every_batch_after_all_have_committed_the_one_before() {
    for (workers, config) in configs() {
        let fixture = Fixture::default();
        assert_eq!(sorted(run(config, KEYS, |keys| fixture.persist(keys).1).unwrap()), NEW_COUNTS);

        let batches = (1..=3).flat_map(|txid| [Call::Begin(txid), Call::Update, Call::Commit(txid)]);
        let expected = Vec::from_iter([Call::Recover(0)].into_iter().chain(batches));
        (0..workers).for_each(|partition| assert_eq!(fixture.calls_of(partition), expected));
        let calls = fixture.calls.lock();
        let txids = calls.iter().filter_map(|call| match call.2 {
            Call::Recover(txid) | Call::Begin(txid) | Call::Commit(txid) => Some(txid),
            Call::Update => None,
        });
        assert!(txids.is_sorted(), "{calls:?}");
    }
}

#[test]
fn after_a_failure_every_partition_recovers_in_a_new_epoch_and_the_batch_counts_once() {
    for transactional in [false, true] {
        for (workers, config) in configs() {
            let fixture = Fixture::failing(transactional, [3]);
            assert_eq!(sorted(run(config, KEYS, |keys| fixture.persist(keys).1).unwrap()), NEW_COUNTS);
            let replay = [Call::Recover(2), Call::Begin(3), Call::Update, Call::Commit(3)];
            assert!((0..workers).all(|partition| fixture.calls_of(partition).ends_with(&replay)));
            let epochs = Vec::from_iter(fixture.calls.lock().iter().map(|call| call.1));
            assert!(epochs.is_sorted() && epochs.first() < epochs.last(), "{epochs:?}");
        }
    }
}

#[test]
fn queries_never_see_a_batch_that_is_half_applied_or_has_failed() {
    for transactional in [false, true] {
        for (_, config) in configs() {
            let topology = Topology::new("whole");
            let fixture = Fixture::failing(transactional, (5..40).step_by(5));
            let (tally, _) =
                fixture.persist(topology.new_stream("keys", scattered(&[[0, 1, 2, 3, 4, 5, 6]; 40])));
            let counts =
                topology.new_function("counts", |all: Stream<()>| look_up(all.flat_map(|()| 0..7), &tally));
            let running = topology.start(config.retry_backoff(Duration::from_millis(5))).unwrap();
            loop {
                let answer = running.client().call(&counts, ()).wait().unwrap();
                let expected = Vec::from_iter((0..7).map(|key| (key, answer.txid)));
                assert_eq!(sorted([answer.value]), [expected], "transactional: {transactional}");
                if answer.txid == 40 {
                    break;
                }
            }
            assert!(fixture.failing.lock().is_empty());
        }
    }
}

#[test]
fn a_batch_reads_the_state_before_it_updates_it_on_every_attempt() {
    check_batches(
        KEYS,
        |keys| look_up(keys.clone(), &Fixture::failing(false, [1, 3]).persist(keys).0),
        &[&[(1, 0), (2, 0), (3, 0)], &[], &[(1, 1), (1, 1), (4, 0)]],
    );
}

#[test]
fn a_batch_cannot_read_a_state_that_does_not_undo() {
    let read = |keys: Stream<_>| look_up(keys.clone(), &Fixture::failing(true, [1, 3]).persist(keys).0);
    assert_says(&run(config(1), KEYS, read).unwrap_err(), &["\"tally\"", "make the state opaque"]);
}

#[test]
fn a_batch_cannot_read_the_state_with_what_the_update_emits() {
    let error = run(config(1), KEYS, |keys| {
        let (tally, counts) = Fixture::default().persist(keys);
        look_up(counts.map(|(key, _)| key), &tally)
    });
    assert_says(&error.unwrap_err(), &["before it updates it", file!()]);
}

#[test]
fn a_change_in_the_number_of_workers_is_refused_unless_the_state_survives_it() {
    let store = MemoryStore::new();
    let start = |workers, survives_rescaling| {
        let topology = Topology::new("rescale");
        let _ = Fixture { survives_rescaling, ..Fixture::default() }
            .persist(topology.new_stream("keys", scattered(KEYS)));
        drain(topology, config(workers).store(store.clone()))?.shutdown()
    };
    start(3, false).unwrap();
    start(3, false).unwrap();
    let error = start(1, false).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert_says(&error, &["\"tally\"", "use 3", "survives_rescaling"]);
    start(1, true).unwrap();
}

#[test]
fn a_state_that_cannot_be_opened_fails_the_start() {
    let error = run(config(3), KEYS, |keys| {
        let open = |_| Err::<Tally, _>(anyhow::anyhow!("no such table"));
        keys.partition_persist::<_, ()>("tally", open, |_, _, _| Ok(())).1
    });
    assert_says(&error.unwrap_err(), &["\"tally\"", "no such table", file!()]);
}
