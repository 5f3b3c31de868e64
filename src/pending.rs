//! Not a channel of `futures`: a result must say whether it is ready, and be an `Error` if its sender is dropped.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::{Error, ErrorKind};

/// A result that is on its way. Call [`wait`](Self::wait) from a thread, or `.await` it under any executor.
///
/// Dropping it does not withdraw the work.
///
/// ```
/// # use leister::prelude::*;
/// # let topology = Topology::new("words");
/// # let (spout, pusher) = PushSpout::<String>::bounded(64);
/// # let words = topology.new_stream("words", spout).group_by(String::clone);
/// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
/// # let running = topology.start(Config::new())?;
/// # let client = running.client();
/// let txid = pusher.send("cat".into()).wait()?;
/// let answer = pollster::block_on(async { client.get(&counts, "cat".into()).await })?;
/// assert_eq!((answer.value, answer.txid), (Some(1), txid));
/// # anyhow::Ok(())
/// ```
pub struct Pending<T>(Arc<Mutex<Slot<T>>>);

/// The other end of a [`Pending`]. Dropping it tells the waiter that the topology has stopped.
pub(crate) struct Promise<T>(Option<Arc<Mutex<Slot<T>>>>);

struct Slot<T> {
    result: Option<Result<T, Error>>,
    waker: Option<Waker>,
}

pub(crate) fn pending<T>() -> (Promise<T>, Pending<T>) {
    let shared = Arc::new(Mutex::new(Slot { result: None, waker: None }));
    (Promise(Some(shared.clone())), Pending(shared))
}

pub(crate) fn stopped() -> Error {
    Error::new(
        ErrorKind::Stopped,
        "the topology has stopped; if it failed, `Client::stopped` gives the cause",
    )
}

/// Adds a promise to a list of waiters. Those that nobody awaits any more go before the list would grow.
pub(crate) fn enlist<T>(waiters: &mut Vec<Promise<T>>) -> Pending<T> {
    if waiters.len() == waiters.capacity() {
        waiters.retain(Promise::is_awaited);
        waiters.reserve(waiters.len());
    }
    let (promise, pending) = pending();
    waiters.push(promise);
    pending
}

/// Blocks the thread on a future. The waiting itself is compiled once, and not for each type of future.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    fn poll_until_ready(poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        pollster::block_on(std::future::poll_fn(poll));
    }

    let mut future = pin!(future);
    let mut output = Poll::Pending;
    poll_until_ready(&mut |context| {
        output = future.as_mut().poll(context);
        if output.is_ready() { Poll::Ready(()) } else { Poll::Pending }
    });
    let Poll::Ready(output) = output else { unreachable!("polling ends only once the future is ready") };
    output
}

impl<T> Pending<T> {
    pub(crate) fn ready(result: Result<T, Error>) -> Self {
        let (promise, pending) = pending();
        promise.keep(result);
        pending
    }

    /// Blocks the thread until the result is there.
    pub fn wait(self) -> Result<T, Error> {
        block_on(self)
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        self.0.lock().result.is_some()
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut slot = self.0.lock();
        if let Some(result) = slot.result.take() {
            return Poll::Ready(result);
        }
        slot.waker = Some(context.waker().clone());
        Poll::Pending
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("ready", &self.is_ready()).finish()
    }
}

impl<T> Promise<T> {
    pub(crate) fn keep(mut self, result: Result<T, Error>) {
        self.fill(result);
    }

    /// Whether the [`Pending`] still exists.
    fn is_awaited(&self) -> bool {
        self.0.as_ref().is_some_and(|shared| Arc::strong_count(shared) > 1)
    }

    fn fill(&mut self, result: Result<T, Error>) {
        let Some(shared) = self.0.take() else { return };
        let waker = {
            let mut slot = shared.lock();
            slot.result = Some(result);
            slot.waker.take()
        };
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.fill(Err(stopped()));
        }
    }
}
