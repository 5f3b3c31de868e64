use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::Receiver;
use leister_dsl::__private::Connectors;
use parking_lot::Mutex;

use crate::cluster::Endpoint;
use crate::compile::{Job, Schedule, Stores};
use crate::metrics::Status;
use crate::panics::contain;
use crate::pending::{Promise, pending};
use crate::runtime::{Control, Shared, Supervisor, deadlines};
#[cfg(feature = "server")]
use crate::server::Listeners;
use crate::threads::{no_thread, thread};
use crate::{Answer, Client, Config, Error, ErrorKind, Pending, Topology};

/// Starts a [`Topology`]. It is in the prelude.
pub trait Start: Sized + sealed::Sealed {
    /// Checks the topology, recovers its stores, opens its spouts, and runs it on threads of its own.
    ///
    /// ```
    /// use leister::prelude::*;
    ///
    /// let topology = Topology::new("shouting");
    /// topology.new_drpc_stream("shout").map(|text| text.to_uppercase()).reply();
    /// let running = topology.start(Config::new().workers(2))?;
    /// assert_eq!(running.execute("shout", "cat")?.value, r#"[["CAT"]]"#);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "submitTopology")]
    fn start(self, config: Config) -> Result<Running, Error> {
        self.start_async(config).wait()
    }

    /// Like [`start`](Self::start), without blocking.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let (topology, (spout, pusher)) = (Topology::new("words"), PushSpout::<String>::bounded(64));
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// pollster::block_on(async {
    ///     let running = topology.start_async(Config::new()).await?;
    ///     assert_eq!(pusher.send_async("cat".into()).await.await?, 1);
    ///     running.client().stop().await
    /// })?;
    /// # anyhow::Ok(())
    /// ```
    fn start_async(self, config: Config) -> Pending<Running>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for crate::Topology {}
}

impl Start for Topology {
    fn start_async(self, config: Config) -> Pending<Running> {
        let (promise, pending) = pending();
        let span = tracing::info_span!("topology", name = self.edit(|plan| plan.name.clone()));
        let main = MainThread::default();
        let starter = Starter { promise, main: main.clone() };
        match thread("main").spawn(move || span.in_scope(|| live(self, config, starter))) {
            Ok(thread) => {
                *main.lock() = Some(thread);
                pending
            }
            Err(cause) => Pending::ready(Err(no_thread(cause))),
        }
    }
}

/// The supervisor's thread, which outlives the topology's others.
type MainThread = Arc<Mutex<Option<JoinHandle<()>>>>;

/// Whoever waits for the start.
struct Starter {
    promise: Promise<Running>,
    main: MainThread,
}

/// A topology that is running. Dropping it shuts the topology down, and waits for that: in async code, await
/// [`Client::stop`] first.
///
/// ```
/// # use leister::prelude::*;
/// # let (topology, (spout, pusher)) = (Topology::new("words"), PushSpout::<String>::bounded(64));
/// # let words = topology.new_stream("words", spout).group_by(String::clone);
/// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
/// let running = topology.start(Config::new())?;
/// let receipt = pusher.send("cat".into());
/// running.shutdown()?;
/// assert_eq!(receipt.wait()?, 1);
/// # anyhow::Ok(())
/// ```
#[must_use = "dropping this stops the topology"]
pub struct Running {
    client: Client,
    main: MainThread,
    #[cfg(feature = "server")]
    addresses: [Option<std::net::SocketAddr>; 2],
}

impl Running {
    /// A handle that queries and controls the topology from any thread or task.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Calls a DRPC function and waits for its JSON reply. [`Client::execute`] does not block.
    pub fn execute(&self, function: &str, args: &str) -> Result<Answer<String>, Error> {
        self.client.execute(function, args).wait()
    }

    /// Where HTTP is served.
    #[cfg(feature = "server")]
    pub fn http_addr(&self) -> Option<std::net::SocketAddr> {
        self.addresses[0]
    }

    /// Where Storm's Thrift protocol is served.
    #[cfg(feature = "server")]
    pub fn thrift_addr(&self) -> Option<std::net::SocketAddr> {
        self.addresses[1]
    }

    /// Blocks until the topology fails or is [stopped](Client::stop). One that has bounded input and listens on no
    /// port stops by itself here, once all of the input has committed.
    ///
    /// ```
    /// use leister::prelude::*;
    ///
    /// let (topology, seen) = (Topology::new("copy"), leister::sink::CollectSink::new());
    /// topology.new_stream("numbers", FixedBatchSpout::new(1, [1, 2, 3])).sink("seen", seen.clone());
    /// topology.start(Config::new())?.wait()?;
    /// assert_eq!(seen.rows(), [1, 2, 3]);
    /// # anyhow::Ok(())
    /// ```
    pub fn wait(self) -> Result<(), Error> {
        #[cfg(feature = "server")]
        let serves = self.addresses.iter().any(Option::is_some);
        #[cfg(not(feature = "server"))]
        let serves = false;
        let Shared { plan, settings, .. } = &*self.client.shared;
        if serves || plan.spouts.is_empty() || settings.process != 0 {
            return self.client.stopped().wait();
        }
        let _ = self.client.drained().wait();
        self.shutdown()
    }

