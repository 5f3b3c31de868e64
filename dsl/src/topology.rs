use std::fmt;
use std::sync::Arc;

use leister_core::remote::{MAX_NAME, is_plain_name};
use parking_lot::{Mutex, MutexGuard};

use crate::exec::Operator;
use crate::plan::{AnySink, AnySpout, Plan};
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
    runnable: Mutex<Option<Runnable>>,
}

impl Topology {
    /// An empty topology. Its name ties it to its batch log.
    ///
    /// This name and those of spouts, states and sinks are 1 to 48 ASCII letters, digits, `_` or `-`.
    pub fn new(name: &str) -> Self {
        let error = check_name(name).err().map(|cause| Error::new(ErrorKind::Topology, cause));
        let errors = error.map(|error| error.at(format_args!("topology \"{name}\""))).into_iter().collect();
        let plan = Plan { name: name.to_owned(), errors, ..Plan::default() };
        Self(Arc::new(Shared { plan: Mutex::new(plan), runnable: Mutex::new(Some(Runnable::default())) }))
    }

    /// The name that it was given.
    pub fn name(&self) -> String {
        self.plan().name.clone()
    }

    /// Lets the topology start although a failure could make it count a tuple twice or miss one: with a
    /// non-transactional spout, a non-transactional state outside the log's store, or a store that cannot fence.
    pub fn accept_inexact(&self) -> &Self {
        self.plan().declarations.inexact = true;
        self
    }

    /// Declares that a state is new to the stored data, and is meant to start empty.
    ///
    /// Without this a new name is refused, since a typo would restart a count at zero. Like the other
    /// declarations it does nothing once it has been carried out, so it can stay in the code.
    pub fn add_state(&self, name: &str) -> &Self {
        self.plan().declarations.added_states.insert(name.to_owned());
        self
    }

    /// Declares that a state is new to the stored data, and is meant to start from history. The spouts that feed it
    /// read their input again for it alone, up to where the job is, and then the whole job goes on.
    ///
    /// It does nothing once the state is filled, or if the state was there before.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let input = TestSpout::<u32>::new();
    /// let sum = |numbers: Stream<u32>| numbers.persistent_aggregate("sum", Opaque::with_log(), Sum);
    /// let (mut driver, _) = Driver::start(|topology| sum(topology.new_stream("numbers", input.clone())))?;
    /// driver.feed(&input, [5, 6])?;
    ///
    /// let (sum, count) = driver.restart_with(Driver::config(), |topology| {
    ///     let numbers = topology.fill_state("count").new_stream("numbers", input.clone());
    ///     (sum(numbers.clone()), numbers.persistent_aggregate("count", Opaque::with_log(), Count))
    /// })?;
    /// driver.feed(&input, [7])?;
    /// assert_eq!((driver.get(&sum, ())?, driver.get(&count, ())?), (Some(18), Some(3)));
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "backfill")]
    pub fn fill_state(&self, name: &str) -> &Self {
        self.plan().declarations.filled_states.insert(name.to_owned());
        self.add_state(name)
    }

    /// Declares that a stored state is no longer wanted. If it is in the log's store, its data is deleted.
    pub fn drop_state(&self, name: &str) -> &Self {
        self.plan().declarations.dropped_states.insert(name.to_owned());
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
        self.plan().declarations.renamed_states.push((old.to_owned(), new.to_owned()));
        self
    }

    /// Declares that a spout is new, and is meant to read from its beginning.
    ///
    /// This is needed only when another spout goes at the same time, which looks like a change of name.
    pub fn add_spout(&self, name: &str) -> &Self {
        self.plan().declarations.added_spouts.insert(name.to_owned());
        self
    }

    /// Declares that the spout whose positions are stored as `old` is now called `new`.
    pub fn rename_spout(&self, old: &str, new: &str) -> &Self {
        self.plan().declarations.renamed_spouts.push((old.to_owned(), new.to_owned()));
        self
    }

    /// Declares that a sink is gone, with whatever it had not yet published. After a clean stop a sink can be
    /// removed without this.
    pub fn drop_sink(&self, name: &str) -> &Self {
        self.plan().declarations.dropped_sinks.insert(name.to_owned());
        self
    }

    /// Stores a text with the data, for a program that makes its topology from a user's definition and must know what
    /// that was. It is written with every commit, so keep it to some kilobytes.
    ///
    /// `replaces` is the text that the program has found, by `Config::stored_description`. If the data has neither text,
    /// the start is refused.
    #[doc(hidden)]
    pub fn describe(&self, description: &str, replaces: Option<&str>) -> &Self {
        let declarations = &mut self.plan().declarations;
        declarations.description = Some(description.to_owned());
        declarations.replaced_description = replaces.map(str::to_owned);
        self
    }

    pub(crate) fn plan(&self) -> MutexGuard<'_, Plan> {
        self.0.plan.lock()
    }

    /// `None` once the topology has started.
    pub(crate) fn runnable(&self) -> MutexGuard<'_, Option<Runnable>> {
        self.0.runnable.lock()
    }

    pub(crate) fn is(&self, other: &Topology) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topology").field("name", &self.plan().name).finish_non_exhaustive()
    }
}

/// The code and connectors of a topology, which only one run can have. Indexed as the plan's nodes, spouts and sinks.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Runnable {
    pub operators: Vec<Arc<dyn Operator>>,
    pub spouts: Vec<Box<dyn AnySpout>>,
    pub sinks: Vec<Box<dyn AnySink>>,
}

/// Takes a topology apart to run it. That can be done once.
pub fn take_parts(topology: &Topology) -> Result<(Plan, Runnable), Error> {
    let started = || Error::new(ErrorKind::Topology, "this topology has already been started; build another");
    let runnable = topology.runnable().take().ok_or_else(started)?;
    Ok((topology.plan().clone(), runnable))
}

/// Names become table names, key prefixes and metric labels, so they are kept plain.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if is_plain_name(name) {
        return Ok(());
    }
    Err(format!("a name must be 1 to {MAX_NAME} ASCII letters, digits, `_` or `-`"))
}
