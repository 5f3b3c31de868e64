//! The stores of one test, and a count that runs on them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use leister::prelude::*;
use leister::state::StateSpec;
use leister::store::{Codec, MapSpec, MemoryStore, Scan, Store};
use leister::{Answer, Error, Guarantee, Running};
use parking_lot::Mutex;

use super::store::TappedStore;
use super::tap::Tap;
use super::{Applied, Counts, Gate, Source, Step, Tuple, Verdict, wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// The log and the states share a store.
    Fast,
    /// The log is in one store, and the states are in another.
    General,
}

pub const PATHS: [Path; 2] = [Path::Fast, Path::General];

pub struct Rig {
    pub log: TappedStore,
    pub states: TappedStore,
    tap: Arc<Tap>,
    /// The verdicts that have yet to be passed.
    script: Arc<Mutex<VecDeque<(Step, Verdict)>>>,
}

/// A topology that keeps the state "counts".
pub struct Counting {
    pub topology: Topology,
    pub counts: MapState<u32, u64>,
    pub config: Config,
}

pub struct Started {
    pub running: Running,
    pub counts: MapState<u32, u64>,
}

impl Rig {
    pub fn new(path: Path) -> Self {
        let tap = Arc::<Tap>::default();
        let store = || TappedStore { inner: MemoryStore::new(), tap: tap.clone() };
        let log = store();
        Self {
            states: if path == Path::Fast { log.clone() } else { store() },
            log,
            tap,
            script: Arc::default(),
        }
    }

    /// Batches are cut as the source says, however slow the machine, and retries do not wait.
    pub fn config(&self) -> Config {
        let config = Config::new().store(self.log.clone()).workers(2);
        config.batch_time(Duration::from_secs(3600)).retry_backoff(Duration::ZERO)
    }

    pub fn spec(&self, kind: Guarantee) -> StateSpec {
        match kind {
            Guarantee::Opaque => Opaque::in_store(self.states.clone()),
            Guarantee::Transactional => Transactional::in_store(self.states.clone()),
            _ => NonTransactional::in_store(self.states.clone()),
        }
    }

    pub fn count(&self, source: &Source, kind: Guarantee) -> Counting {
        self.count_after(source, kind, |tuples| tuples)
    }

    pub fn count_after(
        &self,
        source: &Source,
        kind: Guarantee,
        steps: impl FnOnce(Stream<Tuple>) -> Stream<Tuple>,
    ) -> Counting {
        let topology = Topology::new("test");
        let tuples = steps(topology.new_stream("source", source.clone()));
        self.count_stream(topology, tuples, kind)
    }

    pub fn count_stream(&self, topology: Topology, tuples: Stream<Tuple>, kind: Guarantee) -> Counting {
        let counts =
            tuples.group_by(|tuple| tuple.key).persistent_aggregate("counts", self.spec(kind), Count);
        Counting { topology, counts, config: self.config() }
    }

    /// Decides the fate of every call to the stores from now on.
    pub fn judge(&self, judge: impl Fn(Step) -> Verdict + Send + Sync + 'static) {
        *self.tap.judge.lock() = Some(Arc::new(judge));
    }

    /// Passes these verdicts in turn, each when its step next comes. The test fails if one never does.
    pub fn script(&self, script: &[(Step, Verdict)]) {
        self.script.lock().extend(script);
        let script = self.script.clone();
        self.judge(move |step| {
            script.lock().pop_front_if(|(due, _)| *due == step).map_or(Verdict::Pass, |(_, verdict)| verdict)
        });
    }

    /// Holds up the first call that is this step.
    pub fn hold(&self, held: Step) -> Gate {
        let gate = Gate::default();
        let in_store = gate.clone();
        self.judge(move |step| {
            if step == held {
                in_store.hold_first();
            }
            Verdict::Pass
        });
        gate
    }

    pub fn history(&self) -> Vec<Applied> {
        self.tap.history.lock().clone()
    }

    pub fn steps(&self) -> Vec<Step> {
        self.tap.history.lock().iter().map(|applied| applied.step).collect()
    }

    /// A copy of a store as it was just after this step.
    pub fn backup(&self, store: &TappedStore, step: Step) -> TappedStore {
        let history = self.history();
        let inner = MemoryStore::new();
        let end = history.iter().position(|applied| applied.step == step).unwrap();
        let own = history[..=end].iter().filter(|applied| applied.store == store.location());
        own.for_each(|applied| applied.change.apply_to(&inner).unwrap());
        TappedStore { inner, tap: self.tap.clone() }
    }

    /// What the store holds of "counts", committed or not.
    pub fn stored_counts(&self) -> Counts {
        let map = self.states.inner.open(&MapSpec::state("counts", Guarantee::Opaque)).unwrap();
        let mut counts = Counts::new();
        map.scan(&Scan::all(), &mut |key, record| {
            counts.insert(Codec::MessagePack.decode(key)?, Codec::MessagePack.decode(record.value)?);
            Ok(ControlFlow::Continue(()))
        })
        .unwrap();
        counts
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let left = self.script.lock();
        assert!(left.is_empty() || std::thread::panicking(), "these faults never came: {left:?}");
    }
}

impl Counting {
    pub fn with(self, change: impl FnOnce(Config) -> Config) -> Self {
        Self { config: change(self.config), ..self }
    }

    /// Commits each batch by itself, on the fast path too.
    pub fn one_by_one(self) -> Self {
        self.with(|config| config.max_pending(1))
    }

    pub fn inexact(self) -> Self {
        self.topology.accept_inexact();
        self
    }

    pub fn start(self) -> Result<Started, Error> {
        Ok(Started { running: wait(self.topology.start_async(self.config))?, counts: self.counts })
    }

    pub fn run(self) -> Result<Counts, Error> {
        self.start()?.finish()
    }

    #[track_caller]
    pub fn run_to_its_death(self) {
        assert_eq!(self.run().unwrap_err().kind(), Verdict::DEATH);
    }
}

impl Started {
    pub fn read(&self) -> Result<(u64, Counts), Error> {
        let Answer { value, txid, .. } = wait(self.running.client().scan(&self.counts))?;
        Ok((txid, value.into_iter().collect()))
    }

    /// The counts at the end of the input.
    pub fn finish(self) -> Result<Counts, Error> {
        wait(self.running.client().drained())?;
        let (_, counts) = self.read()?;
        self.running.shutdown().map(|()| counts)
    }
}
