//! Ties a plan to its stores.

use std::sync::Arc;

use leister_dsl::__private::{Dues, Placement, Plan, Runnable, Storage};

use super::exactness;
use super::fingerprint::fingerprint;
use super::job::{Custom, Job, Replay, Stored, index_of, map_of};
use super::schedule::Schedule;
use crate::checkpoint::Checkpoints;
use crate::config::Settings;
use crate::store::{MemoryStore, Store};
use crate::{Error, ErrorKind, Guarantee};

/// The stores that a configuration provides.
pub(crate) struct Stores {
    pub log: Arc<dyn Store>,
    pub embedded: Option<Arc<dyn Store>>,
    /// For states that ask for memory.
    pub memory: Arc<dyn Store>,
    pub checkpoints: Option<Arc<Checkpoints>>,
}

impl Stores {
    pub(crate) fn new(log: Option<Arc<dyn Store>>, embedded: Option<Arc<dyn Store>>) -> Self {
        let in_memory = || Arc::new(MemoryStore::new()) as Arc<dyn Store>;
        let log = log.or_else(|| embedded.clone()).unwrap_or_else(in_memory);
        let memory = if log.capabilities().durable { in_memory() } else { log.clone() };
        Self { log, embedded, memory, checkpoints: None }
    }

    /// The checkpoints take the log, and the states that ask for the embedded store.
    #[cfg(any(test, feature = "checkpoints"))]
    pub(crate) fn in_checkpoints(checkpoints: Arc<Checkpoints>) -> Self {
        let store = Arc::new(crate::checkpoint::CheckpointStore(checkpoints.clone()));
        Self { checkpoints: Some(checkpoints), ..Self::new(None, Some(store)) }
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
        runnable: &Runnable,
        settings: Settings,
        stores: &Stores,
    ) -> Result<Self, Error> {
        let mut stored = Vec::new();
        let mut custom = Vec::new();
        for (id, state) in plan.states.iter().enumerate() {
            let at = |error: Error| error.at(&plan.nodes[state.node]);
            match &state.storage {
                Storage::Engine(def) => {
                    let store = stores.place(&def.placement).map_err(at)?;
                    let name = state.name.clone();
                    let map = map_of(&name, def.kind, def.has_rows);
                    let own = Stored {
                        id,
                        name,
                        is_index: false,
                        def: def.clone(),
                        checkpointed: stores.checkpoints.is_some() && Arc::ptr_eq(&store, &stores.log),
                        store,
                        map,
                        replay: Replay::Never,
                    };
                    let index = Stored { is_index: true, map: index_of(&own.name), ..own.clone() };
                    stored.extend([own].into_iter().chain((def.dues != Dues::Unused).then_some(index)));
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
        let spouts = runnable.spouts.iter().map(|spout| spout.guarantee()).collect();
        let job = Self {
            plan,
            operators: runnable.operators.clone(),
            schedule,
            settings,
            log_store: stores.log.clone(),
            checkpoints: stores.checkpoints.clone(),
            stored,
            custom,
            spouts,
            rereads: runnable.spouts.iter().map(|spout| spout.can_reread()).collect(),
            fast_path: false,
            exact_shape: None,
        };
        job.choose_path()
    }

    /// The same job on the same stores, as another process of an elastic cluster.
    pub(crate) fn placed(&self, process: usize, processes: usize) -> Result<Self, Error> {
        let job = Self {
            plan: self.plan.clone(),
            operators: self.operators.clone(),
            schedule: Schedule::of(&self.plan)?,
            settings: Settings { process, processes, ..self.settings.clone() },
            log_store: self.log_store.clone(),
            checkpoints: self.checkpoints.clone(),
            stored: self.stored.clone(),
            // An elastic cluster has none.
            custom: Vec::new(),
            spouts: self.spouts.clone(),
            rereads: self.rereads.clone(),
            fast_path: false,
            exact_shape: None,
        };
        job.choose_path()
    }

    /// Decides how batches commit and are replayed, and refuses what would not be exact.
    fn choose_path(mut self) -> Result<Self, Error> {
        self.fast_path = self.log_store.capabilities().transactions
            && !self.settings.general_path
            && (self.settings.processes == 1 || self.checkpoints.is_some())
            && self.custom.is_empty()
            && self.stored.iter().all(|state| Arc::ptr_eq(&state.store, &self.log_store));
        for state in &mut self.stored {
            state.replay = match exactness::replay(&self.plan, state) {
                _ if self.fast_path || state.checkpointed => Replay::Never,
                // Other processes could not repeat a batch exactly.
                Replay::Skip if self.settings.joins => Replay::Undo,
                replay => replay,
            };
        }
        self.exact_shape = self.fingerprint();
        exactness::check(&self)?;
        Ok(self)
    }

    fn fingerprint(&self) -> Option<u64> {
        let custom = self.custom.iter().any(|state| state.traits.guarantee == Guarantee::Transactional);
        if !custom && !self.stored.iter().any(|state| state.replay == Replay::Skip) {
            return None;
        }
        let mut shape: Vec<String> =
            self.stored_states().map(|state| format!("{} {}", state.name, state.def.kind)).collect();
        shape.extend(self.plan.spouts.iter().map(|spout| spout.name.clone()));
        // A stored state is the same for any number of workers; a user's partitions are not.
        shape.push(format!("{} {}", self.settings.processes, if custom { self.settings.workers } else { 0 }));
        Some(fingerprint(&self.plan, shape))
    }
}
