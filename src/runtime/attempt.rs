//! One attempt in process 0, from the end of a recovery to a failure or a clean stop: it starts the threads, and then
//! hands their events to the controller.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, after, never, select};

use super::effects::ThreadEffects;
use super::events::{self, EventSender, Events};
use super::leader::{Leader, Reaction};
use super::run::LeaseCheck;
use super::worker::{Setup, Workers};
use super::{Control, Run, epochs, forwarding, writer};
use crate::cluster::{Begin, Mesh, Message};
use crate::commit::{Controller, Effects, Event, FeederTask, Recovered, RetryPolicy, Writer};
use crate::drpc::{Dispatch, Dispatcher};
use crate::metrics::Status;
use crate::threads::{no_thread, thread};
use crate::{Error, ErrorKind, Txid, clock};

/// The wall clock can be set during a wait, so it is read again after this many milliseconds.
const CLOCK_CHECK_MS: i64 = 60_000;

/// Gives whether the log was released. If not, the attempt has ended cleanly for a change of members.
pub(super) fn run(run: &mut Run, recovered: Recovered, mesh: Option<&Mesh>) -> Result<bool, Error> {
    let Recovered { mut committer, contents, bindings, sizes, floor } = recovered;
    let shared = &*run.shared;
    let messages = mesh.map_or_else(never, |mesh| mesh.inbox.clone());
    let mesh = mesh.filter(|mesh| mesh.has_peers());
    let (leader, other_lanes) = mesh.map(|mesh| Leader::new(mesh, &run.job)).unzip();
    committer.other_lanes = other_lanes;
    let head = committer.head();
    let epoch = committer.epoch();
    let committed = head.committed.txid;
    shared.subscribers.lock().restart(committed, shared.settings.joins);
    let first_saved = shared.settings.joins.then(|| epochs::own_record(&contents.saved));
    run.controls.pausings += u64::from(run.controls.wish.take().is_some());

    if let Some(mesh) = mesh {
        let manifest = run.job.checkpoints.as_ref().map(|checkpoints| checkpoints.manifest());
        let begin = Begin { log_id: head.id, epoch, committed, contents: contents.clone(), sizes, manifest };
        mesh.broadcast(&Message::Begin(begin));
        mesh.broadcast(&Message::Pausing(run.controls.paused, 0, run.controls.pausings));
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
        dispatch: while_held(
            run.holds_lease.clone(),
            workers.query_sender(run.job.plan.functions.len()),
            &sender,
        ),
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
        let tell_drained = |txid| mesh.iter().for_each(|mesh| mesh.broadcast(&Message::Drained(txid)));
        sender.report_failure(|| {
            writer::run(Writer::new(committer), &mut run.sinks, &writer_tasks, &sender, shared, &tell_drained)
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
            first_saved,
            released: false,
        };
        let mut event_loop = EventLoop { controller, retry: &mut run.retry, effects, awaited: None };
        let result =
            if threads.iter().all(Result::is_ok) { event_loop.run(&events, &messages) } else { Ok(()) };
        // Shown before the threads are joined, which takes long if the store is out of reach too.
        if result.is_err() && (mesh.is_some() || shared.settings.joins) {
            shared.recorder.set_status(Status::Failing);
        }
        run.ownership.saw_commit(event_loop.controller.committed());
        let released = event_loop.effects.released;
        drop(event_loop);
        threads
            .into_iter()
            .fold(result, |result, thread| result.and(thread.map_err(no_thread)?.join().unwrap_or(Ok(()))))
            .map(|()| released)
    });
    shared.queries.queue.lock().disconnect();
    result
}

/// Keeps a coordinator that may have been taken over from answering at its own last commit. The queries wait for the
/// next attempt.
fn while_held(
    holds_lease: Option<LeaseCheck>,
    dispatch: impl Fn(Dispatch) + Send + 'static,
    events: &EventSender,
) -> Box<dyn Fn(Dispatch) + Send> {
    let Some(holds_lease) = holds_lease else { return Box::new(dispatch) };
    // For good, since answers are matched to queries by their order.
    let (has_lapsed, events) = (Cell::new(false), events.clone());
    Box::new(move |query| {
        if !has_lapsed.get() && holds_lease() {
            dispatch(query);
        } else if !has_lapsed.replace(true) {
            events.fail(Error::new(ErrorKind::Unavailable, "the lease has not been renewed in time"));
        }
    })
}

struct EventLoop<'a> {
    controller: Controller,
    retry: &'a mut RetryPolicy,
    effects: ThreadEffects<'a>,
    /// The oldest batch that the workers are not done with, and since when it has been the oldest.
    awaited: Option<(Txid, Instant)>,
}

impl EventLoop<'_> {
    fn run(
        &mut self,
        events: &Events,
        messages: &Receiver<(usize, Result<Message, Error>)>,
    ) -> Result<(), Error> {
        self.effects.show_status();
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
        match (message, &mut self.effects.leader) {
            (Message::Regroup | Message::Leave, _) => Ok(Some(Event::Stop)),
            (Message::Pause(paused, known), _) => {
                self.effects.controls.pausings = self.effects.controls.pausings.max(known);
                self.effects.controls.set_paused(paused);
                Ok(Some(self.tell_pausing(from)))
            }
            (Message::Query(id, argument), Some(leader)) => {
                forwarding::serve(self.effects.shared, leader.mesh, from, id, argument);
                Ok(None)
            }
            (message, Some(leader)) => leader.receive(from, message).map(|reaction| self.react(reaction)),
            (_, None) => Ok(None),
        }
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
        if let Control::Stuck = control {
            return self.check_queries().map(|()| None);
        }
        self.effects.controls.apply(control);
        Ok(Some(if self.effects.controls.wish.take().is_some() { self.tell_pausing(0) } else { Event::Stop }))
    }

    /// Every process keeps the pause, since any may coordinate next.
    fn tell_pausing(&mut self, wished_by: usize) -> Event {
        self.effects.controls.pausings += 1;
        let (paused, count) = (self.effects.controls.paused, self.effects.controls.pausings);
        self.effects.broadcast(|| Message::Pausing(paused, wished_by, count));
        self.effects.show_status();
        Event::Pause(paused)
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
