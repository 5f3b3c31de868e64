//! One attempt, from the end of a recovery to a failure or a clean stop. It carries out the coordinator's commands.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, at, never, select};
use leister_dsl::__private::Header;
use leister_dsl::__private::SpoutId;

use super::feeder::{self, Feed};
use super::leader::{Leader, Reaction};
use super::supervisor::{Supervisor, Wishes};
use super::worker::{Setup, Work, Workers};
use super::writer::{self, Task};
use super::{Control, Shared, no_thread, now, thread};
use crate::cluster::{Begin, Mesh, Message};
use crate::commit::{BatchInput, Command, Coordinator, Event, Recovered};
use crate::drpc::Dispatcher;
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

impl Notice {
    /// Runs the work of a thread, and reports its failure.
    pub(super) fn on_failure(
        notices: &Sender<Self>,
        work: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        contain(work).inspect_err(|error| drop(notices.send(Self::Broken(error.clone()))))
    }
}

struct Attempt<'a> {
    leader: Option<Leader<'a>>,
    floor: Arc<AtomicU64>,
    shared: &'a Shared,
    wishes: &'a mut Wishes,
    coordinator: Coordinator,
    workers: &'a Workers,
    feeds: Sender<Feed>,
    tasks: Sender<Task>,
    committed: Txid,
    /// By open batch, the spouts that have input in it.
    sources: BTreeMap<Txid, Vec<SpoutId>>,
    /// The batch that everything waits for, and since when.
    awaited: Option<(Txid, Instant)>,
    probation: Option<Instant>,
    drained: bool,
}

pub(super) fn run(
    supervisor: &mut Supervisor,
    recovered: Recovered,
    mesh: Option<&Mesh>,
) -> Result<(), Error> {
    let Supervisor { job, shared, spouts, sinks, ownership, wishes, controls, rung, .. } = supervisor;
    let Recovered { mut committer, contents, bindings, floor } = recovered;
    let (leader, other_lanes) = mesh.map(|mesh| Leader::new(mesh, job.settings.processes)).unzip();
    committer.other_lanes = other_lanes;
    let head = committer.head();
    let epoch = committer.epoch();
    let committed = head.committed.txid;
    let coordinator = Coordinator::new(job, head, wishes.failures, wishes.paused);
    shared.subscribers.lock().restart(committed);

    if let Some(mesh) = mesh {
        let emptiness = job.stored.iter().map(|state| bindings[state.id].empty).collect();
        mesh.broadcast(&Message::Begin(Begin {
            log_id: head.id,
            epoch,
            committed,
            contents: contents.clone(),
            emptiness,
        }));
    }
    let (notify, notices) = crossbeam_channel::unbounded();
    let saved = contents.saved;
    let notices_in = notify.clone();
    let workers = Workers::spawn(
        Setup {
            job: job.clone(),
            shared: shared.clone(),
            bindings,
            saved,
            committed,
            epoch,
            notices: notices_in,
        },
        mesh,
    )?;
    let first = workers.handles[0].clone();
    let tell = notify.clone();
    let dispatch = Box::new(move |query| first.send(Work::Query(query)));
    let held = Box::new(move || drop(tell.send(Notice::Event(Event::QueriesHeld))));
    let torn = head.prepared.is_some() && job.replay_mends() || job.plan.rebuilds();
    shared
        .queries
        .queue
        .lock()
        .connect(Dispatcher { epoch, dispatch, held, floor: floor.clone() }, (!torn).then_some(committed));

    let (feeds, feeds_in) = crossbeam_channel::unbounded();
    let (tasks, tasks_in) = crossbeam_channel::unbounded();
    let result = std::thread::scope(|scope| {
        let shared = &**shared;
        let notify = &notify;
        let rung = &*rung;
        let feed =
            move || Notice::on_failure(notify, || feeder::run(spouts, &feeds_in, rung, notify, shared));
        let topology = tracing::Span::current();
        let write = move || {
            let _topology = topology.entered();
            Notice::on_failure(notify, || writer::run(committer, sinks, &tasks_in, notify, shared))
        };
        let threads = [thread("feed").spawn_scoped(scope, feed), thread("commit").spawn_scoped(scope, write)];

        let probation = (wishes.failures > 0 || wishes.outage.is_some()).then(|| Instant::now() + PROBATION);
        let workers = &workers;
        let mut attempt = Attempt {
            leader,
            floor,
            shared,
            wishes,
            coordinator,
            workers,
            feeds,
            tasks,
            committed,
            sources: BTreeMap::new(),
            awaited: None,
            probation,
            drained: false,
        };
        let result =
            if threads.iter().all(Result::is_ok) { attempt.drive(&notices, controls) } else { Ok(()) };
        // A store that is cut off too can keep the threads waiting for much longer.
        if result.is_err() && mesh.is_some() {
            shared.recorder.set_status(Status::Failing);
        }
        ownership.seen = ownership.seen.map(|(log, _)| (log, attempt.committed));
        drop(attempt);
        threads
            .into_iter()
            .fold(result, |result, thread| result.and(thread.map_err(no_thread)?.join().unwrap_or(Ok(()))))
    });
    shared.queries.queue.lock().disconnect();
    result
}

