//! One attempt in process 0, from the end of a recovery to a failure or a clean stop: it starts the threads, and then
//! hands their events to the controller.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crossbeam_channel::{after, never, select};

use super::effects::ThreadEffects;
use super::events::{self, Events};
use super::leader::{Leader, Reaction};
use super::worker::{Setup, Workers};
use super::{Control, Run, clock, writer};
use crate::cluster::{Begin, Mesh, Message};
use crate::commit::{Controller, Effects, Event, FeederTask, Recovered, RetryPolicy, Writer};
use crate::drpc::Dispatcher;
use crate::metrics::Status;
use crate::threads::{no_thread, thread};
use crate::{Error, ErrorKind, Txid};

/// The wall clock can be set during a wait, so it is read again after this many milliseconds.
const CLOCK_CHECK_MS: i64 = 60_000;

pub(super) fn run(run: &mut Run, recovered: Recovered, mesh: Option<&Mesh>) -> Result<(), Error> {
    let Recovered { mut committer, contents, bindings, sizes, floor } = recovered;
    let shared = &*run.shared;
    let (leader, other_lanes) = mesh.map(|mesh| Leader::new(mesh, run.job.settings.processes)).unzip();
    committer.other_lanes = other_lanes;
    let head = committer.head();
    let epoch = committer.epoch();
    let committed = head.committed.txid;
    shared.subscribers.lock().restart(committed);

    if let Some(mesh) = mesh {
        let begin = Begin { log_id: head.id, epoch, committed, contents: contents.clone(), sizes };
        mesh.broadcast(&Message::Begin(begin));
    }
    let (sender, events) = events::channel();
    let setup = Setup {
        job: run.job.clone(),
        shared: run.shared.clone(),
        bindings,
        saved: contents.saved,
        committed,
        epoch,
        events: sender.clone(),
    };
    let workers = Workers::spawn(setup, mesh)?;
    let controller = Controller::new(&run.job, head, run.controls.paused, &mut run.retry, clock::monotonic());

    let on_hold = sender.clone();
    let dispatcher = Dispatcher {
        epoch,
        dispatch: Box::new(workers.query_sender(run.job.plan.functions.len())),
        held: Box::new(move || on_hold.send(Event::QueriesHeld)),
        floor: floor.clone(),
    };
    shared.queries.queue.lock().connect(dispatcher, controller.first_stamp());

    let (to_feeder, feeder_tasks) = crossbeam_channel::unbounded();
    let (to_writer, writer_tasks) = crossbeam_channel::unbounded();
    let span = tracing::Span::current();
    let feed = || sender.report_failure(|| run.feeder.run(&feeder_tasks, &sender, shared));
    let write = || {
        let _topology = span.entered();
        sender.report_failure(|| {
            writer::run(Writer::new(committer), &mut run.sinks, &writer_tasks, &sender, shared)
        })
    };
    let result = std::thread::scope(|scope| {
        let threads = [thread("feed").spawn_scoped(scope, feed), thread("commit").spawn_scoped(scope, write)];
        let effects = ThreadEffects {
            shared,
            controls: &mut run.controls,
            workers: &workers,
            feeder: to_feeder,
            writer: to_writer,
            leader,
            floor: &floor,
            on_probation: run.retry.probation_end().is_some(),
            drained: false,
        };
        let mut event_loop = EventLoop { controller, retry: &mut run.retry, effects, awaited: None };
        let result = if threads.iter().all(Result::is_ok) { event_loop.run(&events) } else { Ok(()) };
        // Shown before the threads are joined, which takes long if the store is out of reach too.
        if result.is_err() && mesh.is_some() {
            shared.recorder.set_status(Status::Failing);
        }
        run.ownership.saw_commit(event_loop.controller.committed());
        drop(event_loop);
        threads
            .into_iter()
            .fold(result, |result, thread| result.and(thread.map_err(no_thread)?.join().unwrap_or(Ok(()))))
    });
    shared.queries.queue.lock().disconnect();
    result
}

struct EventLoop<'a> {
    controller: Controller,
    retry: &'a mut RetryPolicy,
    effects: ThreadEffects<'a>,
    /// The oldest batch that the workers are not done with, and since when it has been the oldest.
    awaited: Option<(Txid, Instant)>,
}

