//! Decides which batches open and when they commit. Events go in, commands come out.

use std::collections::VecDeque;
use std::time::Duration;

use leister_dsl::__private::Report;

use super::alignment::EventTimes;
use super::sizer::{Sizer, Step};
use super::{BatchInput, BatchRequest, Head, Prepared, Sealed};
use crate::compile::Job;
use crate::{Error, Txid};

pub(crate) enum Event {
    /// The answer to [`Command::Fetch`].
    Fetched(BatchInput),
    /// One worker is done with a batch.
    Processed(Txid, Report),
    /// A batch has failed on some worker.
    Failed(Txid, Error),
    /// The answer to [`Command::Prepare`].
    Prepared,
    /// The answer to [`Command::HoldQueries`].
    QueriesHeld,
    /// The answer to [`Command::Commit`], with the time that it took.
    Committed(Duration),
    /// The sinks have published the last commit, in this time.
    Published(Duration),
    /// The time of [`Coordinator::due`] has come.
    Due,
    Pause(bool),
    /// Commit what has been read, and end.
    Stop,
}

pub(crate) enum Command {
    /// Ask the spouts for a batch. They answer once they have input or have ended.
    Fetch(BatchRequest),
    /// Have the spouts answer now.
    Hurry,
    /// Give the batch to the workers.
    Open(BatchInput),
    Prepare(Prepared),
    /// Keep queries off the user's own states until the next announcement.
    HoldQueries,
    /// The user's own states may apply this batch.
    Permit(Txid),
    Commit(Vec<Sealed>),
    /// In this order: stamp queries with the txid, acknowledge it to the spouts, and publish it.
    Announce(Txid, Readable),
    /// No batch is in flight, and none will open while the pause lasts.
    Paused,
    /// The bounded input has all been committed.
    Drained,
    /// The last command. After an error, recovery starts the next attempt.
    End(Result<(), Error>),
}

/// Whether queries can read a commit. They cannot while a durable view is being rebuilt.
pub(crate) type Readable = bool;

pub(crate) struct Coordinator {
    workers: usize,
    max_pending: usize,
    group_commits: bool,
    /// The user's own states are written by the workers, who need a permit.
    permits: bool,
    timed: bool,
    sizer: Sizer,
    /// For the next request.
    times: EventTimes,

    committed: Txid,
    /// Open and uncommitted, oldest first.
    batches: VecDeque<InFlight>,
    /// How many of those are being committed.
    committing: usize,
    /// How many records the last commit had.
    announced: u64,
    /// The oldest batch's permit is on its way, or given.
    permit_asked: bool,
    input: Input,
    repeat: Option<Prepared>,
    /// The first batch replays one that was prepared or rebuilds the views, and has yet to open.
    replaying: bool,
    /// The next batch opens even if it holds nothing.
    must_open: bool,
    due: Option<i64>,
    /// The last batch to be committed has left work for another.
    unfinished: bool,
    readable: Readable,
    paused: bool,
    stopping: bool,
    failure: Option<Error>,
    said_paused: bool,
    said_drained: bool,
}

struct InFlight {
    txid: Txid,
    input: Prepared,
    range: String,
    records: u64,
    reports: usize,
    report: Report,
    slowest: Duration,
    /// What its changes and its tuples take, and the most that one worker's records fanned out to.
    held_bytes: usize,
    fan_out_bytes: usize,
}

enum Input {
    Idle,
    Fetching {
        hurried: bool,
        last: bool,
    },
    /// Input that came during a pause.
    Held(Box<BatchInput>),
    /// No more batches open. `drained` says that the spouts have ended.
    Closed {
        drained: bool,
    },
}