impl Attempt<'_> {
    fn drive(&mut self, notices: &Receiver<Notice>, controls: &Receiver<Control>) -> Result<(), Error> {
        self.show_status();
        let letters = self.leader.as_ref().map_or_else(never, |leader| leader.mesh.inbox.clone());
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
                    recv(notices) -> notice => notice.map_or(Ok(None), |notice| self.on_notice(notice)),
                    recv(letters) -> letter => letter.map_or(Ok(None), |(from, message)| self.on_message(from, message?)),
                    recv(controls) -> control => self.on_control(control.unwrap_or(Control::Stop)),
                    recv(timer) -> _ => self.on_timer(),
                };
                if let Some(event) = event? {
                    break event;
                }
            };
            match &event {
                Event::Processed(txid, report) => self.shared.recorder.processed(*txid, report),
                Event::Failed(txid, _) => {
                    // The coordinator discards the later batches too, and ignores their failures.
                    if let Some(sources) = self.sources.split_off(txid).remove(txid) {
                        self.wishes.suspects = sources;
                    }
                }
                _ => {}
            }
            commands = self.coordinator.handle(event);
        }
    }

    /// Returns the attempt's result, once it has one. A thread that no longer listens has said why.
    fn carry_out(&mut self, command: Command) -> Option<Result<(), Error>> {
        match command {
            Command::Fetch(request) => {
                let own = self.leader.as_mut().map(|leader| leader.share(&request));
                let _ = self.feeds.send(Feed::Fetch(own.unwrap_or(request)));
            }
            Command::Hurry => self.hurry(),
            Command::Open(fetched) => self.open(fetched),
            Command::Prepare(input) => drop(self.tasks.send(Task::Prepare(input))),
            Command::HoldQueries => self.shared.queries.queue.lock().hold(),
            Command::Permit(txid) => {
                self.tell_others(|| Message::Permit(txid));
                self.workers.permit(txid);
            }
            Command::Commit(mut batches) => {
                self.shared.subscribers.lock().hold(&mut batches);
                let _ = self.tasks.send(Task::Commit(batches));
            }
            Command::Announce(txid) => {
                self.committed = txid;
                self.shared.queries.queue.lock().announce(txid);
                self.shared.recorder.announced(txid);
                self.shared.subscribers.lock().announce(txid);
                self.tell_others(|| Message::Announce {
                    committed: txid,
                    floor: self.floor.load(Ordering::Acquire),
                });
                let _ = self.feeds.send(Feed::Committed(txid));
                let _ = self.tasks.send(Task::Publish);
                for (_, sources) in self.sources.extract_if(..=txid, |_, _| true) {
                    self.wishes.suspects.retain(|spout| !sources.contains(spout));
                }
                if self.wishes.suspects.is_empty() {
                    self.pass_probation();
                }
            }
            Command::Paused => {
                self.wishes.pausing.drain(..).for_each(|promise| promise.keep(Ok(self.committed)))
            }
            Command::Drained => {
                self.drained = true;
                self.tell_others(|| Message::Drained(self.committed));
                let _ = self.tasks.send(Task::Drained);
            }
            Command::End(result) => return Some(result.map(|()| drop(self.tasks.send(Task::Release)))),
        }
        None
    }

    fn open(&mut self, fetched: BatchInput) {
        let txid = fetched.input.txid;
        let clock = fetched.input.clock;
        let end_of_input = fetched.input.end_of_input;
        tracing::debug!(txid, records = fetched.records(), "batch opened");
        self.sources.insert(
            txid,
            (0..fetched.sizes.len()).filter(|&spout| fetched.sizes[spout].records > 0).collect(),
        );
        self.shared.recorder.opened(txid, fetched.sizes);
        let watched = self.shared.subscribers.lock().open(txid);
        let header = Header { txid, is_query: false, clock, end_of_input, partitions: Vec::new(), watched };
        self.tell_others(|| Message::Open(header.clone()));
        self.workers.open(Header { partitions: fetched.partitions, ..header }, fetched.pieces);
    }

    fn hurry(&self) {
        self.tell_others(|| Message::Hurry);
        let _ = self.feeds.send(Feed::Hurry);
    }

    fn tell_others(&self, message: impl FnOnce() -> Message) {
        if let Some(leader) = &self.leader {
            leader.mesh.broadcast(&message());
        }
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Option<Event>, Error> {
        let heard = match (notice, &mut self.leader) {
            (Notice::Event(Event::Fetched(fetched)), Some(leader)) => leader.take_own(fetched),
            (Notice::Event(event), _) => Reaction::Event(event),
            (Notice::Broken(error), _) => return Err(error),
        };
        Ok(self.react(heard))
    }

    fn on_message(&mut self, from: usize, message: Message) -> Result<Option<Event>, Error> {
        let heard = self.leader.as_mut().map(|leader| leader.receive(from, message)).transpose()?;
        Ok(heard.and_then(|heard| self.react(heard)))
    }

    fn react(&self, heard: Reaction) -> Option<Event> {
        match heard {
            Reaction::Event(event) => return Some(event),
            Reaction::Hurry => self.hurry(),
            Reaction::Nothing => {}
        }
        None
    }

    fn on_control(&mut self, control: Control) -> Result<Option<Event>, Error> {
        let event = match control {
            Control::Stuck => {
                let oldest = self.shared.queries.queue.lock().oldest_running();
                let timeout = self.shared.settings.batch_timeout;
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

    /// Time alone does not clear a suspect: it may be slow to bring the bad input again.
    fn pass_probation(&mut self) {
        if self.wishes.suspects.is_empty() {
            self.wishes.failures = 0;
        }
        if self.probation.take().is_some() {
            self.wishes.outage = None;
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
