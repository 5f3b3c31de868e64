//! Which key groups of each state a process holds, with checkpoints.

use std::sync::Arc;

use leister_dsl::__private::{Site, StoredEntries, index_worker};

use super::job::{Job, Stored};
use crate::checkpoint::{Layout, MapLayout, Routing};
use crate::store::{Codec, KEY_GROUPS};

impl Job {
    pub(crate) fn layout(&self) -> Layout {
        let states = self.stored.iter().filter(|state| state.checkpointed);
        Layout::new(
            self.settings.process,
            states.map(|state| (state.map.name.clone(), self.layout_of(state))),
        )
    }

    fn layout_of(&self, state: &Stored) -> MapLayout {
        let (own, all) = (self.settings.local_workers(), self.settings.total_workers());
        if state.is_index {
            // The last process has the pages of workers that are no more.
            let held = own.start as u32..if own.end == all { KEY_GROUPS } else { own.end as u32 };
            return MapLayout { routing: Routing::Worker(Arc::new(|| Box::new(index_worker))), held };
        }
        let (plan, id) = (self.plan.clone(), state.id);
        let entries = move || StoredEntries::new(plan.states[id].entry_type(), Codec::MessagePack);
        let routing = if entries().routes_by_part() {
            Routing::Part(Arc::new(move || {
                let (mut entries, mut scratch) = (entries(), Vec::new());
                Box::new(move |key| entries.group(key, &mut scratch))
            }))
        } else {
            Routing::Whole
        };
        MapLayout { routing, held: Site::groups_of(own, all) }
    }
}