impl EventLoop<'_> {
    fn run(&mut self, events: &Events) -> Result<(), Error> {
        self.effects.show_status();
        let messages = self.effects.leader.as_ref().map_or_else(never, |leader| leader.mesh.inbox.clone());
        let controls = self.effects.controls.inbox.clone();
        let mut progress = self.controller.start(self.retry, &mut self.effects);
        loop {
            if let ControlFlow::Break(result) = progress {
                return result;
            }
            let timer = self.next_timer().map_or_else(never, after);
            let event = select! {
                recv(events) -> event => event.map_or(Ok(None), |event| Ok(self.on_event(event?))),
                recv(messages) -> message => message.map_or(Ok(None), |(from, message)| self.on_message(from, message?)),
                recv(controls) -> control => self.on_control(control.unwrap_or(Control::Stop)),
                recv(timer) -> _ => Ok(self.on_timer()),
            };
            let Some(mut event) = event? else { continue };
            if let Event::Processed(txid, report) = &mut event {
                self.effects.shared.recorder.processed(*txid, report);
            }
            progress = self.controller.handle(event, self.retry, &mut self.effects);
        }
    }

    fn on_event(&mut self, event: Event) -> Option<Event> {
        let reaction = match (event, &mut self.effects.leader) {
            (Event::Fetched(fetched), Some(leader)) => leader.take_own(fetched),
            (event, _) => Reaction::Event(event),
        };
        self.react(reaction)
    }

    fn on_message(&mut self, from: usize, message: Message) -> Result<Option<Event>, Error> {
        let reaction =
            self.effects.leader.as_mut().map(|leader| leader.receive(from, message)).transpose()?;
        Ok(reaction.and_then(|reaction| self.react(reaction)))
    }

    fn react(&mut self, reaction: Reaction) -> Option<Event> {
        match reaction {
            Reaction::Event(event) => return Some(event),
            Reaction::Hurry => self.effects.feed(FeederTask::Hurry),
            Reaction::Nothing => {}
        }
        None
    }

    fn on_control(&mut self, control: Control) -> Result<Option<Event>, Error> {
        let event = match control {
            Control::Stuck => return self.check_queries().map(|()| None),
            Control::Stop => Event::Stop,
            Control::Pause(_) => Event::Pause(true),
            Control::Resume => Event::Pause(false),
        };
        self.effects.controls.apply(control);
        self.effects.show_status();
        Ok(Some(event))
    }

    /// Fails if a query is still running `batch_timeout` after its deadline.
    fn check_queries(&self) -> Result<(), Error> {
        let shared = self.effects.shared;
        let oldest = shared.queries.queue.lock().oldest_running();
        if oldest.is_none_or(|deadline| deadline.elapsed() < shared.settings.batch_timeout) {
            return Ok(());
        }
        // `Unavailable`, since no batch is at fault and `max_retries` must not count it.
        Err(Error::new(ErrorKind::Unavailable, "a worker hangs in a query, and is abandoned"))
    }

    /// How long until a batch times out, a timed operator is due, or a probation ends.
    fn next_timer(&mut self) -> Option<Duration> {
        let awaited = self.controller.awaited();
        self.awaited = self
            .awaited
            .filter(|&(txid, _)| Some(txid) == awaited)
            .or_else(|| Some((awaited?, Instant::now())));
        let limit = self.effects.shared.settings.batch_timeout;
        let timeout = self.awaited.map(|(_, since)| limit.saturating_sub(since.elapsed()));
        let due = self.controller.due().map(|due| due.saturating_sub(clock::now()).clamp(0, CLOCK_CHECK_MS));
        let due = due.map(|millis| Duration::from_millis(millis as u64));
        let probation =
            self.controller.probation_due(self.retry).map(|end| end.saturating_sub(clock::monotonic()));
        [timeout, due, probation].into_iter().flatten().min()
    }

    fn on_timer(&mut self) -> Option<Event> {
        let timeout = self.effects.shared.settings.batch_timeout;
        if let Some((txid, _)) = self.awaited.filter(|(_, since)| since.elapsed() >= timeout) {
            let message = format!(
                "processing took over {timeout:?}; look for a function that hangs, or raise `batch_timeout`"
            );
            return Some(Event::Failed(txid, Error::new(ErrorKind::Timeout, message)));
        }
        self.controller.check_probation(clock::monotonic(), self.retry, &mut self.effects);
        self.controller.due().filter(|&due| due <= clock::now()).map(|_| Event::Due)
    }
}
