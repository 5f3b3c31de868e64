//! One attempt, from the end of a recovery to a failure or a clean stop. It carries out the coordinator's commands.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, at, never, select};
use leister_dsl::exec::Header;

use super::feeder::{self, Feed};
use super::supervisor::{Supervisor, Wishes};
use super::worker::{Setup, Work, Workers};
use super::writer::{self, Task};
use super::{Control, Shared, no_thread, now, thread};
use crate::commit::{Command, Coordinator, Cut, Event, Recovered};
use crate::drpc::Outlet;
use crate::metrics::Status;
use crate::panics::contain;
use crate::{Error, ErrorKind, Txid};

/// After a failure, an attempt that stays idle this long is taken to be healthy.
const PROBATION: Duration = Duration::from_secs(2);

/// What the other threads tell the coordinator's.
pub(super) enum Notice {
    Event(Event),
    /// A store, spout, sink or worker cannot go on.
    Broken(Error),
}

struct Attempt<'a> {
    shared: &'a Shared,
    wishes: &'a mut Wishes,
    coordinator: Coordinator,
    workers: &'a Workers,
    feeds: Sender<Feed>,
    tasks: Sender<Task>,
    committed: Txid,
    /// The batch that everything waits for, and since when.
    awaited: Option<(Txid, Instant)>,
    probation: Option<Instant>,
    drained: bool,
}

pub(super) fn run(supervisor: &mut Supervisor, recovered: Recovered) -> Result<(), Error> {
    let Supervisor { job, shared, spouts, sinks, claim, wishes, controls, rung, .. } = supervisor;
    let Recovered { committer, contents, bindings, floor } = recovered;
    let (head, epoch) = (committer.head(), committer.epoch());
    let committed = head.committed.txid;
    let coordinator = Coordinator::new(job, head, wishes.failures, wishes.paused);
    shared.recorder.recovered(head);
    shared.watchers.lock().restart(committed);

    let (notify, notices) = crossbeam_channel::unbounded();
    let (saved, notices_in) = (contents.saved, notify.clone());
    let workers = Workers::spawn(Setup {
        job: job.clone(),
        shared: shared.clone(),
        bindings,
        saved,
        committed,
        epoch,
        notices: notices_in,
    })?;
    let (first, tell) = (workers.handles[0].clone(), notify.clone());
    let dispatch = Box::new(move |query| first.send(Work::Query(query)));
    let held = Box::new(move || drop(tell.send(Notice::Event(Event::QueriesHeld))));
    let torn = head.prepared.is_some() && job.replay_mends();
    shared.queries.desk.lock().connect(Outlet { epoch, dispatch, held, floor }, (!torn).then_some(committed));

    let ((feeds, feeds_in), (tasks, tasks_in)) =
        (crossbeam_channel::unbounded(), crossbeam_channel::unbounded());
    let result = std::thread::scope(|scope| {
        let (shared, notify, rung) = (&**shared, &notify, &*rung);
        let report = move |result: Result<(), Error>| {
            result.inspect_err(|error| drop(notify.send(Notice::Broken(error.clone()))))
        };
        let feed = move || report(contain(|| feeder::run(spouts, &feeds_in, rung, notify, shared)));
        let write = move || report(contain(|| writer::run(committer, sinks, &tasks_in, notify, shared)));
        let threads = [thread("feed").spawn_scoped(scope, feed), thread("commit").spawn_scoped(scope, write)];

        let probation = (wishes.failures > 0 || wishes.outage.is_some()).then(|| Instant::now() + PROBATION);
        let workers = &workers;
        let mut attempt = Attempt {
            shared,
            wishes,
            coordinator,
            workers,
            feeds,
            tasks,
            committed,
            awaited: None,
            probation,
            drained: false,
        };
        let result =
            if threads.iter().all(Result::is_ok) { attempt.drive(&notices, controls) } else { Ok(()) };
        claim.seen = claim.seen.map(|(log, _)| (log, attempt.committed));
        drop(attempt);
        threads
            .into_iter()
            .fold(result, |result, thread| result.and(thread.map_err(no_thread)?.join().unwrap_or(Ok(()))))
    });
    shared.queries.desk.lock().disconnect();
    result
}