impl Coordinator {
    /// `failures` counts the attempts that have failed since the run was last healthy.
    pub(crate) fn new(job: &Job, head: &Head, failures: u32, paused: bool) -> Self {
        let settings = &job.settings;
        Self {
            workers: settings.total_workers(),
            max_pending: settings.max_pending,
            group_commits: job.fast_path,
            permits: !job.custom.is_empty(),
            timed: job.plan.timed,
            sizer: Sizer::new(settings, failures),
            times: EventTimes::new(),
            committed: head.committed.txid,
            batches: VecDeque::new(),
            committing: 0,
            announced: 0,
            permit_asked: false,
            input: Input::Idle,
            repeat: head.prepared.clone().filter(|attempt| attempt.exact_shape.is_some()),
            replaying: head.prepared.is_some() || job.plan.rebuilds(),
            // Timed operators say when they are next due only at the end of a batch.
            must_open: head.prepared.is_some() || job.plan.timed || job.plan.rebuilds(),
            due: None,
            unfinished: false,
            readable: true,
            paused,
            stopping: false,
            failure: None,
            said_paused: false,
            said_drained: false,
        }
    }

    /// The clock reading at which [`Event::Due`] is wanted.
    pub(crate) fn due(&self) -> Option<i64> {
        self.due.filter(|_| self.batches.is_empty())
    }

    /// The oldest open batch, while the workers are not done with it.
    pub(crate) fn awaited(&self) -> Option<Txid> {
        self.batches.front().filter(|batch| batch.reports < self.workers).map(|batch| batch.txid)
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.batches.len()
    }

    pub(crate) fn start(&mut self) -> Vec<Command> {
        let mut commands = Vec::new();
        self.advance(&mut commands);
        commands
    }

    pub(crate) fn handle(&mut self, event: Event) -> Vec<Command> {
        let mut commands = Vec::new();
        match event {
            Event::Fetched(fetched) => self.take_batch(fetched, &mut commands),
            Event::Processed(txid, report) => {
                if let Some(batch) = self.batches.iter_mut().find(|batch| batch.txid == txid) {
                    batch.reports += 1;
                    batch.slowest = batch.slowest.max(report.busy);
                    batch.fan_out_bytes = batch.fan_out_bytes.max(report.fan_out_bytes);
                    batch.held_bytes += report.sent_bytes
                        + report.states.iter().map(|state| state.changed_bytes).sum::<usize>();
                    batch.report.absorb(report);
                    if batch.reports == self.workers && self.timed {
                        self.times.push((txid, std::mem::take(&mut batch.report.times)));
                    }
                }
            }
            Event::Failed(txid, error) => self.fail(txid, error),
            Event::Prepared => commands.push(Command::HoldQueries),
            Event::QueriesHeld => commands.push(Command::Permit(self.committed + 1)),
            Event::Committed(took) => self.note_commit(took, &mut commands),
            Event::Published(took) => {
                self.sizer.learn(Step::Publish, self.announced, took);
                self.sizer.resize();
            }
            Event::Due => (self.must_open, self.due) = (true, None),
            Event::Pause(paused) => (self.paused, self.said_paused) = (paused, false),
            Event::Stop => self.stopping = true,
        }
        self.advance(&mut commands);
        commands
    }

    fn take_batch(&mut self, fetched: BatchInput, commands: &mut Vec<Command>) {
        let Input::Fetching { last, .. } = self.input else { return };
        if self.is_paused() && !self.stopping {
            self.input = Input::Held(Box::new(fetched));
            return;
        }
        let drained = fetched.input.end_of_input;
        self.input = if drained || last { Input::Closed { drained } } else { Input::Idle };
        if std::mem::take(&mut self.must_open) || !fetched.is_empty() || drained && self.timed {
            let input = fetched.input.clone();
            let range = fetched.range.clone();
            let records = fetched.records();
            let report = Report::default();
            let slowest = Duration::ZERO;
            self.batches.push_back(InFlight {
                txid: input.txid,
                input,
                range,
                records,
                reports: 0,
                report,
                slowest,
                held_bytes: 0,
                fan_out_bytes: 0,
            });
            self.replaying = false;
            commands.push(Command::Open(fetched));
        }
    }

    /// Discards the batch and every later one. The earlier ones still commit.
    fn fail(&mut self, txid: Txid, error: Error) {
        let Some(index) = self.batches.iter().position(|batch| batch.txid == txid) else { return };
        let range = &self.batches[index].range;
        self.failure = Some(Error::new(error.kind(), format_args!("{error} (batch {txid}{range})")));
        self.batches.truncate(index);
        self.input = Input::Closed { drained: false };
    }

