//! Ties a plan to its stores.

use std::sync::Arc;

use leister_dsl::__private::{Dues, Placement, Plan, Runnable, Storage};

use super::exactness;
use super::fingerprint::fingerprint;
use super::job::{Custom, Job, Replay, Stored, index_of, map_of};
use super::schedule::Schedule;
use crate::config::Settings;
use crate::store::{MemoryStore, Store};
use crate::{Error, ErrorKind, Guarantee};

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
        let fast_path = stores.log.capabilities().transactions
            && !settings.general_path
            && settings.processes == 1
            && custom.is_empty()
            && stored.iter().all(|state| Arc::ptr_eq(&state.store, &stores.log));
        for state in stored.iter_mut().filter(|_| !fast_path) {
            state.replay = exactness::replay(&plan, state);
        }
        let spouts = runnable.spouts.iter().map(|spout| spout.guarantee()).collect();
        let mut job = Self {
            plan,
            operators: runnable.operators.clone(),
            schedule,
            settings,
            log_store: stores.log.clone(),
            stored,
            custom,
            spouts,
            rereads: runnable.spouts.iter().map(|spout| spout.can_reread()).collect(),
            fast_path,
            exact_shape: None,
        };
        job.exact_shape = job.fingerprint();
        exactness::check(&job)?;
        Ok(job)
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
