//! The channel from an attempt's threads to its event loop.

use crossbeam_channel::{Receiver, Sender};

use crate::Error;
use crate::commit::Event;
use crate::panics::contain;

/// An error says that a store, spout, sink or worker cannot go on, and ends the attempt.
pub(super) type Events = Receiver<Result<Event, Error>>;

/// What is sent after the attempt has ended is dropped.
#[derive(Clone)]
pub(super) struct EventSender(Sender<Result<Event, Error>>);

pub(super) fn channel() -> (EventSender, Events) {
    let (sender, events) = crossbeam_channel::unbounded();
    (EventSender(sender), events)
}

impl EventSender {
    pub(super) fn send(&self, event: Event) {
        let _ = self.0.send(Ok(event));
    }

    pub(super) fn fail(&self, error: Error) {
        let _ = self.0.send(Err(error));
    }

    /// Runs the work of a thread, and reports its error or panic.
    pub(super) fn report_failure(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        contain(work).inspect_err(|error| self.fail(error.clone()))
    }
}
