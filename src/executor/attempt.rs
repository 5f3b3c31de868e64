//! One attempt, from the end of a recovery to a failure or a clean stop, with queues where the runtime has threads.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use leister_dsl::__private::{Chunk, Header, Report};
use parking_lot::Mutex;

use super::Move;
use super::followers::Followers;
use super::run::Run;
use super::workers::{StageId, Workers};
use crate::commit::{
    BatchInput, Controller, Effects, Event, FeederTask, Progress, Recovered, Writer, WriterTask,
};
use crate::drpc::{Dispatch, Dispatcher};
use crate::metrics::SpoutMetrics;
use crate::panics::contain;
use crate::pipeline::Outcome;
use crate::{Answer, Error, Txid};

pub(super) struct Attempt {
    epoch: u64,
    controller: RefCell<Controller>,
    /// An error is from a spout, store or sink that cannot go on.
    events: RefCell<VecDeque<Result<Event, Error>>>,
    from_queries: Arc<Mutex<Vec<FromQueries>>>,
    workers: Workers,
    followers: Followers,
    floor: Arc<AtomicU64>,
    /// `None` once it has failed.
    writer: RefCell<Option<Writer>>,
    writer_tasks: RefCell<VecDeque<WriterTask>>,
    spouts_failed: Cell<bool>,
    /// Once this is set no more events are handled, and the feeder and the writer finish the tasks that they have.
    result: RefCell<Option<Result<(), Error>>>,
}

enum FromQueries {
    Query(Dispatch),
    Held,
}

impl Attempt {
    pub(super) fn begin(run: &Run, recovered: Recovered, followers: Followers) -> Self {
        let Recovered { mut committer, contents, bindings, floor, .. } = recovered;
        committer.other_lanes = Some(Box::new(followers.clone()));
        let mut processes = vec![(&run.job, &bindings[..])];
        processes.extend(followers.0.iter().map(|follower| (&follower.job, &follower.bindings[..])));
        let retry = &mut *run.retry.borrow_mut();
        let controller = Controller::new(&run.job, committer.head(), false, retry, run.monotonic());
        let epoch = committer.epoch();

        let from_queries = Arc::new(Mutex::new(Vec::new()));
        let queries = from_queries.clone();
        let holds = from_queries.clone();
        let dispatch = Box::new(move |query| queries.lock().push(FromQueries::Query(query)));
        let held = Box::new(move || holds.lock().push(FromQueries::Held));
        run.queries
            .borrow_mut()
            .connect(Dispatcher { epoch, dispatch, held, floor: floor.clone() }, controller.first_stamp());

        let attempt = Self {
            epoch,
            workers: Workers::new(&processes, &contents.saved, controller.committed(), epoch),
            followers: followers.clone(),
            floor,
            controller: RefCell::new(controller),
            events: RefCell::default(),
            from_queries,
            writer: RefCell::new(Some(Writer::new(committer))),
            writer_tasks: RefCell::default(),
            spouts_failed: Cell::new(false),
            result: RefCell::default(),
        };
        let progress =
            attempt.controller.borrow_mut().start(retry, &mut QueueEffects { attempt: &attempt, run });
        attempt.result.replace(progress.break_value());
        attempt
    }

    pub(super) fn tell(&self, event: Event) {
        self.events.borrow_mut().push_back(Ok(event));
    }

    pub(super) fn tick(&self) {
        if self.result.borrow().is_none() {
            self.writer_tasks.borrow_mut().push_back(WriterTask::Tick);
        }
    }

    pub(super) fn moves(&self, run: &Run, offer: &mut impl FnMut(Move)) {
        let now = run.now.get();
        let ended = self.result.borrow().is_some();
        for message in self.from_queries.lock().drain(..) {
            match message {
                FromQueries::Query(query) => self.workers.open_query(query, now),
                FromQueries::Held => self.tell(Event::QueriesHeld),
            }
        }

        let probation = self.controller.borrow().probation_due(&run.retry.borrow());
        let timer_fires = self.is_due(run) || probation.is_some_and(|end| end <= run.monotonic());
        let coordinate = !ended && (!self.events.borrow().is_empty() || timer_fires);
        // An error means that the writer is in the middle of a move.
        let has_task =
            self.writer.try_borrow().map(|writer| writer.is_some() && !self.writer_tasks.borrow().is_empty());
        let feed =
            run.feeder.next_move(now).filter(|&it| !(self.spouts_failed.get() || ended && it == Move::Fetch));
        let end = ended && matches!(has_task, Ok(false)) && feed.is_none() && !run.feeder.is_busy();

        let write = matches!(has_task, Ok(true));
        let own = [coordinate.then_some(Move::Coordinate), write.then_some(Move::Write), feed];
        own.into_iter().flatten().for_each(&mut *offer);
        self.workers.ready(|stage| offer(Move::Work(stage)));
        let followers = self.followers.0.iter().enumerate();
        followers
            .filter(|(_, follower)| follower.can_move())
            .for_each(|(index, _)| offer(Move::Follow(index)));
        if end {
            offer(Move::End);
        }
    }

