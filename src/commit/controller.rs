//! Carries out the coordinator's commands, for the runtime's threads and for the executor that has none.

use std::ops::ControlFlow;
use std::time::Duration;

use leister_dsl::__private::{Chunk, Header};

use super::coordinator::{Command, Coordinator};
use super::{BatchInput, Event, FeederTask, Head, RetryPolicy, WriterTask};
use crate::compile::Job;
use crate::metrics::SpoutMetrics;
use crate::{Error, Guarantee, Txid};

/// How a [`Controller`] reaches the other parts of an attempt. No method waits for the work that it hands over.
pub(crate) trait Effects {
    fn feed(&mut self, task: FeederTask);

    fn write(&mut self, task: WriterTask);

    /// Gives a batch to the workers. `pieces` are by worker, and `sizes` by spout.
    fn open_batch(&mut self, header: Header, pieces: Vec<Vec<Chunk>>, sizes: Vec<SpoutMetrics>);

    /// Lets the workers apply this batch to custom states.
    fn permit(&mut self, txid: Txid);

    /// Keeps queries off custom states until the next announcement.
    fn hold_queries(&mut self);

    /// Moves queries to a new commit, or has them wait if it is not `readable`.
    fn announce(&mut self, txid: Txid, readable: bool);

    /// A pause has taken effect.
    fn paused(&mut self, _committed: Txid) {}

    /// The bounded input has all been committed.
    fn drained(&mut self, _committed: Txid) {}

    /// The attempt follows a failure, and has proved healthy.
    fn probation_ended(&mut self) {}
}

/// `Break` holds the attempt's result.
pub(crate) type Progress = ControlFlow<Result<(), Error>>;

/// The coordinator of one attempt, and what keeps the run's [`RetryPolicy`] informed.
pub(crate) struct Controller {
    coordinator: Coordinator,
    committed: Txid,
    first_stamp: Option<Txid>,
    /// The most records that the next batch was asked to have, or 0 if it could not be cut again.
    room: u64,
    /// Every spout gives the input of a failed batch again.
    replays: bool,
}

impl Controller {
    /// `now` is a reading of the retry policy's clock.
    pub(crate) fn new(job: &Job, head: &Head, paused: bool, retry: &mut RetryPolicy, now: Duration) -> Self {
        retry.attempt_began(now);
        let committed = head.committed.txid;
        let shows_failed_attempt = head.prepared.is_some() && job.replay_mends();
        Self {
            coordinator: Coordinator::new(job, head, retry.setbacks(), paused),
            committed,
            first_stamp: (!shows_failed_attempt && !job.plan.rebuilds()).then_some(committed),
            room: 0,
            replays: !job.spouts.contains(&Guarantee::NonTransactional),
        }
    }

    /// The txid that queries can read from the start. If a state holds part of a failed batch, or views have to be
    /// rebuilt, there is none, and queries wait for the first commit.
    pub(crate) fn first_stamp(&self) -> Option<Txid> {
        self.first_stamp
    }

    /// The last batch that is known to have committed.
    pub(crate) fn committed(&self) -> Txid {
        self.committed
    }

    /// The oldest open batch, while the workers are not done with it.
    pub(crate) fn awaited(&self) -> Option<Txid> {
        self.coordinator.awaited()
    }

    /// When [`Event::Due`] is wanted, in milliseconds since 1970.
    pub(crate) fn due(&self) -> Option<i64> {
        self.coordinator.due()
    }

    /// When [`check_probation`](Self::check_probation) is wanted, by the retry policy's clock.
    pub(crate) fn probation_due(&self, retry: &RetryPolicy) -> Option<Duration> {
        retry.probation_end().filter(|_| self.coordinator.in_flight() == 0)
    }

    pub(crate) fn check_probation(&self, now: Duration, retry: &mut RetryPolicy, effects: &mut dyn Effects) {
        if self.probation_due(retry).is_some_and(|end| end <= now) && retry.end_probation() {
            effects.probation_ended();
        }
    }

    pub(crate) fn start(&mut self, retry: &mut RetryPolicy, effects: &mut dyn Effects) -> Progress {
        let commands = self.coordinator.start();
        commands.into_iter().try_for_each(|command| self.carry_out(command, retry, effects))
    }

    pub(crate) fn handle(
        &mut self,
        event: Event,
        retry: &mut RetryPolicy,
        effects: &mut dyn Effects,
    ) -> Progress {
        if let Event::Failed(txid, _) = event {
            retry.batch_failed(txid);
        }
        let commands = self.coordinator.handle(event);
        commands.into_iter().try_for_each(|command| self.carry_out(command, retry, effects))
    }

    fn carry_out(
        &mut self,
        command: Command,
        retry: &mut RetryPolicy,
        effects: &mut dyn Effects,
    ) -> Progress {
        match command {
            Command::Fetch(request) => {
                self.room =
                    if request.repeat.is_some() || !self.replays { 0 } else { request.records as u64 };
                effects.feed(FeederTask::Fetch(request));
            }
            Command::Hurry => effects.feed(FeederTask::Hurry),
            Command::Open(BatchInput { input, pieces, partitions, muted, sizes, .. }) => {
                retry.batch_opened(
                    input.txid,
                    (0..sizes.len()).filter(|&spout| sizes[spout].records > 0).collect(),
                );
                let header = Header {
                    txid: input.txid,
                    clock: input.clock,
                    end_of_input: input.end_of_input,
                    may_shrink: (2..=self.room).contains(&sizes.iter().map(|size| size.records).sum()),
                    partitions,
                    muted,
                    ..Header::default()
                };
                effects.open_batch(header, pieces, sizes);
            }
            Command::Prepare(input) => effects.write(WriterTask::Prepare(input)),
            Command::HoldQueries => effects.hold_queries(),
            Command::Permit(txid) => effects.permit(txid),
            Command::Commit(batches) => effects.write(WriterTask::Commit(batches)),
            Command::Announce(txid, readable) => {
                self.committed = txid;
                effects.announce(txid, readable);
                effects.feed(FeederTask::Committed(txid));
                effects.write(WriterTask::Publish);
                if retry.committed(txid) {
                    effects.probation_ended();
                }
            }
            Command::Paused => effects.paused(self.committed),
            Command::Drained => {
                effects.drained(self.committed);
                effects.write(WriterTask::Drained);
            }
            Command::End(result) => {
                return ControlFlow::Break(result.map(|()| effects.write(WriterTask::Release)));
            }
        }
        ControlFlow::Continue(())
    }
}
