//! Steering and watching a topology.

use super::Client;
use crate::metrics::{Graph, Metrics, Status};
use crate::pending::pending;
use crate::runtime::Control;
use crate::{Pending, Txid};

impl Client {
    /// Takes no more input, and goes on answering queries. Gives the last txid once the open batches have committed.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// assert_eq!(client.pause().wait()?, 0);
    /// let receipt = pusher.send("cat".into());
    /// assert_eq!(client.get(&counts, "cat".into()).wait()?.value, None);
    /// client.resume();
    /// assert_eq!(receipt.wait()?, 1);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "deactivate")]
    pub fn pause(&self) -> Pending<Txid> {
        let (promise, pending) = pending();
        self.shared.ask(Control::Pause(promise));
        pending
    }

    /// Ends a pause.
    #[doc(alias = "activate")]
    pub fn resume(&self) {
        self.shared.ask(Control::Resume);
    }

    /// Copies the embedded store to a new or empty folder, as of one commit, while the topology goes on. A topology
    /// that is started on that folder resumes from that commit. One backup runs at a time, and a stop waits for it.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let data = tempfile::tempdir()?;
    /// # let copy = tempfile::tempdir()?;
    /// let running = topology.start(Config::new().data_dir(data.path()))?;
    /// pusher.send("cat".into()).wait()?;
    /// running.client().backup(copy.path()).wait()?;
    ///
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// let restored = topology.start(Config::new().data_dir(copy.path()))?;
    /// assert_eq!(restored.client().get(&counts, "cat".into()).wait()?.value, Some(1));
    /// # anyhow::Ok(())
    /// ```
    #[cfg(feature = "embedded")]
    #[must_use = "wait for it, or await it"]
    pub fn backup(&self, dir: impl Into<std::path::PathBuf>) -> Pending<()> {
        self.shared.backups.start(dir.into())
    }

    /// Gives the last txid once every spout has ended, and all of their input is committed and published.
    /// The topology goes on answering queries.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// pusher.send("cat".into());
    /// drop(pusher);
    /// client.drained().wait()?;
    /// assert_eq!(client.get(&counts, "cat".into()).wait()?.value, Some(1));
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "wait for it, or await it"]
    pub fn drained(&self) -> Pending<Txid> {
        self.shared.drained.subscribe()
    }

    /// Commits what has been read or pushed, publishes it, and closes the stores and ports. Gives what
    /// [`stopped`](Self::stopped) does.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// let receipt = pusher.send("cat".into());
    /// client.stop().wait()?;
    /// assert_eq!(receipt.wait()?, 1);
    /// assert_eq!(client.status(), leister::metrics::Status::Stopped);
    /// # anyhow::Ok(())
    /// ```
    pub fn stop(&self) -> Pending<()> {
        self.shared.ask(Control::Stop);
        self.stopped()
    }

    /// Completes once the topology has stopped, with the error if it failed.
    #[must_use = "wait for it, or await it"]
    pub fn stopped(&self) -> Pending<()> {
        self.shared.stopped.subscribe()
    }

    /// What the topology is doing.
    pub fn status(&self) -> Status {
        self.shared.recorder.status()
    }

    /// The topology's figures.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// pusher.send("cat".into()).wait()?;
    /// let metrics = client.metrics();
    /// assert_eq!((metrics.committed, metrics.spouts[0].records, metrics.states[0].keys), (1, 1, 1));
    /// # anyhow::Ok(())
    /// ```
    pub fn metrics(&self) -> Metrics {
        self.shared.recorder.snapshot()
    }

    /// The topology's shape.
    pub fn graph(&self) -> Graph {
        self.shared.recorder.graph.clone()
    }
}