    /// Commits what has been read or pushed, publishes it, closes the stores and ports, and returns any error that the
    /// topology ended with. [`Client::stop`] does not block.
    pub fn shutdown(self) -> Result<(), Error> {
        self.client.stop().wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // The topology's own thread drops this if nobody waits for `start_async`, and cannot wait for itself.
        self.client.shared.ask(Control::Stop);
        let main = self.main.lock().take();
        if let Some(main) = main.filter(|_| std::thread::current().id() != self.client.shared.supervisor) {
            let _ = main.join();
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.client).finish()
    }
}

/// The whole life of a topology, on the supervisor's thread.
fn live(topology: Topology, config: Config, starter: Starter) {
    // The spouts are taken whatever is wrong, so that nothing goes on waiting to push to them.
    let checked = topology.take_parts().and_then(|(mut plan, connectors)| {
        config.check()?;
        plan.wire_codecs.extend(config.wire_codecs.iter().cloned());
        let schedule = Job::schedule(&plan)?;
        Ok((Arc::new(plan), connectors, schedule))
    });
    let (plan, connectors, schedule) = match checked {
        Ok(parts) => parts,
        Err(error) => return starter.promise.keep(Err(error)),
    };
    let (control, controls) = crossbeam_channel::unbounded();
    let shared = Arc::new(Shared::new(topology, plan, config.settings.clone(), control));

    let mut starter = Some(starter);
    let result = contain(|| serve(&shared, config, connectors, schedule, controls, &mut starter));
    // Everything is closed by now, so whoever is woken here can reuse the folder and the ports.
    shared.recorder.set_status(Status::Stopped);
    shared.drained.set(Err(result.clone().err().unwrap_or_else(|| stopped(&Ok(())))));
    shared.stopped.set(result.clone());
    if let (Some(Starter { promise, .. }), Err(error)) = (starter, result) {
        promise.keep(Err(error));
    }
}

fn serve(
    shared: &Arc<Shared>,
    config: Config,
    connectors: Connectors,
    schedule: Schedule,
    controls: Receiver<Control>,
    starter: &mut Option<Starter>,
) -> Result<(), Error> {
    let client = Client { shared: shared.clone() };
    #[cfg(feature = "server")]
    let listeners = Listeners::bind(&config.server)?;
    #[cfg(feature = "server")]
    let addresses = [listeners.http_addr(), listeners.thrift_addr()];
    #[cfg(feature = "server")]
    let _server = listeners.serve(Arc::new(client.clone()))?;
    let for_deadlines = shared.clone();
    let deadlines = thread("timeouts").spawn(move || deadlines::run(&for_deadlines)).map_err(no_thread)?;

    let result = contain(|| {
        let membership = config.cluster.clone().filter(|_| config.settings.processes > 1);
        let job = open_job(shared, config, &connectors, schedule)?;
        let endpoint = membership.map(|membership| Endpoint::open(membership, &job)).transpose()?;
        let started = || {
            if let Some(Starter { promise, main }) = starter.take() {
                promise.keep(Ok(Running {
                    client,
                    main,
                    #[cfg(feature = "server")]
                    addresses,
                }));
            }
        };
        let supervisor = Supervisor::new(job, connectors, shared.clone(), controls);
        let Some(endpoint) = endpoint else { return supervisor.run(started) };
        started();
        supervisor.run_in_cluster(endpoint)
    });
    if let Err(error) = &result {
        tracing::error!(%error, "stopped");
    }
    shared.queries.close(&stopped(&result));
    shared.subscribers.lock().close(stopped(&result));
    #[cfg(feature = "embedded")]
    shared.backups.close();
    let _ = deadlines.join();
    result
}

fn open_job(
    shared: &Shared,
    config: Config,
    connectors: &Connectors,
    schedule: Schedule,
) -> Result<Job, Error> {
    #[cfg(not(feature = "embedded"))]
    let settings = config.settings;
    #[cfg(not(feature = "embedded"))]
    let embedded = None;
    #[cfg(feature = "embedded")]
    let (settings, embedded, own) = {
        let mut settings = config.settings;
        let share = if config.data_dir.is_some() { settings.cache_bytes / 4 } else { 0 };
        settings.cache_bytes -= share;
        let store = config
            .data_dir
            .map(|dir| crate::store::EmbeddedStore::open_with_cache(dir, share))
            .transpose()?;
        (settings, store.clone().map(|store| Arc::new(store) as _), store)
    };
    let stores = Stores::new(config.store, embedded);
    let job = Job::new(shared.plan.clone(), schedule, connectors, settings, &stores)?;
    #[cfg(feature = "embedded")]
    if let Some(store) = own.filter(|_| stores.embedded.as_ref().is_some_and(|store| job.is_all_in(store))) {
        shared.backups.open(store);
    }
    Ok(job)
}

fn stopped(result: &Result<(), Error>) -> Error {
    let cause = result.as_ref().err().map(|error| format!(": {error}")).unwrap_or_default();
    Error::new(ErrorKind::Stopped, format!("the topology has stopped{cause}"))
}
