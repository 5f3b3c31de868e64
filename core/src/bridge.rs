//! Lets the blocking spout, store and sink traits call an async client.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::{AbortHandle, unconstrained};

use crate::error::{Error, ErrorKind};
use crate::remote::timed_out;

/// A Tokio runtime whose one thread drives a connector's sockets and timers. It starts on first use.
///
/// A future runs on the thread that waits for it, so it may borrow. That thread may belong to another runtime.
///
/// ```
/// use std::time::Duration;
///
/// let bridge = leister_core::bridge::Bridge::new("example");
/// let word = String::from("borrowed");
/// assert_eq!(bridge.block_on_timeout(Duration::from_secs(30), async { word.len() })?, 8);
/// # Ok::<(), leister_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Bridge {
    name: &'static str,
    runtime: OnceLock<Runtime>,
}

/// A future that runs on a [`Bridge`]'s thread. Dropping this cancels it.
#[derive(Debug)]
#[must_use]
pub struct Task(AbortHandle);

impl Bridge {
    /// A bridge whose thread is called `leister-{name}`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, runtime: OnceLock::new() }
    }

    /// Waits for a future that has time-outs of its own. Fails only if the thread cannot start.
    pub fn block_on<F: Future>(&self, future: F) -> Result<F::Output, Error> {
        let runtime = self.runtime()?;
        // The caller may be a task of another runtime, whose budget of polls is not renewed while it blocks.
        let mut future = pin!(unconstrained(future));
        // `Runtime::block_on` would panic in such a task.
        Ok(pollster::block_on(poll_fn(|context| {
            let _entered = runtime.enter();
            future.as_mut().poll(context)
        })))
    }

    /// Waits for a future, or drops it after `limit` with [`ErrorKind::Unavailable`].
    pub fn block_on_timeout<F: Future>(&self, limit: Duration, future: F) -> Result<F::Output, Error> {
        let outcome = self.block_on(async { tokio::time::timeout(limit, future).await })?;
        outcome.map_err(|_| timed_out(limit))
    }

    /// Runs a future in the background, such as the half of a client that owns the socket.
    pub fn spawn(&self, future: impl Future<Output: Send> + Send + 'static) -> Result<Task, Error> {
        Ok(Task(self.runtime()?.spawn(future).abort_handle()))
    }

    fn runtime(&self) -> Result<&Runtime, Error> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name(format!("leister-{}", self.name)).enable_all();
        let mut built = Some(builder.build().map_err(|error| Error::new(ErrorKind::Unavailable, error))?);
        let runtime = self.runtime.get_or_init(|| built.take().expect("the closure runs once"));
        // Another caller got there first.
        if let Some(spare) = built {
            spare.shutdown_background();
        }
        Ok(runtime)
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        // A plain drop waits for the thread, and panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{mpsc, oneshot};

    use super::*;

    #[test]
    fn a_future_that_never_ends_is_an_outage() {
        let never = std::future::pending::<()>();
        let error = Bridge::new("test").block_on_timeout(Duration::from_millis(1), never).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    }

    #[test]
    fn a_task_of_another_runtime_waits_more_often_than_its_budget_allows() {
        Builder::new_current_thread().build().unwrap().block_on(async {
            let bridge = Bridge::new("test");
            let (sender, mut receiver) = mpsc::unbounded_channel();
            for number in 0..1000 {
                sender.send(number).unwrap();
                let received = bridge.block_on_timeout(Duration::from_secs(60), receiver.recv());
                assert_eq!(received.unwrap(), Some(number));
            }
        });
    }

    #[test]
    fn dropping_a_task_cancels_it() {
        let bridge = Bridge::new("test");
        let (sender, receiver) = oneshot::channel::<()>();
        let task = bridge.spawn(async move {
            let _held = sender;
            std::future::pending::<()>().await;
        });
        drop(task.unwrap());
        assert!(bridge.block_on_timeout(Duration::from_secs(60), receiver).unwrap().is_err());
    }
}
