//! Work that runs ahead of the feeder, on a thread of its own.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::task::{Poll, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use leister_core::panics::contain_panic;
use leister_core::{Error, ErrorKind, threads};

use super::failure::Failure;

/// How many results wait, beside the one that the thread holds.
const WAITING: usize = 2;

/// The results of a thread. Dropping it ends the thread at its next result.
pub(super) struct Ahead<M>(Receiver<Result<Option<M>, Failure>>);

impl<M: Send + 'static> Ahead<M> {
    /// Calls `next` until it gives `None` or fails, and the waker after each call.
    pub fn start(
        waker: &Waker,
        mut next: impl FnMut() -> Result<Option<M>, Failure> + Send + 'static,
    ) -> Result<Self, Error> {
        let (sender, receiver) = sync_channel(WAITING);
        let waker = waker.clone();
        spawn(move || {
            loop {
                let result = contain(&mut next);
                let is_last = !matches!(result, Ok(Some(_)));
                let is_wanted = sender.send(result).is_ok();
                waker.wake_by_ref();
                if is_last || !is_wanted {
                    return;
                }
            }
        })?;
        Ok(Self(receiver))
    }

    /// Not to be called after `None` or a failure.
    pub fn poll(&self, wait: Duration) -> Result<Poll<Option<M>>, Failure> {
        match self.0.recv_timeout(wait) {
            Ok(result) => result.map(Poll::Ready),
            Err(RecvTimeoutError::Timeout) => Ok(Poll::Pending),
            Err(RecvTimeoutError::Disconnected) => Err(panicked().into()),
        }
    }
}

pub(super) fn spawn<R: Send + 'static>(
    work: impl FnOnce() -> R + Send + 'static,
) -> Result<JoinHandle<R>, Error> {
    let thread = threads::thread("objects").spawn(work);
    thread.map_err(|cause| Error::new(ErrorKind::Unavailable, format_args!("cannot start a thread: {cause}")))
}

/// A panic in a storage must fail the batch, and not leave the job waiting.
pub(super) fn contain<R, E: From<Error>>(work: impl FnOnce() -> Result<R, E>) -> Result<R, E> {
    contain_panic(work).unwrap_or_else(|error| Err(error.at("a thread that reads objects").into()))
}

pub(super) fn panicked() -> Error {
    Error::new(ErrorKind::Failed, "a thread that reads objects has panicked")
}