    fn note_commit(&mut self, took: Duration, commands: &mut Vec<Command>) {
        let count = std::mem::take(&mut self.committing);
        self.announced = 0;
        for batch in self.batches.drain(..count) {
            self.sizer.learn(Step::Process, batch.records, batch.slowest);
            self.sizer.learn_memory(batch.records, batch.held_bytes, batch.fan_out_bytes);
            self.announced += batch.records;
            self.committed = batch.txid;
        }
        self.sizer.learn(Step::Commit, self.announced, took);
        self.sizer.resize();
        self.permit_asked = false;
        commands.push(Command::Announce(self.committed, self.readable));
    }

    /// A replay that queries wait for is not held up by a pause.
    fn is_paused(&self) -> bool {
        self.paused && !self.replaying
    }

    fn advance(&mut self, commands: &mut Vec<Command>) {
        if self.batches.is_empty()
            && !self.stopping
            && self.failure.is_none()
            && std::mem::take(&mut self.unfinished)
        {
            self.must_open = true;
            self.replaying = !self.readable;
            if matches!(self.input, Input::Closed { .. }) {
                self.input = Input::Idle;
            }
        }
        self.advance_input(commands);
        self.advance_commit(commands);
        if !self.batches.is_empty() {
            return;
        }
        if self.is_paused() && !std::mem::replace(&mut self.said_paused, true) {
            commands.push(Command::Paused);
        }
        if let Input::Closed { drained } = self.input {
            if drained && !self.unfinished && !std::mem::replace(&mut self.said_drained, true) {
                commands.push(Command::Drained);
            }
            if self.stopping || self.failure.is_some() {
                commands.push(Command::End(self.failure.take().map_or(Ok(()), Err)));
            }
        }
    }

    fn advance_input(&mut self, commands: &mut Vec<Command>) {
        if self.is_paused() {
            if self.stopping && !matches!(self.input, Input::Closed { .. }) {
                self.input = Input::Closed { drained: false };
            }
            return;
        }
        match std::mem::replace(&mut self.input, Input::Fetching { hurried: true, last: false }) {
            Input::Held(fetched) => self.take_batch(*fetched, commands),
            other => self.input = other,
        }
        let hurry = self.must_open || self.stopping;
        // More batches of a size that is about to grow would only write their keys more often.
        let is_trial = self.batches.back().is_some_and(|batch| self.sizer.is_trial(batch.records));
        let most = if is_trial { self.max_pending.min(2) } else { self.max_pending };
        match &mut self.input {
            Input::Idle if self.batches.len() < most => {
                let txid = self.committed + self.batches.len() as u64 + 1;
                let repeat = self.repeat.take_if(|attempt| attempt.txid == txid);
                self.input = Input::Fetching { hurried: hurry, last: self.stopping };
                commands.push(Command::Fetch(BatchRequest {
                    txid,
                    records: self.sizer.records(),
                    repeat,
                    hurry,
                    last: self.stopping,
                    loading: false,
                    times: std::mem::take(&mut self.times),
                }));
            }
            Input::Fetching { hurried, .. } if hurry && !*hurried => {
                *hurried = true;
                commands.push(Command::Hurry);
            }
            _ => {}
        }
    }

    fn advance_commit(&mut self, commands: &mut Vec<Command>) {
        let Some(oldest) = self.batches.front().filter(|_| self.committing == 0) else { return };
        if self.permits && !std::mem::replace(&mut self.permit_asked, true) {
            commands.push(Command::Prepare(oldest.input.clone()));
        }
        let most = if self.group_commits { usize::MAX } else { 1 };
        let ready = self.batches.iter_mut().take_while(|batch| batch.reports == self.workers).take(most);
        let sealed: Vec<Sealed> = ready
            .map(|batch| Sealed {
                input: std::mem::take(&mut batch.input),
                report: std::mem::take(&mut batch.report),
            })
            .collect();
        self.committing = sealed.len();
        if let Some(last) = sealed.last() {
            self.due = last.report.due;
            self.unfinished = last.report.unfinished;
            self.readable = !last.report.rebuilding;
            commands.push(Command::Commit(sealed));
        }
    }
}
