use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use crate::lifecycle::{self, Started};
use crate::pending::pending;
use crate::runtime::{Control, Shared};
use crate::threads::{no_thread, thread};
use crate::{Answer, Client, Config, Error, Pending, Topology};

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
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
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
        let span = tracing::info_span!("topology", name = self.name());
        let main = MainThread::default();
        let own_thread = main.clone();
        let on_start = Box::new(move |started: Result<Started, Error>| {
            promise.keep(started.map(|started| Running {
                client: started.client,
                main: own_thread,
                #[cfg(feature = "server")]
                addresses: started.addresses,
            }));
        });
        match thread("main").spawn(move || span.in_scope(|| lifecycle::run(self, config, on_start))) {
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

/// A topology that is running. Dropping it shuts the topology down, and waits for that: in async code, await
/// [`Client::stop`] first.
///
/// ```
/// # use leister::prelude::*;
/// # let topology = Topology::new("words");
/// # let (spout, pusher) = PushSpout::<String>::bounded(64);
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
    /// let topology = Topology::new("copy");
    /// let seen = leister::sink::CollectSink::new();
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
