use std::sync::Arc;

use leister_core::companion;
use leister_dsl::__private::{
    CustomStates, CustomTraits, Operator, Plan, StateId, StoredEntries, StoredState, index_entries,
};

use super::schedule::Schedule;
use crate::Guarantee;
use crate::checkpoint::Checkpoints;
use crate::config::Settings;
use crate::store::{Codec, MapSpec, Store};

/// A plan that has been checked and tied to its stores. It does not change while the topology runs.
pub(crate) struct Job {
    pub plan: Arc<Plan>,
    /// By node.
    pub operators: Vec<Arc<dyn Operator>>,
    pub schedule: Schedule,
    pub settings: Settings,
    pub log_store: Arc<dyn Store>,
    /// If there are any, they are the log's store.
    pub checkpoints: Option<Arc<Checkpoints>>,
    pub stored: Vec<Stored>,
    pub custom: Vec<Custom>,
    /// By spout.
    pub spouts: Vec<Guarantee>,
    /// By spout, whether it can read its input again.
    pub rereads: Vec<bool>,
    /// One transaction commits the log and every state.
    pub fast_path: bool,
    /// If a prepared batch must be repeated exactly: a fingerprint of all that must not change meanwhile.
    pub exact_shape: Option<u64>,
}

/// A map that the engine stores: a state, or the time index of the state before it.
#[derive(Clone)]
pub(crate) struct Stored {
    pub id: StateId,
    /// The state's.
    pub name: String,
    pub is_index: bool,
    pub def: StoredState,
    pub store: Arc<dyn Store>,
    pub map: MapSpec,
    /// It is in the checkpoints. So it has one lane, and commits with the log on either path.
    pub checkpointed: bool,
    pub replay: Replay,
}

/// The map of a state's records. A tree that a failed attempt has half changed is of no use, so pages can be undone.
pub(crate) fn map_of(name: &str, kind: Guarantee, has_rows: bool) -> MapSpec {
    if has_rows {
        MapSpec::state(companion::rows(name), Guarantee::Opaque)
    } else {
        MapSpec::state(name, kind)
    }
}

pub(crate) fn index_of(name: &str) -> MapSpec {
    MapSpec::state(companion::time_index(name), Guarantee::Opaque)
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
    /// There is no such attempt for a state that commits with the log.
    Never,
    Undo,
    /// The batch is repeated exactly, and the keys that have it are skipped.
    Skip,
    ApplyAgain,
}

impl Job {
    /// The stored states, without their indexes.
    pub(crate) fn stored_states(&self) -> impl Iterator<Item = &Stored> {
        self.stored.iter().filter(|state| !state.is_index)
    }

    /// Reads the records of one of its maps.
    pub(crate) fn entries(&self, map: &Stored, codec: Codec) -> StoredEntries {
        if map.is_index {
            index_entries(codec)
        } else {
            StoredEntries::new(self.plan.states[map.id].entry_type(), codec)
        }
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
}

impl Drop for Job {
    fn drop(&mut self) {
        self.custom.iter().for_each(|state| state.partitions.close());
    }
}
