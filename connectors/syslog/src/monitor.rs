//! What the spout's threads tell the outside.

use std::net::SocketAddr;
use std::sync::Arc;

use leister_core::spout::LagGauge;
use parking_lot::{Mutex, MutexGuard};

/// Tells where a [`SocketSpout`](crate::SocketSpout) listens and what it has turned away, while its topology runs.
#[derive(Clone, Debug)]
pub struct SocketMonitor(Arc<Mutex<Figures>>);

#[derive(Debug, Default)]
pub(crate) struct Figures {
    pub tcp: Option<SocketAddr>,
    pub udp: Option<SocketAddr>,
    pub dropped: u64,
    pub refused: u64,
    /// The number after the last message in the spool, and after the last in a batch.
    pub synced: u64,
    pub read: u64,
}

impl SocketMonitor {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn figures(&self) -> MutexGuard<'_, Figures> {
        self.0.lock()
    }

    /// Where it listens for TCP. `None` while it does not.
    pub fn tcp_addr(&self) -> Option<SocketAddr> {
        self.figures().tcp
    }

    /// Where it listens for UDP. `None` while it does not.
    pub fn udp_addr(&self) -> Option<SocketAddr> {
        self.figures().udp
    }

    /// The datagrams that the spool had no room for. Those that the system drops before they are read are not counted.
    pub fn dropped_datagrams(&self) -> u64 {
        self.figures().dropped
    }

    /// The connections that were closed at once, because there were too many.
    pub fn refused_connections(&self) -> u64 {
        self.figures().refused
    }
}

impl Figures {
    pub(crate) fn drops(&self) -> Option<String> {
        let count = self.dropped;
        (count > 0).then(|| format!("datagrams dropped so far, since the spool had no room: {count}"))
    }

    pub(crate) fn refusals(&self) -> Option<String> {
        let count = self.refused;
        (count > 0).then(|| format!("connections refused so far, since too many were open: {count}"))
    }
}

pub(crate) struct Backlog(pub SocketMonitor);

impl LagGauge for Backlog {
    fn backlog(&mut self) -> Option<u64> {
        let figures = self.0.figures();
        Some(figures.synced.saturating_sub(figures.read))
    }
}
