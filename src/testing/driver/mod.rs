//! Runs a topology by hand, for tests.

mod fault;
mod queries;
mod spout;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::fault::Fault;
use self::fault::{FaultInjector, FaultyStore};
pub use self::spout::TestSpout;
use crate::commit::RetryPolicy;
use crate::compile::Stores;
use crate::config::Settings;
use crate::executor::{Executor, Move};
use crate::store::Store;
use crate::time::Timestamp;
use crate::{Config, Error, ErrorKind, Topology, Txid};

const NAME: &str = "test";
/// The most batches in one call of [`Driver::run`].
const MAX_BATCHES: usize = 100_000;

/// Runs a topology on the calling thread, one batch at a time, under a clock that moves only when told to.
///
/// It is the real engine without its threads, so a test needs no sleep and gives the same result every time. Every
/// state that is `embedded()`, `memory()` or `with_log()` is in memory, and outlives a [`restart`](Self::restart).
///
/// ```
/// use leister::prelude::*;
/// use leister::testing::{Driver, Fault, TestSpout};
///
/// let input = TestSpout::<char>::new();
/// let (mut driver, counts) = Driver::start(|topology| {
///     let letters = topology.new_stream("letters", input.clone()).group_by(|letter| *letter);
///     letters.persistent_aggregate("counts", Opaque::embedded(), Count)
/// })?;
/// driver.feed(&input, ['a', 'b'])?;
/// driver.inject(Fault::CrashBeforeCommit);
/// driver.feed(&input, ['a'])?;
/// assert_eq!(driver.get(&counts, 'a')?, Some(2));
/// # anyhow::Ok(())
/// ```
pub struct Driver<'a> {
    build: Box<dyn FnMut(&Topology) + 'a>,
    /// The topology whose handles the test holds. Every rebuilt one numbers its functions alike.
    original: Topology,
    settings: Settings,
    stores: Stores,
    injector: Arc<FaultInjector>,
    /// `None` if the topology could not be rebuilt.
    executor: Option<Executor>,
    now: i64,
}

impl<'a> Driver<'a> {
    /// The settings of [`start`](Self::start): three workers, and every exchanged tuple serialized.
    pub fn config() -> Config {
        Config::new().workers(3).encode_exchanges(true)
    }

    /// Starts the topology that `build` fills in, and gives back what `build` returns, such as its states.
    ///
    /// `build` is called again at every restart, and must build the same topology. The handles stay valid.
    pub fn start<H>(build: impl FnMut(&Topology) -> H + 'a) -> Result<(Self, H), Error> {
        Self::start_with(Self::config(), build)
    }

    /// Like [`start`](Self::start), with other settings; begin with [`Driver::config`]. A [`Config::store`] is used
    /// for the log. The data folder, cluster, ports, time-outs and waits are ignored.
    pub fn start_with<H>(config: Config, build: impl FnMut(&Topology) -> H + 'a) -> Result<(Self, H), Error> {
        let mut driver = Self::new(&config);
        let handles = driver.restart_with(config, build)?;
        Ok((driver, handles))
    }

    /// A driver with stores, and no topology yet.
    fn new(config: &Config) -> Self {
        let injector = Arc::new(FaultInjector::default());
        let own: Arc<dyn Store> = Arc::new(FaultyStore::in_memory(injector.clone()));
        let stores = match &config.store {
            Some(log) => {
                Stores::new(Some(Arc::new(FaultyStore::around(log.clone(), injector.clone()))), Some(own))
            }
            None => Stores { log: own.clone(), embedded: Some(own.clone()), memory: own, checkpoints: None },
        };
        Self {
            build: Box::new(|_| ()),
            original: Topology::new(NAME),
            settings: config.settings.clone(),
            stores,
            injector,
            executor: None,
            now: 0,
        }
    }

