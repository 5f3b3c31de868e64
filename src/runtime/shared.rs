use std::sync::Arc;

use crossbeam_channel::Sender;
use leister_dsl::__private::Plan;
use parking_lot::Mutex;

use super::latch::Latch;
use super::queries::Queries;
use super::subscribers::Subscribers;
use crate::config::Settings;
use crate::metrics::Recorder;
use crate::pending::Promise;
use crate::{Topology, Txid};

/// What the clients of a topology share with its threads. It holds no store, so that those close when it stops.
pub(crate) struct Shared {
    pub topology: Topology,
    pub plan: Arc<Plan>,
    pub settings: Settings,
    pub supervisor: std::thread::ThreadId,
    control: Sender<Control>,
    pub queries: Queries,
    pub subscribers: Mutex<Subscribers>,
    pub recorder: Recorder,
    #[cfg(feature = "server")]
    pub viewers: super::viewers::Viewers,
    pub drained: Latch<Txid>,
    pub stopped: Latch<()>,
    #[cfg(feature = "server")]
    pub log: super::open_log::OpenLog,
    #[cfg(feature = "embedded")]
    pub backups: super::backups::Backups,
}

/// What the supervisor is asked from outside an attempt.
pub(crate) enum Control {
    Pause(Promise<Txid>),
    Resume,
    Stop,
    /// From the deadline thread: a query is still running `batch_timeout` after its deadline.
    Stuck,
}

impl Shared {
    /// Called on the supervisor's thread.
    pub(crate) fn new(
        topology: Topology,
        plan: Arc<Plan>,
        settings: Settings,
        control: Sender<Control>,
    ) -> Self {
        Self {
            queries: Queries::new(&plan, &settings),
            subscribers: Mutex::default(),
            recorder: Recorder::new(&plan, &settings),
            #[cfg(feature = "server")]
            viewers: Default::default(),
            drained: Latch::default(),
            stopped: Latch::default(),
            #[cfg(feature = "server")]
            log: Default::default(),
            #[cfg(feature = "embedded")]
            backups: Default::default(),
            supervisor: std::thread::current().id(),
            topology,
            plan,
            settings,
            control,
        }
    }

    /// Does nothing once the topology has stopped.
    pub(crate) fn ask(&self, control: Control) {
        let _ = self.control.send(control);
    }
}
