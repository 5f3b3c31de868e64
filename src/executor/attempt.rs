//! One attempt, from the end of a recovery to a failure or a clean stop. It carries out the coordinator's commands.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use leister_dsl::__private::{Header, Report};
use parking_lot::Mutex;

use super::feeder::Feed;
use super::workers::Workers;
use super::{Executor, Move, StageId};
use crate::commit::{BatchInput, Command, Committer, Coordinator, Event, Prepared, Recovered, Sealed};
use crate::compile::Outcome;
use crate::drpc::{Dispatch, Dispatcher};
use crate::panics::contain;
use crate::{Answer, Error};

pub(super) struct Attempt {
    epoch: u64,
    coordinator: RefCell<Coordinator>,
    /// Events, and the errors of a spout, store or sink that cannot go on.
    notices: RefCell<VecDeque<Result<Event, Error>>>,
    from_queries: Arc<Mutex<Vec<FromQueries>>>,
    workers: Workers,
    /// `None` once it has failed.
    committer: RefCell<Option<Committer>>,
    tasks: RefCell<VecDeque<Task>>,
    /// Between a commit and its publication, a sink must be left alone.
    unpublished: Cell<bool>,
    spouts_failed: Cell<bool>,
    /// Once this is set the coordinator is gone, and the feeder and the committer finish what they were sent.
    result: RefCell<Option<Result<(), Error>>>,
}

enum FromQueries {
    Query(Dispatch),
    Held,
}

enum Task {
    Prepare(Prepared),
    Commit(Vec<Sealed>),
    Publish,
    Tick,
    Release,
}

impl Attempt {
    pub(super) fn begin(run: &Executor, recovered: Recovered) -> Self {
        let Recovered { committer, contents, bindings, floor } = recovered;
        let job = &run.job;
        let head = committer.head();
        let epoch = committer.epoch();
        let committed = head.committed.txid;

        let from_queries = Arc::new(Mutex::new(Vec::new()));
        let queries = from_queries.clone();
        let holds = from_queries.clone();
        let dispatch = Box::new(move |query| queries.lock().push(FromQueries::Query(query)));
        let held = Box::new(move || holds.lock().push(FromQueries::Held));
        let torn = head.prepared.is_some() && job.replay_mends() || job.plan.rebuilds();
        run.queue
            .borrow_mut()
            .connect(Dispatcher { epoch, dispatch, held, floor }, (!torn).then_some(committed));

        let mut coordinator = Coordinator::new(job, head, run.failures.get(), false);
        let commands = coordinator.start();
        let attempt = Self {
            epoch,
            coordinator: RefCell::new(coordinator),
            notices: RefCell::default(),
            from_queries,
            workers: Workers::new(job, &bindings, &contents.saved, committed, epoch),
            committer: RefCell::new(Some(committer)),
            tasks: RefCell::default(),
            unpublished: Cell::new(false),
            spouts_failed: Cell::new(false),
            result: RefCell::default(),
        };
        commands.into_iter().for_each(|command| attempt.carry_out(run, command));
        attempt
    }

    pub(super) fn tell(&self, event: Event) {
        self.notices.borrow_mut().push_back(Ok(event));
    }

    pub(super) fn tick(&self) {
        if self.result.borrow().is_none() {
            self.assign(Task::Tick);
        }
    }

    pub(super) fn moves(&self, run: &Executor, offer: &mut impl FnMut(Move)) {
        let now = run.now.get();
        let ended = self.result.borrow().is_some();
        for message in self.from_queries.lock().drain(..) {
            match message {
                FromQueries::Query(query) => self.workers.open_query(query, now),
                FromQueries::Held => self.tell(Event::QueriesHeld),
            }
        }

        let is_due = || self.coordinator.borrow().due().is_some_and(|due| due <= now);
        let coordinate = !ended && (!self.notices.borrow().is_empty() || is_due());
        let has_task = self.committer.try_borrow().map(|it| it.is_some() && !self.tasks.borrow().is_empty());
        let feed =
            run.feeder.next_move(now).filter(|&it| !(self.spouts_failed.get() || ended && it == Move::Fetch));
        let end = ended && matches!(has_task, Ok(false)) && feed.is_none() && !run.feeder.is_busy();

        let write = matches!(has_task, Ok(true));
        let own = [coordinate.then_some(Move::Coordinate), write.then_some(Move::Write), feed];
        own.into_iter().flatten().for_each(&mut *offer);
        self.workers.ready(|stage| offer(Move::Work(stage)));
        if end {
            offer(Move::End);
        }
    }

