//! What one worker keeps for a whole attempt, and shares between its stages.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::site::Site;
use crate::ids::{NodeId, StateId};
use crate::plan::{Dues, Plan, Storage};
use crate::rows::page_type;
use crate::shard::{Binding, EntryType, SharedShard};
use crate::spout::Positions;

pub struct Resources {
    pub site: Site,
    /// Set once the attempt is over, for an operator that waits.
    pub ended: Arc<AtomicBool>,
    /// By state.
    pub(crate) bindings: Vec<Binding>,
    /// What operators had saved in the batch log when the attempt began.
    pub(crate) saved: Positions,
    pub(crate) epoch: u64,
    /// By state, and by whether it is the state's time index.
    shards: RefCell<hashbrown::HashMap<(StateId, bool), SharedShard>>,
    /// What the shards take together.
    cache_bytes: Arc<AtomicUsize>,
    by_node: RefCell<hashbrown::HashMap<NodeId, Rc<dyn Any>>>,
}

impl Resources {
    pub fn new(site: Site, bindings: Vec<Binding>, saved: Positions, epoch: u64) -> Self {
        Self {
            site,
            ended: Arc::default(),
            bindings,
            saved,
            epoch,
            shards: RefCell::default(),
            cache_bytes: Arc::default(),
            by_node: RefCell::default(),
        }
    }

    /// The value that `node` keeps on this worker, made on first use.
    pub(crate) fn of<R: 'static>(&self, node: NodeId, make: &dyn Fn() -> R) -> Rc<RefCell<R>> {
        let value = self.erased(node, &|| Rc::new(RefCell::new(make())));
        value.downcast().unwrap_or_else(|_| crate::tuples::mismatch())
    }

    fn erased(&self, node: NodeId, make: &dyn Fn() -> Rc<dyn Any>) -> Rc<dyn Any> {
        self.by_node.borrow_mut().entry(node).or_insert_with(make).clone()
    }

    /// This worker's share of a state.
    pub(crate) fn shard(&self, plan: &Plan, state: StateId) -> SharedShard {
        let make = || {
            let def = &plan.states[state];
            let shard = self.new_shard(def.entry_type(), &self.bindings[state]);
            if matches!(&def.storage, Storage::Engine(stored) if matches!(stored.dues, Dues::Ttl(_) | Dues::Timers))
            {
                shard.erased().keep_due_times();
            }
            shard
        };
        self.shards.borrow_mut().entry((state, false)).or_insert_with(make).clone()
    }

    /// This worker's share of a state's time index, if it has one.
    pub(crate) fn index_shard(&self, state: StateId) -> Option<SharedShard> {
        let binding = self.bindings[state].index.as_deref()?;
        let make = || self.new_shard(&page_type(), binding);
        Some(self.shards.borrow_mut().entry((state, true)).or_insert_with(make).clone())
    }

    fn new_shard(&self, entries: &dyn EntryType, binding: &Binding) -> SharedShard {
        let shard = entries.new_shard(binding.clone(), self.site.groups());
        shard.erased().share_cache(&self.cache_bytes);
        shard
    }
}
