//! What both protocols know about a connection.

use std::sync::Arc;

use tokio::sync::watch;

use super::context::Context;

/// Tells a task that the server is stopping. The server waits for all of these to be dropped.
#[derive(Clone)]
pub(super) struct Stopping(watch::Receiver<bool>);

impl Stopping {
    pub fn new(stop: &watch::Sender<bool>) -> Self {
        Self(stop.subscribe())
    }

    pub async fn wait(&mut self) {
        _ = self.0.wait_for(|&stop| stop).await;
    }
}

pub(super) struct Connection {
    pub context: Arc<Context>,
    pub stopping: Stopping,
    /// If not, it came past the limit, and its one request is refused.
    pub admitted: bool,
    /// It was idle, and a new connection is waiting for its place.
    pub evicted: bool,
}
