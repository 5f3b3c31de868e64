//! A thread that waits for a server, so that its spout need not.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::Duration;

use leister_core::panics::contain_panic;
use leister_core::spout::Batch;
use leister_core::{Error, ErrorKind, threads};
use parking_lot::{Condvar, Mutex};

/// How far the thread reads ahead.
const READ_AHEAD_BYTES: usize = 32 << 20;

/// The spout's end. Dropping it tells the thread to stop.
pub struct Feed<E> {
    queue: Arc<Sender<E>>,
    thread: Option<JoinHandle<()>>,
}

/// The thread's end.
pub struct Sender<E> {
    state: Mutex<State<E>>,
    changed: Condvar,
    waker: Waker,
}

struct State<E> {
    /// Each with its size.
    events: VecDeque<(E, usize)>,
    bytes: usize,
    failure: Option<Error>,
    warning: Option<String>,
    is_stopped: bool,
}

impl<E: Send + 'static> Feed<E> {
    /// Runs `read` on a thread called `leister-{name}`.
    pub fn start(
        name: &str,
        waker: &Waker,
        read: impl FnOnce(&Sender<E>) -> Result<(), Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let state =
            State { events: VecDeque::new(), bytes: 0, failure: None, warning: None, is_stopped: false };
        let queue =
            Arc::new(Sender { state: Mutex::new(state), changed: Condvar::new(), waker: waker.clone() });
        let sender = queue.clone();
        let thread = threads::thread(name).spawn(move || sender.report(|| read(&sender)));
        Ok(Self { queue, thread: Some(thread.map_err(|error| Error::new(ErrorKind::Unavailable, error))?) })
    }

    /// Waits for the first event, so that a wrong setting shows at the start.
    pub fn wait(&self, limit: Duration) -> Result<(), Error> {
        let mut state = self.queue.state.lock();
        let is_silent = |state: &mut State<E>| state.events.is_empty() && !state.is_stopped;
        self.queue.changed.wait_while_for(&mut state, is_silent, limit);
        state.failure.clone().filter(|_| state.events.is_empty()).map_or(Ok(()), Err)
    }

    /// The next event, if there is one. After the last comes the thread's failure.
    pub fn take(&self) -> Result<Option<E>, Error> {
        let mut state = self.queue.state.lock();
        let Some((event, bytes)) = state.events.pop_front() else {
            return state.failure.clone().map_or(Ok(None), Err);
        };
        let was_full = state.bytes >= READ_AHEAD_BYTES;
        state.bytes -= bytes;
        if was_full {
            self.queue.changed.notify_all();
        }
        Ok(Some(event))
    }

    /// Makes this the next event, as the batch has no room for it.
    pub fn put_back(&self, event: E, bytes: usize) {
        let mut state = self.queue.state.lock();
        state.events.push_front((event, bytes));
        state.bytes += bytes;
    }

    /// The size of the events that wait.
    pub fn bytes(&self) -> usize {
        self.queue.state.lock().bytes
    }

    /// Passes the thread's warning on.
    pub fn warn<T: Send + 'static>(&self, batch: &mut Batch<T>) {
        self.queue.state.lock().warning.iter().for_each(|warning| batch.warn(warning));
    }

    /// Stops the thread, waits for it, and gives its failure.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.queue.stop();
        let _ = self.thread.take().map(JoinHandle::join);
        self.queue.state.lock().failure.clone().map_or(Ok(()), Err)
    }
}

impl<E> Drop for Feed<E> {
    fn drop(&mut self) {
        self.queue.stop();
    }
}

impl<E> Sender<E> {
    /// Adds an event, whether or not there is room.
    pub fn send(&self, event: E, bytes: usize) {
        let mut state = self.state.lock();
        state.events.push_back((event, bytes));
        state.bytes += bytes;
        if state.events.len() == 1 {
            drop(state);
            self.changed.notify_all();
            self.waker.wake_by_ref();
        }
    }

    /// Whether there is room, after waiting for it up to `limit`. This and the next three fail once stopped.
    pub fn has_room(&self, limit: Duration) -> Result<bool, Error> {
        let mut state = self.state.lock();
        let is_full = |state: &mut State<E>| state.bytes >= READ_AHEAD_BYTES && !state.is_stopped;
        if is_full(&mut state) {
            self.changed.wait_while_for(&mut state, is_full, limit);
        }
        running(&state).map(|()| state.bytes < READ_AHEAD_BYTES)
    }

    /// Adds an event once there is room.
    pub fn send_when_room(&self, event: E, bytes: usize) -> Result<(), Error> {
        while !self.has_room(Duration::from_secs(60))? {}
        self.send(event, bytes);
        Ok(())
    }

    /// Waits so long.
    pub fn sleep(&self, length: Duration) -> Result<(), Error> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !state.is_stopped, length);
        running(&state)
    }

    /// Does nothing.
    pub fn check(&self) -> Result<(), Error> {
        running(&self.state.lock())
    }

    /// Says what keeps the thread from reading, or that nothing does any more.
    pub fn warn(&self, warning: Option<String>) {
        let mut state = self.state.lock();
        if state.warning != warning {
            warning
                .iter()
                .filter(|_| state.warning.is_none())
                .for_each(|warning| tracing::warn!("{warning}"));
            state.warning = warning;
            self.waker.wake_by_ref();
        }
    }

    /// Runs `read`. If it fails, the feed stops, and the spout gets the first such error.
    pub fn report(&self, read: impl FnOnce() -> Result<(), Error>) {
        let panicked = |error: Error| Err(error.at("the thread that reads the database"));
        if let Err(error) = contain_panic(read).unwrap_or_else(panicked) {
            self.state.lock().failure.get_or_insert(error);
            self.stop();
            self.waker.wake_by_ref();
        }
    }

    fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_all();
    }
}

fn running<E>(state: &State<E>) -> Result<(), Error> {
    if state.is_stopped { Err(Error::new(ErrorKind::Unavailable, "reading has stopped")) } else { Ok(()) }
}