    /// Adds a batch to a spout, and [runs](Self::run).
    pub fn feed<T: Clone + Send + 'static>(
        &mut self,
        spout: &TestSpout<T>,
        batch: impl IntoIterator<Item = T>,
    ) -> Result<Txid, Error> {
        spout.push(batch);
        self.run()
    }

    /// Commits and publishes one batch, and gives its txid; or `None` if there is no input and nothing is due.
    ///
    /// A batch that fails is tried again at once, up to [`Config::max_retries`] times. The driver can go on after the
    /// error, and then tries the batch again.
    pub fn step(&mut self) -> Result<Option<Txid>, Error> {
        let executor = self.executor()?;
        let before = executor.run.committed.get();
        executor.wake();
        let after = self.work_until(|executor| executor.run.committed.get() > before)?;
        Ok((after > before).then_some(after))
    }

    /// Steps until nothing is left to do, and gives the last committed txid. It gives up after 100,000 batches.
    pub fn run(&mut self) -> Result<Txid, Error> {
        for _ in 0..MAX_BATCHES {
            if self.step()?.is_none() {
                return Ok(self.executor()?.run.committed.get());
            }
        }
        let message =
            format!("there is still work after {MAX_BATCHES} batches; drive endless input with `step`");
        Err(Error::new(ErrorKind::Timeout, message))
    }

    /// Moves the clock on in one jump, and [runs](Self::run) what has fallen due: ticks, timers and expiry.
    pub fn advance(&mut self, time: Duration) -> Result<Txid, Error> {
        self.now = self.now.saturating_add(i64::try_from(time.as_millis()).unwrap_or(i64::MAX));
        let now = self.now;
        let executor = self.executor()?;
        executor.run.now.set(now);
        executor.tick();
        self.run()
    }

    /// The clock. It starts at the first instant of 1970.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.now)
    }

    /// Makes the next commit fail. Several faults strike one after another.
    pub fn inject(&mut self, fault: Fault) {
        self.injector.set(fault);
    }

    /// Crashes the topology, builds it anew, and recovers it from its stores.
    pub fn restart(&mut self) -> Result<(), Error> {
        self.executor = None;
        self.work_until(|_| true).map(drop)
    }

    /// Crashes the topology, and starts another on the same stores, as an upgrade does. The earlier handles are of no
    /// further use. A [`Config::store`] is ignored here.
    pub fn restart_with<H>(
        &mut self,
        config: Config,
        mut build: impl FnMut(&Topology) -> H + 'a,
    ) -> Result<H, Error> {
        self.reset(config)?;
        let handles = build(&self.original);
        self.launch_original(Box::new(move |topology| drop(build(topology))))?;
        Ok(handles)
    }

    /// Crashes the topology, and leaves an empty one to be built.
    fn reset(&mut self, config: Config) -> Result<(), Error> {
        // A test may want a cache so small that every key is evicted.
        config.clone().cache_bytes(usize::MAX).check()?;
        self.executor = None;
        self.original = Topology::new(NAME);
        self.settings = Settings { process: 0, processes: 1, ..config.settings };
        Ok(())
    }

    /// Starts the topology that has just been built. `build` builds it again after a crash.
    fn launch_original(&mut self, build: Box<dyn FnMut(&Topology) + 'a>) -> Result<(), Error> {
        self.build = build;
        self.executor = Some(self.launch(&self.original)?);
        self.work_until(|_| true).map(drop)
    }

    /// Stops cleanly, as [`Running::shutdown`](crate::Running::shutdown) does, which closes the sinks.
    pub fn shutdown(mut self) -> Result<(), Error> {
        self.injector.clear();
        self.executor()?.stop();
        self.work_until(|_| false).map(drop)
    }

    fn executor(&mut self) -> Result<&Executor, Error> {
        let executor = match self.executor.take() {
            Some(executor) => executor,
            None => {
                let topology = Topology::new(NAME);
                (self.build)(&topology);
                self.launch(&topology)?
            }
        };
        Ok(self.executor.insert(executor))
    }

    fn launch(&self, topology: &Topology) -> Result<Executor, Error> {
        let executor = Executor::new(topology, self.settings.clone(), &self.stores, fastrand::u64(..))?;
        executor.run.now.set(self.now);
        Ok(executor)
    }

    /// Makes moves until there are none, and gives the committed txid. It fetches input only when no other move is
    /// left, and `enough` is still false.
    fn work_until(&mut self, enough: impl Fn(&Executor) -> bool) -> Result<Txid, Error> {
        let injector = self.injector.clone();
        let mut outages = 0;
        loop {
            let executor = self.executor()?;
            let mut next = None;
            let mut can_fetch = false;
            executor.moves(&mut |offered| match offered {
                Move::Fetch => can_fetch = true,
                _ => next = next.or(Some(offered)),
            });
            let Some(next) = next.or_else(|| (can_fetch && !enough(executor)).then_some(Move::Fetch)) else {
                // Waits are ignored, so being idle is enough to pass a probation.
                executor.run.retry.borrow_mut().end_probation();
                return Ok(executor.run.committed.get());
            };
            let error = match executor.make(next) {
                None => continue,
                Some(Ok(())) => return Ok(executor.run.committed.get()),
                Some(Err(error)) => error,
            };
            match (injector.take_fired(), error.kind()) {
                (Some(fault), _) if fault.is_crash() => self.executor = None,
                (Some(_), _) => {}
                // The retry policy waits out an outage, but this clock stands still, so here the tries are counted.
                (None, ErrorKind::Unavailable) if outages < executor.run.job.settings.max_retries => {
                    outages += 1
                }
                (None, ErrorKind::Unavailable) => {
                    return Err(error.at(format_args!("gave up after {outages} retries")));
                }
                (None, _) => {
                    if let Err(last) = executor.backoff(&error) {
                        // The test may mend the cause and go on.
                        executor.run.retry.replace(RetryPolicy::new(&executor.run.job.settings));
                        return Err(last);
                    }
                }
            }
        }
    }
}

impl fmt::Debug for Driver<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("now", &self.now).finish_non_exhaustive()
    }
}
