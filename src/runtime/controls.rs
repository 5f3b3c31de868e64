//! The clients' requests to pause, resume and stop, which hold over any number of attempts.

use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::Control;
use crate::commit::BatchRequest;
use crate::pending::Promise;
use crate::{Error, ErrorKind, Txid};

pub(super) struct Controls {
    pub inbox: Receiver<Control>,
    pub paused: bool,
    pub stopping: bool,
    /// In an elastic cluster: the attempt's last batch was cut before this process was asked to stop.
    pub stayed: bool,
    /// How often the cluster's job has been paused or resumed, as far as this process knows.
    pub pausings: u64,
    /// A pause or a resumption that was asked for here, and that the coordinator has yet to confirm.
    pub wish: Option<bool>,
    /// The callers who wait for the pause to take effect.
    pausing: Vec<Promise<Txid>>,
}

impl Controls {
    pub(super) fn new(inbox: Receiver<Control>) -> Self {
        Self {
            inbox,
            paused: false,
            stopping: false,
            stayed: false,
            pausings: 0,
            wish: None,
            pausing: Vec::new(),
        }
    }

    pub(super) fn apply(&mut self, control: Control) {
        match control {
            Control::Pause(promise) => {
                (self.paused, self.wish) = (true, Some(true));
                self.pausing.push(promise);
            }
            Control::Resume => {
                self.wish = Some(false);
                self.set_paused(false);
            }
            Control::Stop => self.stopping = true,
            Control::Stuck => {}
        }
    }

    /// The end of an elastic cluster's attempt is the end only for the spouts of the processes that stop.
    pub(super) fn keep_open_unless_stopping(&mut self, request: &mut BatchRequest) {
        self.stayed |= request.last && !self.stopping;
        request.last &= self.stopping;
    }

    pub(super) fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        if !paused {
            let resumed = Error::new(ErrorKind::Failed, "the topology was resumed before it had paused");
            self.answer_pauses(&Err(resumed));
        }
    }

    pub(super) fn answer_pauses(&mut self, result: &Result<Txid, Error>) {
        self.pausing.drain(..).for_each(|promise| promise.keep(result.clone()));
    }

    /// Waits between attempts. Returns false, and at once, if the topology is asked to stop.
    pub(super) fn sleep(&mut self, time: Duration) -> bool {
        let end = Instant::now() + time;
        while !self.stopping
            && let Ok(control) = self.inbox.recv_deadline(end)
        {
            self.apply(control);
        }
        !self.stopping
    }
}