impl Attempt<'_> {
    fn drive(&mut self, notices: &Receiver<Notice>, controls: &Receiver<Control>) -> Result<(), Error> {
        self.show_status();
        let mut commands = self.coordinator.start();
        loop {
            for command in commands {
                if let Some(end) = self.carry_out(command) {
                    return end;
                }
            }
            let event = loop {
                let timer = self.next_timer().map_or_else(never, at);
                let event = select! {
                    recv(notices) -> notice => notice.map_or(Ok(None), |notice| match notice {
                        Notice::Event(event) => Ok(Some(event)),
                        Notice::Broken(error) => Err(error),
                    }),
                    recv(controls) -> control => self.on_control(control.unwrap_or(Control::Stop)),
                    recv(timer) -> _ => self.on_timer(),
                };
                if let Some(event) = event? {
                    break event;
                }
            };
            if let Event::Processed(txid, report) = &event {
                self.shared.recorder.processed(*txid, report);
            }
            commands = self.coordinator.handle(event);
        }
    }

    /// Returns the attempt's result, once it has one. A thread that no longer listens has said why.
    fn carry_out(&mut self, command: Command) -> Option<Result<(), Error>> {
        match command {
            Command::Cut(order) => drop(self.feeds.send(Feed::Cut(order))),
            Command::Hurry => drop(self.feeds.send(Feed::Hurry)),
            Command::Open(cut) => self.open(cut),
            Command::Prepare(input) => drop(self.tasks.send(Task::Prepare(input))),
            Command::HoldQueries => self.shared.queries.desk.lock().hold(),
            Command::Permit(txid) => {
                self.workers.handles.iter().for_each(|worker| worker.send(Work::Permit(txid)))
            }
            Command::Commit(mut batches) => {
                self.shared.watchers.lock().hold(&mut batches);
                let _ = self.tasks.send(Task::Commit(batches));
            }
            Command::Announce(txid) => {
                self.committed = txid;
                self.shared.queries.desk.lock().announce(txid);
                self.shared.watchers.lock().announce(txid);
                let _ = self.feeds.send(Feed::Committed(txid));
                let _ = self.tasks.send(Task::Publish);
                self.pass_probation();
            }
            Command::Paused => {
                self.wishes.pausing.drain(..).for_each(|promise| promise.keep(Ok(self.committed)))
            }
            Command::Drained => {
                self.drained = true;
                let _ = self.tasks.send(Task::Drained);
            }
            Command::End(result) => return Some(result.map(|()| drop(self.tasks.send(Task::Release)))),
        }
        None
    }

    fn open(&mut self, cut: Cut) {
        let (txid, clock, end_of_input) = (cut.input.txid, cut.input.clock, cut.input.end_of_input);
        tracing::debug!(txid, records = cut.records(), "batch opened");
        self.shared.recorder.opened(txid, cut.sizes);
        let watched = self.shared.watchers.lock().open(txid);
        let header = Arc::new(Header {
            txid,
            is_query: false,
            clock,
            end_of_input,
            partitions: cut.partitions,
            watched,
        });
        for (worker, pieces) in self.workers.handles.iter().zip(cut.pieces) {
            worker.send(Work::Batch(header.clone(), pieces));
        }
    }

    fn on_control(&mut self, control: Control) -> Result<Option<Event>, Error> {
        let event = match control {
            Control::Stuck => {
                let (oldest, timeout) =
                    (self.shared.queries.desk.lock().oldest_running(), self.shared.settings.batch_timeout);
                if oldest.is_none_or(|deadline| deadline.elapsed() < timeout) {
                    return Ok(None);
                }
                // No batch is at fault, so this does not count against their retries.
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    "a worker hangs in a query, and is abandoned",
                ));
            }
            Control::Stop => Event::Stop,
            Control::Pause(_) => Event::Pause(true),
            Control::Resume => Event::Pause(false),
        };
        self.wishes.note(control);
        self.show_status();
        Ok(Some(event))
    }

    fn next_timer(&mut self) -> Option<Instant> {
        let awaited = self.coordinator.awaited();
        self.awaited = self
            .awaited
            .filter(|&(txid, _)| Some(txid) == awaited)
            .or_else(|| Some((awaited?, Instant::now())));
        let timeout = self.awaited.map(|(_, since)| since + self.shared.settings.batch_timeout);
        // The wall clock can be set while this waits, so it is read again every so often.
        let due = self.coordinator.due().map(|due| {
            Instant::now() + Duration::from_millis(due.saturating_sub(now()).clamp(0, 60_000) as u64)
        });
        let probation = self.probation.filter(|_| self.coordinator.in_flight() == 0);
        [timeout, due, probation].into_iter().flatten().min()
    }

    fn on_timer(&mut self) -> Result<Option<Event>, Error> {
        let timeout = self.shared.settings.batch_timeout;
        if let Some((txid, _)) = self.awaited.filter(|(_, since)| since.elapsed() >= timeout) {
            let message = format!(
                "processing took over {timeout:?}; look for a function that hangs, or raise `batch_timeout`"
            );
            return Ok(Some(Event::Failed(txid, Error::new(ErrorKind::Timeout, message))));
        }
        if self.probation.is_some_and(|end| end <= Instant::now()) {
            self.pass_probation();
        }
        Ok(self.coordinator.due().filter(|&due| due <= now()).map(|_| Event::Due))
    }

    fn pass_probation(&mut self) {
        if self.probation.take().is_some() {
            (self.wishes.failures, self.wishes.outage) = (0, None);
            self.show_status();
        }
    }

    fn show_status(&self) {
        let status = match self {
            Self { drained: true, .. } => return,
            Self { probation: Some(_), .. } => Status::Failing,
            Self { wishes: Wishes { paused: true, .. }, .. } => Status::Paused,
            _ => Status::Running,
        };
        self.shared.recorder.set_status(status);
    }
}
