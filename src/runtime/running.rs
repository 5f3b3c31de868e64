use std::fmt;
use std::sync::Arc;

use crossbeam_channel::Receiver;
use leister_dsl::plan::Connectors;

use super::supervisor::Supervisor;
use super::{Control, Shared, janitor, no_thread, thread};
use crate::cluster::Door;
use crate::compile::{Job, Schedule, Stores};
use crate::metrics::Status;
use crate::panics::contain;
use crate::pending::{Promise, pending};
#[cfg(feature = "server")]
use crate::server::Listeners;
use crate::{Answer, Client, Config, Error, ErrorKind, Pending, Topology};

/// Starts a [`Topology`]. It is in the prelude.
pub trait Start: Sized + sealed::Sealed {
    /// Checks the topology, recovers its stores, opens its spouts, and runs it on threads of its own.
    #[doc(alias = "submitTopology")]
    fn start(self, config: Config) -> Result<Running, Error> {
        self.start_async(config).wait()
    }

    /// Like [`start`](Self::start), without blocking.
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
        match thread("main").spawn(move || span.in_scope(|| live(self, config, promise))) {
            Ok(_) => pending,
            Err(cause) => Pending::ready(Err(no_thread(cause))),
        }
    }
}

/// A topology that is running. Dropping it shuts the topology down, and waits for that.
#[must_use = "dropping this stops the topology"]
pub struct Running {
    client: Client,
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

    /// Commits what has been read, publishes it, closes the stores and ports, and returns any error that the
    /// topology ended with. [`Client::stop`] does not block.
    pub fn shutdown(self) -> Result<(), Error> {
        self.client.stop().wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // The topology's own thread drops this if nobody waits for `start_async`, and cannot wait for itself.
        let stopped = self.client.stop();
        if std::thread::current().id() != self.client.shared.supervisor {
            let _ = stopped.wait();
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.client).finish()
    }
}

/// The whole life of a topology, on the supervisor's thread.
fn live(topology: Topology, config: Config, promise: Promise<Running>) {
    let checked = config.check().and_then(|()| topology.take_parts()).and_then(|(mut plan, connectors)| {
        plan.wire_codecs.extend(config.wire_codecs.iter().cloned());
        let schedule = Job::schedule(&plan)?;
        Ok((Arc::new(plan), connectors, schedule))
    });
    let (plan, connectors, schedule) = match checked {
        Ok(parts) => parts,
        Err(error) => return promise.keep(Err(error)),
    };
    let (control, controls) = crossbeam_channel::unbounded();
    let shared = Arc::new(Shared::new(topology, plan, config.settings.clone(), control));

    let mut promise = Some(promise);
    let result = contain(|| serve(&shared, config, connectors, schedule, controls, &mut promise));
    // Everything is closed by now, so whoever is woken here can reuse the folder and the ports.
    shared.recorder.set_status(Status::Stopped);
    shared.drained.set(Err(result.clone().err().unwrap_or_else(|| stopped(&Ok(())))));
    shared.stopped.set(result.clone());
    if let (Some(promise), Err(error)) = (promise, result) {
        promise.keep(Err(error));
    }
}

fn serve(
    shared: &Arc<Shared>,
    config: Config,
    connectors: Connectors,
    schedule: Schedule,
    controls: Receiver<Control>,
    promise: &mut Option<Promise<Running>>,
) -> Result<(), Error> {
    let client = Client { shared: shared.clone() };
    #[cfg(feature = "server")]
    let listeners = Listeners::bind(&config.server)?;
    #[cfg(feature = "server")]
    let addresses = [listeners.http_addr(), listeners.thrift_addr()];
    #[cfg(feature = "server")]
    let _server = listeners.serve(Arc::new(client.clone()))?;
    let for_janitor = shared.clone();
    thread("timeouts").spawn(move || janitor::run(&for_janitor)).map_err(no_thread)?;

    let result = contain(|| {
        let membership = config.cluster.clone().filter(|_| config.settings.processes > 1);
        let job = open_job(shared, config, &connectors, schedule)?;
        let door = membership.map(|membership| Door::open(membership, &job)).transpose()?;
        let started = || {
            let running = Running {
                client,
                #[cfg(feature = "server")]
                addresses,
            };
            if let Some(promise) = promise.take() {
                promise.keep(Ok(running));
            }
        };
        let supervisor = Supervisor::new(job, connectors, shared.clone(), controls);
        let Some(door) = door else { return supervisor.run(started) };
        started();
        supervisor.run_in_cluster(door)
    });
    if let Err(error) = &result {
        tracing::error!(%error, "stopped");
    }
    shared.queries.close(&stopped(&result));
    shared.watchers.lock().close(stopped(&result));
    #[cfg(feature = "embedded")]
    shared.whole_store.lock().take();
    result
}

fn open_job(
    shared: &Shared,
    config: Config,
    connectors: &Connectors,
    schedule: Schedule,
) -> Result<Job, Error> {
    #[cfg(not(feature = "embedded"))]
    let (settings, embedded) = (config.settings, None);
    #[cfg(feature = "embedded")]
    let (settings, embedded) = {
        let mut settings = config.settings;
        let share = if config.data_dir.is_some() { settings.cache_bytes / 4 } else { 0 };
        settings.cache_bytes -= share;
        let store = config
            .data_dir
            .map(|dir| crate::store::EmbeddedStore::open_with_cache(dir, share))
            .transpose()?;
        shared.whole_store.lock().clone_from(&store);
        (settings, store.map(|store| Arc::new(store) as _))
    };
    let stores = Stores::new(config.store, embedded);
    let job = Job::new(shared.plan.clone(), schedule, connectors, settings, &stores)?;
    #[cfg(feature = "embedded")]
    if !stores.embedded.as_ref().is_some_and(|store| job.is_all_in(store)) {
        shared.whole_store.lock().take();
    }
    Ok(job)
}

fn stopped(result: &Result<(), Error>) -> Error {
    let cause = result.as_ref().err().map(|error| format!(": {error}")).unwrap_or_default();
    Error::new(ErrorKind::Stopped, format!("the topology has stopped{cause}"))
}
