//! What each socket's task holds.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::watch;

use super::framer::Framer;
use crate::monitor::SocketMonitor;
use crate::options::Options;
use crate::spool::Queue;

/// The most that is read at once. Any datagram fits.
pub(super) const READ_BYTES: usize = 64 << 10;

/// After a stop, a socket is read until it has been silent for this long.
const SILENCE: Duration = Duration::from_millis(50);

/// A stop waits until every clone is dropped.
#[derive(Clone)]
pub(super) struct Intake {
    pub options: Arc<Options>,
    pub queue: Arc<Queue>,
    pub monitor: SocketMonitor,
    pub stop: watch::Receiver<bool>,
}

impl Intake {
    pub(super) fn framer(&self) -> Framer {
        Framer::new(self.options.protocol, self.options.max_message_bytes)
    }

    /// Waits for `event`, but after a stop only briefly.
    pub(super) async fn unless_stopped<T>(&self, event: impl Future<Output = T>) -> Option<T> {
        let mut event = pin!(event);
        let mut stopped = pin!(async {
            let _ = self.stop.clone().wait_for(|&is_stopped| is_stopped).await;
            tokio::time::sleep(SILENCE).await;
        });
        poll_fn(|context| match event.as_mut().poll(context) {
            Poll::Ready(value) => Poll::Ready(Some(value)),
            Poll::Pending => stopped.as_mut().poll(context).map(|()| None),
        })
        .await
    }
}

/// Logs at each power of two, so that a flood does not flood the log.
pub(super) fn warn_rarely(count: u64, warning: impl FnOnce() -> Option<String>) {
    if let Some(warning) = count.is_power_of_two().then(warning).flatten() {
        tracing::warn!("{warning}");
    }
}

/// For an error that may last, such as too many open files.
pub(super) async fn pause_after(what: &str, cause: &std::io::Error) {
    tracing::warn!("cannot {what}: {cause}");
    tokio::time::sleep(Duration::from_millis(250)).await;
}
