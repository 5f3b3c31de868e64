use std::sync::Arc;

use leister_dsl::__private::{Connectors, Flow, NodeRole, Plan, StateId, Storage};
use leister_dsl::__private::{CustomStates, CustomTraits, Placement, StoredState};

use super::exactness;
use super::schedule::Schedule;
use crate::config::Settings;
use crate::store::{MapSpec, MemoryStore, Store};
use crate::{Error, ErrorKind, Guarantee};

/// A plan that has been checked and tied to its stores. It does not change while the topology runs.
pub(crate) struct Job {
    pub plan: Arc<Plan>,
    pub schedule: Schedule,
    pub settings: Settings,
    pub log_store: Arc<dyn Store>,
    pub stored: Vec<Stored>,
    pub custom: Vec<Custom>,
    /// By spout.
    pub spouts: Vec<Guarantee>,
    /// One transaction commits the log and every state.
    pub fast_path: bool,
    /// If a prepared batch must be repeated exactly: a fingerprint of all that must not change meanwhile.
    pub exact_shape: Option<u64>,
}

/// A state that the engine stores.
pub(crate) struct Stored {
    pub id: StateId,
    pub def: StoredState,
    pub store: Arc<dyn Store>,
    pub map: MapSpec,
    pub replay: Replay,
}

/// A state of the user's own.
pub(crate) struct Custom {
    pub id: StateId,
    pub partitions: Arc<dyn CustomStates>,
    pub traits: CustomTraits,
}

/// What a state does about an attempt that wrote to it and then failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replay {
    /// There is no such attempt on the fast path.
    Never,
    Undo,
    /// The batch is repeated exactly, and the keys that have it are skipped.
    Skip,
    ApplyAgain,
}

/// The stores that a configuration provides.
pub(crate) struct Stores {
    pub log: Arc<dyn Store>,
    pub embedded: Option<Arc<dyn Store>>,
    /// For states that ask for memory.
    pub memory: Arc<dyn Store>,
}

impl Stores {
    pub(crate) fn new(log: Option<Arc<dyn Store>>, embedded: Option<Arc<dyn Store>>) -> Self {
        let in_memory = || Arc::new(MemoryStore::new()) as Arc<dyn Store>;
        let log = log.or_else(|| embedded.clone()).unwrap_or_else(in_memory);
        let memory = if log.capabilities().durable { in_memory() } else { log.clone() };
        Self { log, embedded, memory }
    }

    fn place(&self, placement: &Placement) -> Result<Arc<dyn Store>, Error> {
        let store = match placement {
            Placement::WithLog => &self.log,
            Placement::Memory => &self.memory,
            Placement::In(store) => store,
            Placement::Embedded => self.embedded.as_ref().ok_or_else(|| {
                let message = "the state is embedded, so the configuration needs a `data_dir`; \
                               to keep nothing, use `memory()` instead";
                Error::new(ErrorKind::Config, message)
            })?,
        };
        Ok(if store.location() == self.log.location() { &self.log } else { store }.clone())
    }
}

impl Job {
    /// Finds what is wrong with a plan before any store is opened.
    pub(crate) fn schedule(plan: &Plan) -> Result<Schedule, Error> {
        plan.errors.first().map_or_else(|| Schedule::of(plan), |error| Err(error.clone()))
    }

    pub(crate) fn new(
        plan: Arc<Plan>,
        schedule: Schedule,
        connectors: &Connectors,
        settings: Settings,
        stores: &Stores,
    ) -> Result<Self, Error> {
        let mut stored = Vec::new();
        let mut custom = Vec::new();
        for (id, state) in plan.states.iter().enumerate() {
            let at = |error: Error| error.at(&plan.nodes[state.node]);
            match &state.storage {
                Storage::Engine(def) => {
                    let store = stores.place(&def.spec.placement).map_err(at)?;
                    let map = MapSpec::state(&state.name, def.spec.kind);
                    stored.push(Stored { id, def: def.clone(), store, map, replay: Replay::Never });
                }
                Storage::Custom(partitions) => {
                    let traits = partitions.open(settings.local_workers(), settings.total_workers());
                    custom.push(Custom {
                        id,
                        partitions: partitions.clone(),
                        traits: traits.map_err(|error| at(error.into()))?,
                    });
                }
                Storage::Memory => {}
            }
        }
        let fast_path = stores.log.capabilities().transactions
            && !settings.general_path
            && settings.processes == 1
            && custom.is_empty()
            && stored.iter().all(|state| Arc::ptr_eq(&state.store, &stores.log));
        for state in stored.iter_mut().filter(|_| !fast_path) {
            state.replay = exactness::replay(&plan, state);
        }
        let spouts = connectors.spouts.iter().map(|spout| spout.guarantee()).collect();
        let mut job = Self {
            plan,
            schedule,
            settings,
            log_store: stores.log.clone(),
            stored,
            custom,
            spouts,
            fast_path,
            exact_shape: None,
        };
        job.exact_shape = job.shape();
        exactness::check(&job)?;
        Ok(job)
    }

    /// Whether the log and every state are in this store.
    #[cfg(feature = "embedded")]
    pub(crate) fn is_all_in(&self, store: &Arc<dyn Store>) -> bool {
        let mut stores = self.stored.iter().map(|state| &state.store).chain([&self.log_store]);
        self.custom.is_empty() && stores.all(|other| other.location() == store.location())
    }

    /// Whether a failed attempt can stay visible in some state until its batch has been replayed.
    pub(crate) fn replay_mends(&self) -> bool {
        self.stored.iter().any(|state| matches!(state.replay, Replay::Skip | Replay::ApplyAgain))
            || self.custom.iter().any(|state| state.traits.guarantee != Guarantee::Opaque)
    }

    /// It is stored, so it depends only on what the user wrote, and must never change for the same topology.
    fn shape(&self) -> Option<u64> {
        let custom = self.custom.iter().any(|state| state.traits.guarantee == Guarantee::Transactional);
        if !custom && !self.stored.iter().any(|state| state.replay == Replay::Skip) {
            return None;
        }
        let nodes =
            self.plan.nodes.iter().filter(|node| node.flow == Flow::Batches && node.role != NodeRole::Hidden);
        let mut shape: Vec<String> = nodes.map(|node| node.verb.to_owned()).collect();
        shape.extend(self.stored.iter().map(|state| format!("{} {}", state.map.name, state.def.spec.kind)));
        shape.extend(self.plan.spouts.iter().map(|spout| spout.name.clone()));
        // A stored state is the same for any number of workers; a user's partitions are not.
        shape.push(format!("{} {}", self.settings.processes, if custom { self.settings.workers } else { 0 }));
        Some(xxhash_rust::xxh3::xxh3_64(shape.join("\n").as_bytes()) >> 11)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.custom.iter().for_each(|state| state.partitions.close());
    }
}
