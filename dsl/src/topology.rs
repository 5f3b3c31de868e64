use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::plan::{Connectors, Plan, check_name};
use crate::{Error, ErrorKind};

/// A job under construction: spouts, the streams that flow from them, states, sinks and DRPC functions.
///
/// Nothing runs until it is started. Misuse that types cannot catch is reported then, with the line that caused it.
#[derive(Clone)]
#[doc(alias = "TridentTopology")]
pub struct Topology(Arc<Shared>);

struct Shared {
    plan: Mutex<Plan>,
    /// `None` once the topology has been started.
    connectors: Mutex<Option<Connectors>>,
}

impl Topology {
    /// An empty topology. Its name ties it to its batch log.
    ///
    /// This name and those of spouts, states and sinks are 1 to 48 ASCII letters, digits, `_` or `-`.
    pub fn new(name: &str) -> Self {
        let error = check_name(name).err().map(|cause| Error::new(ErrorKind::Topology, cause));
        let errors = error.map(|error| error.at(format_args!("topology \"{name}\""))).into_iter().collect();
        let plan = Plan { name: name.to_owned(), errors, ..Plan::default() };
        Self(Arc::new(Shared { plan: Mutex::new(plan), connectors: Mutex::new(Some(Connectors::default())) }))
    }

    /// Lets the topology start although a failure could make it count a tuple twice or miss one: with a
    /// non-transactional spout, a non-transactional state outside the log's store, or a store that cannot fence.
    pub fn accept_inexact(&self) -> &Self {
        self.edit(|plan| plan.declarations.inexact = true);
        self
    }

    /// Declares that a state is new to the stored data, and is meant to start empty.
    ///
    /// Without this a new name is refused, since a typo would restart a count at zero. Like the other
    /// declarations it does nothing once it has been carried out, so it can stay in the code.
    pub fn add_state(&self, name: &str) -> &Self {
        self.edit(|plan| plan.declarations.added_states.insert(name.to_owned()));
        self
    }

    /// Declares that a stored state is no longer wanted. If it is in the log's store, its data is deleted.
    pub fn drop_state(&self, name: &str) -> &Self {
        self.edit(|plan| plan.declarations.dropped_states.insert(name.to_owned()));
        self
    }

    /// Declares that the state stored as `old` is now called `new`. Its data is moved at start, within its
    /// store. The new state may be of another kind.
    ///
    /// ```
    /// # use leister::{prelude::*, store::MemoryStore};
    /// let config = Config::new().store(MemoryStore::new());
    /// let run = |topology: Topology, state| {
    ///     let numbers = topology.new_stream("numbers", FixedBatchSpout::new(2, 1..=3_u32));
    ///     let total = numbers.persistent_aggregate(state, Opaque::with_log(), Sum);
    ///     let running = topology.start(config.clone())?;
    ///     running.client().drained().wait()?;
    ///     running.client().get(&total, ()).wait()
    /// };
    /// run(Topology::new("sums"), "sum")?;
    /// assert!(run(Topology::new("sums"), "total").is_err());
    ///
    /// let topology = Topology::new("sums");
    /// topology.rename_state("sum", "total");
    /// assert_eq!(run(topology, "total")?.value, Some(6));
    /// # anyhow::Ok(())
    /// ```
    pub fn rename_state(&self, old: &str, new: &str) -> &Self {
        self.edit(|plan| plan.declarations.renamed_states.push((old.to_owned(), new.to_owned())));
        self
    }

    /// Declares that a spout is new, and is meant to read from its beginning.
    ///
    /// This is needed only when another spout goes at the same time, which looks like a change of name.
    pub fn add_spout(&self, name: &str) -> &Self {
        self.edit(|plan| plan.declarations.added_spouts.insert(name.to_owned()));
        self
    }

    /// Declares that the spout whose positions are stored as `old` is now called `new`.
    pub fn rename_spout(&self, old: &str, new: &str) -> &Self {
        self.edit(|plan| plan.declarations.renamed_spouts.push((old.to_owned(), new.to_owned())));
        self
    }

    /// Declares that a sink is gone, with whatever it had not yet published. After a clean stop a sink can be
    /// removed without this.
    pub fn drop_sink(&self, name: &str) -> &Self {
        self.edit(|plan| plan.declarations.dropped_sinks.insert(name.to_owned()));
        self
    }

    #[doc(hidden)]
    pub fn edit<R>(&self, edit: impl FnOnce(&mut Plan) -> R) -> R {
        edit(&mut self.0.plan.lock())
    }

    pub(crate) fn edit_connectors(&self, edit: impl FnOnce(&mut Connectors)) {
        self.0.connectors.lock().as_mut().map(edit);
    }

    #[doc(hidden)]
    pub fn is(&self, other: &Topology) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The plan and the connectors, for the one run that a topology has.
    #[doc(hidden)]
    pub fn take_parts(&self) -> Result<(Plan, Connectors), Error> {
        let connectors = self.0.connectors.lock().take().ok_or_else(|| {
            Error::new(ErrorKind::Topology, "this topology has already been started; build another")
        })?;
        Ok((self.edit(|plan| plan.clone()), connectors))
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.edit(|plan| f.debug_struct("Topology").field("name", &plan.name).finish_non_exhaustive())
    }
}
