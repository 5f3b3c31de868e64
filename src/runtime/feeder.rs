//! The thread that asks the spouts for batches, since they may be slow to answer.

use std::sync::Arc;
use std::task::Wake;

use crossbeam_channel::{Receiver, Sender, after, never, select};

use super::Shared;
use super::events::EventSender;
use crate::commit::{Event, Feeder, FeederTask, LogContents, Polled, Spouts};
use crate::compile::Job;
use crate::{Error, Txid, clock};

/// A [`Feeder`] that sleeps until a spout calls its waker.
pub(super) struct BlockingFeeder {
    feeder: Feeder,
    wakeups: Receiver<()>,
}

struct ChannelWaker(Sender<()>);

impl Wake for ChannelWaker {
    fn wake(self: Arc<Self>) {
        // If the channel is full, a wake-up is pending already.
        let _ = self.0.try_send(());
    }
}

impl BlockingFeeder {
    pub(super) fn new(spouts: Spouts) -> Self {
        let (sender, wakeups) = crossbeam_channel::bounded(1);
        Self { feeder: Feeder::new(spouts, Arc::new(ChannelWaker(sender)).into()), wakeups }
    }

    pub(super) fn set_job(&mut self, job: Arc<Job>) {
        self.feeder.set_job(job);
    }

    pub(super) fn open(&mut self, committed: Txid, contents: &LogContents) -> Result<(), Error> {
        self.feeder.open(committed, contents)
    }

    /// Runs until `tasks` is disconnected.
    pub(super) fn run(
        &mut self,
        tasks: &Receiver<FeederTask>,
        events: &EventSender,
        shared: &Shared,
    ) -> Result<(), Error> {
        let result = self.feed(tasks, events, shared);
        shared.recorder.lags.unattended();
        result
    }

    fn feed(
        &mut self,
        tasks: &Receiver<FeederTask>,
        events: &EventSender,
        shared: &Shared,
    ) -> Result<(), Error> {
        let no_wakeups = never();
        loop {
            let mut retry = never();
            match self.feeder.poll(clock::now())? {
                Some(Polled::Ready(fetched)) => {
                    shared.recorder.lags.answered(fetched.input.txid, &fetched.sizes, true);
                    events.send(Event::Fetched(fetched));
                }
                Some(Polled::Empty(fetched)) => {
                    shared.recorder.lags.answered(fetched.input.txid, &fetched.sizes, false);
                    retry = fetched.retry_after.map_or(retry, after);
                }
                None => {}
            }
            let wakeups = if self.feeder.has_request() { &self.wakeups } else { &no_wakeups };
            select! {
                recv(tasks) -> task => match task {
                    Ok(task) => self.feeder.perform(task)?,
                    Err(_) => return Ok(()),
                },
                recv(wakeups) -> _ => {}
                recv(retry) -> _ => {}
            }
        }
    }
}