    pub(super) fn make(&self, run: &Executor, chosen: Move) -> Option<Result<(), Error>> {
        match chosen {
            Move::Coordinate => self.coordinate(run),
            Move::Listen => self.hear_feeder(run.feeder.listen().map(|()| None)),
            Move::Fetch => self.hear_feeder(run.feeder.fetch(run.now.get())),
            Move::Write => self.write(run),
            Move::Work(stage) => self.work(run, stage),
            Move::End => {
                let broken = self.notices.take().into_iter().find_map(Result::err);
                return self.result.take().map(|result| result.and(broken.map_or(Ok(()), Err)));
            }
            Move::Recover => unreachable!("an attempt is under way"),
        }
        None
    }

    fn coordinate(&self, run: &Executor) {
        let notice = self.notices.borrow_mut().pop_front();
        match notice.unwrap_or(Ok(Event::Due)) {
            Ok(event) => {
                let commands = self.coordinator.borrow_mut().handle(event);
                commands.into_iter().for_each(|command| self.carry_out(run, command));
            }
            Err(error) => drop(self.result.replace(Some(Err(error)))),
        }
    }

    fn carry_out(&self, run: &Executor, command: Command) {
        match command {
            Command::Fetch(request) => run.feeder.send(Feed::Fetch(request)),
            Command::Hurry => run.feeder.send(Feed::Hurry),
            Command::Open(BatchInput { input, pieces, partitions, .. }) => {
                let Prepared { txid, clock, end_of_input, .. } = input;
                let header = Header { txid, clock, end_of_input, partitions, ..Header::default() };
                self.workers.open_batch(&Arc::new(header), pieces);
            }
            Command::Prepare(input) => self.assign(Task::Prepare(input)),
            Command::HoldQueries => run.queue.borrow_mut().hold(),
            Command::Permit(txid) => self.workers.permit(txid),
            Command::Commit(batches) => self.assign(Task::Commit(batches)),
            Command::Announce(txid) => {
                run.committed.set(txid);
                run.failures.set(0);
                run.queue.borrow_mut().announce(txid);
                run.feeder.send(Feed::Committed(txid));
                self.assign(Task::Publish);
            }
            Command::Paused | Command::Drained => {}
            Command::End(result) => {
                drop(self.result.replace(Some(result.map(|()| self.assign(Task::Release)))))
            }
        }
    }

    fn assign(&self, task: Task) {
        self.tasks.borrow_mut().push_back(task);
    }

    fn hear_feeder(&self, fetched: Result<Option<BatchInput>, Error>) {
        self.spouts_failed.set(fetched.is_err());
        self.notices.borrow_mut().extend(fetched.map(|fetched| fetched.map(Event::Fetched)).transpose());
    }

    fn write(&self, run: &Executor) {
        let mut place = self.committer.borrow_mut();
        let sinks = &mut *run.sinks.borrow_mut();
        let (Some(committer), Some(task)) = (place.as_mut(), self.tasks.borrow_mut().pop_front()) else {
            return;
        };
        let done = contain(|| match task {
            Task::Prepare(input) => committer.prepare(&input).map(|()| self.tell(Event::Prepared)),
            Task::Commit(batches) => {
                self.unpublished.set(true);
                let txid = committer.head().committed.txid + batches.len() as u64;
                let committed = committer.commit(batches, sinks);
                committed.map_err(|error| error.at(format_args!("committing batch {txid}")))?;
                self.tell(Event::Committed(run.commit_time.get()));
                Ok(())
            }
            Task::Publish => committer.publish(sinks).map(|()| self.unpublished.set(false)),
            Task::Tick if self.unpublished.get() => Ok(()),
            Task::Tick => committer.tick(sinks),
            Task::Release => committer.release(sinks),
        });
        if let Err(error) = done {
            *place = None;
            self.notices.borrow_mut().push_back(Err(error));
        }
    }

    fn work(&self, run: &Executor, stage: StageId) {
        for outcome in self.workers.step(stage) {
            match outcome {
                // The time that it took would size the next batches, and make no two runs alike.
                Outcome::Processed(txid, report) => {
                    self.tell(Event::Processed(txid, Report { busy: Duration::ZERO, ..report }));
                }
                Outcome::Failed(txid, error) => self.tell(Event::Failed(txid, error)),
                Outcome::Replied(rows) => {
                    let finished = run.queue.borrow_mut().finish(self.epoch, stage.flow - 1);
                    if let Some((request, txid)) = finished {
                        (request.answer)(rows.map(|value| Answer { value, txid }));
                    }
                }
            }
        }
    }
}