    pub(super) fn make(&self, run: &Run, chosen: Move) -> Option<Result<(), Error>> {
        match chosen {
            Move::Coordinate => drop(self.result.replace(self.coordinate(run).break_value())),
            Move::Feed => self.report_fetch(run.feeder.perform_task().map(|()| None)),
            Move::Fetch => self.report_fetch(run.feeder.fetch(run.now.get())),
            Move::Write => self.write(run),
            Move::Follow(index) => {
                let failure = self.followers.0[index].perform_task().err();
                self.events.borrow_mut().extend(failure.map(Err));
            }
            Move::Work(stage) => self.work(run, stage),
            Move::End => {
                let late_error = self.events.take().into_iter().find_map(Result::err);
                return self.result.take().map(|result| result.and(late_error.map_or(Ok(()), Err)));
            }
            Move::Recover => unreachable!("an attempt is under way"),
        }
        None
    }

    fn is_due(&self, run: &Run) -> bool {
        self.controller.borrow().due().is_some_and(|due| due <= run.now.get())
    }

    /// Handles the next event or, if there is none, the timers.
    fn coordinate(&self, run: &Run) -> Progress {
        let retry = &mut *run.retry.borrow_mut();
        let effects = &mut QueueEffects { attempt: self, run };
        let queued = self.events.borrow_mut().pop_front();
        let event = queued.or_else(|| {
            self.controller.borrow().check_probation(run.monotonic(), retry, effects);
            self.is_due(run).then_some(Ok(Event::Due))
        });
        match event {
            Some(Ok(event)) => self.controller.borrow_mut().handle(event, retry, effects),
            Some(Err(error)) => Progress::Break(Err(error)),
            None => Progress::Continue(()),
        }
    }

    fn report_fetch(&self, fetched: Result<Option<BatchInput>, Error>) {
        self.spouts_failed.set(fetched.is_err());
        self.events.borrow_mut().extend(fetched.map(|fetched| fetched.map(Event::Fetched)).transpose());
    }

    fn write(&self, run: &Run) {
        let mut slot = self.writer.borrow_mut();
        let Some(writer) = slot.as_mut() else { return };
        let Some(task) = self.writer_tasks.borrow_mut().pop_front() else { return };
        let took = if matches!(task, WriterTask::Commit(_)) { run.commit_time.get() } else { Duration::ZERO };
        let done = contain(|| writer.perform(task, &mut run.sinks.borrow_mut(), || took));
        if done.is_err() {
            *slot = None;
        }
        self.events.borrow_mut().extend(done.transpose());
    }

    fn work(&self, run: &Run, stage: StageId) {
        for outcome in self.workers.step(stage) {
            match outcome {
                // Measured times are dropped, since they would size the next batches differently in each run.
                Outcome::Processed(txid, mut report) => {
                    if let Some(follower) = (stage.worker / run.job.settings.workers).checked_sub(1) {
                        self.followers.0[follower].keep(txid, &mut report.states);
                    }
                    self.tell(Event::Processed(txid, Report { busy: Duration::ZERO, ..report }));
                }
                Outcome::Failed(txid, error) => self.tell(Event::Failed(txid, error)),
                Outcome::Replied(rows) => {
                    let finished = run.queries.borrow_mut().finish(self.epoch, stage.flow - 1);
                    if let Some((request, txid)) = finished {
                        (request.answer)(rows.map(|value| Answer { value, txid }));
                    }
                }
            }
        }
    }
}

struct QueueEffects<'a> {
    attempt: &'a Attempt,
    run: &'a Run,
}

impl Effects for QueueEffects<'_> {
    fn feed(&mut self, task: FeederTask) {
        self.run.feeder.send(task);
    }

    fn write(&mut self, task: WriterTask) {
        self.attempt.writer_tasks.borrow_mut().push_back(task);
    }

    fn open_batch(&mut self, header: Header, pieces: Vec<Vec<Chunk>>, _: Vec<SpoutMetrics>) {
        self.attempt.workers.open_batch(&Arc::new(header), pieces);
    }

    fn permit(&mut self, txid: Txid) {
        self.attempt.workers.permit(txid);
    }

    fn hold_queries(&mut self) {
        self.run.queries.borrow_mut().hold();
    }

    fn announce(&mut self, txid: Txid, readable: bool) {
        self.run.committed.set(txid);
        self.run.queries.borrow_mut().announce(txid, readable);
        self.attempt.followers.raise_floor(self.attempt.floor.load(Ordering::Acquire));
    }
}
