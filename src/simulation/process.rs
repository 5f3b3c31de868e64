//! One run of the topology, from its start to its crash, its clean stop or its fencing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::faults::{INJECTED, LateWrites};
use super::scenario::Table;
use super::scenario::{NewRequest, Query};
use super::store::FakeStore;
use super::tally::Case;
use super::timed::Read;
use super::topology;
use super::world::World;
use crate::compile::Stores;
use crate::config::Settings;
use crate::executor::{Executor, Move};
use crate::store::Store;
use crate::{Error, ErrorKind, Guarantee, Txid};

pub(super) type ProcessId = usize;

pub(super) struct Process {
    pub id: ProcessId,
    pub executor: Executor,
    pub queries: Vec<(Query, NewRequest)>,
    /// It makes no more moves, and what it is in the middle of fails.
    pub dead: Cell<bool>,
    /// What it writes after it froze in a commit.
    pub frozen: RefCell<Option<LateWrites>>,
    /// Until this step it moves only if nothing else can.
    pub asleep_until: Cell<u64>,
    pub recovering: Cell<bool>,
    pub writing: Cell<bool>,
    pub paused: Cell<bool>,
    /// The last epoch that it was told it has.
    pub epoch: Cell<u64>,
    /// The newest commit that its user can know of.
    pub seen: Cell<Txid>,
    pub unanswered: Cell<u32>,
    /// Its failed attempts, outages aside.
    failures: Cell<u32>,
    /// Those of them with no commit and no move of the clock in between, either of which may start the count over.
    failures_in_a_row: Cell<u32>,
    /// The committed txid and the clock at its last failure.
    last_failure: Cell<(Txid, i64)>,
}

impl Process {
    pub(super) fn saw(&self, txid: Txid) {
        self.seen.update(|seen| seen.max(txid));
    }
}

impl World {
    /// Starts a run, with settings of its own.
    pub(super) fn launch(&self) -> Rc<Process> {
        thread_local!(static DEFAULTS: Settings = Settings::default());

        let scenario = &self.scenario;
        let id = self.processes.borrow().len();
        let earlier = self.processes.borrow().last().map(|process| process.executor.run.job.settings.workers);
        // The engine refuses to replay a batch into other partitions of such a state.
        let fixed = earlier.filter(|_| scenario.kind(Table::Own) == Some(Guarantee::Transactional));
        let workers = fixed.unwrap_or_else(|| [1, 1, 2, 2, 2, 3][self.below(6)]);
        if earlier.is_some_and(|earlier| earlier != workers) {
            self.note(Case::Rescaled);
        }
        let processes = if scenario.checkpoints { 1 + self.below(3) } else { 1 };
        let settings = Settings {
            workers,
            processes,
            joins: scenario.checkpoints,
            max_pending: 1 + self.below(4),
            cache_bytes: [0, 0, 500, 1 << 20][self.below(4)],
            max_retries: [1, 5][self.below(2)],
            general_path: !scenario.fast_path,
            encode_exchanges: self.one_in(4),
            ..DEFAULTS.with(Settings::clone)
        };
        self.trace(format_args!("run {id} starts with {settings:?}"));

        let log: Arc<dyn Store> = Arc::new(FakeStore { process: id, number: 0 });
        let stores = || match scenario.checkpoints {
            true => self.stores_in_checkpoints(id),
            false => Stores { memory: log.clone(), log: log.clone(), embedded: None, checkpoints: None },
        };
        let (topology, queries) = topology::build(scenario, id);
        let mut executor =
            Executor::new(&topology, settings.clone(), &stores(), (id as u64 + 1) << 32).unwrap();
        for process in 1..processes {
            self.note(Case::SeveralProcesses);
            let settings = Settings { process, ..settings.clone() };
            let follower = Executor::new(&topology::build(scenario, id).0, settings, &stores(), 0).unwrap();
            executor.followers.push(follower.run.job);
        }
        assert_eq!(executor.run.job.fast_path, scenario.fast_path);
        executor.run.now.set(self.clock.get());
        if self.one_in(4) {
            self.note(Case::SlowCommits);
            executor.run.commit_time.set(Duration::from_millis([40, 300, 700, 20_000][self.below(4)]));
        }
        let process = Rc::new(Process {
            id,
            executor,
            queries,
            dead: Cell::default(),
            frozen: RefCell::default(),
            asleep_until: Cell::default(),
            recovering: Cell::default(),
            writing: Cell::default(),
            paused: Cell::default(),
            epoch: Cell::default(),
            seen: Cell::new(self.disk.borrow().oracle.committed()),
            unanswered: Cell::default(),
            failures: Cell::default(),
            failures_in_a_row: Cell::default(),
            last_failure: Cell::default(),
        });
        self.processes.borrow_mut().push(process.clone());
        process
    }

    /// Makes a move, and does what a supervisor would if that ends an attempt.
    pub(super) fn make(&self, process: &Process, chosen: Move) {
        self.trace(format_args!("run {}: {chosen:?}", process.id));
        let flag = match chosen {
            Move::Recover => Some(&process.recovering),
            Move::Write => Some(&process.writing),
            _ => None,
        };
        if chosen == Move::Fetch {
            self.note_cut_after_the_end(process);
        }
        flag.inspect(|flag| flag.set(true));
        let ended = process.executor.make(chosen);
        flag.inspect(|flag| flag.set(false));
        self.late_writes.borrow_mut().extend(process.frozen.take());

        match ended {
            _ if process.dead.get() => {}
            None if chosen == Move::Recover => {
                self.require("exactly once", self.check_caches(process).map_err(|error| error.to_string()));
                self.bucket.borrow().fences.get(&process.id).inspect(|&&epoch| process.epoch.set(epoch));
                let recovered = &mut self.disk.borrow_mut().recovered;
                *recovered = process.epoch.get().max(*recovered);
            }
            None => {}
            Some(Ok(())) => {
                self.note(Case::StoppedCleanly);
                process.dead.set(true);
            }
            Some(Err(error)) => self.judge(process, &error),
        }
    }

    /// What is due when the input ends can take more batches. Those ask no spout, which would note its own cut.
    fn note_cut_after_the_end(&self, process: &Process) {
        let run = &process.executor.run;
        let Some((txid, clock)) = run.feeder.requested(run.now.get()) else { return };
        let ends = self.scenario.ends();
        self.disk
            .borrow_mut()
            .cuts
            .insert((process.id, txid), Read { offsets: ends..ends, clock, ended: true });
    }

    /// Asks the retry policy, and checks that it gives up neither too soon nor too late.
    fn retry(&self, process: &Process, error: &Error) {
        let is_outage = error.kind() == ErrorKind::Unavailable;
        let committed = process.executor.run.committed.get();
        let moment = (committed, self.clock.get());
        if process.last_failure.replace(moment) != moment {
            process.failures_in_a_row.set(0);
        }
        process.failures.update(|count| count + u32::from(!is_outage));
        process.failures_in_a_row.update(|count| count + u32::from(!is_outage));

        let limit = process.executor.run.job.settings.max_retries;
        match process.executor.backoff(error) {
            Ok(_) if process.failures_in_a_row.get() > limit => {
                self.broken("limited retries", format!("run {} went on after {limit} retries", process.id));
            }
            Ok(_) => {}
            Err(last) if is_outage || process.failures.get() <= limit => {
                self.broken("limited retries", format!("run {} stopped too soon: {last}", process.id));
            }
            Err(_) => {
                self.note(Case::GaveUp);
                process.dead.set(true);
            }
        }
    }

    fn judge(&self, process: &Process, error: &Error) {
        self.trace(format_args!("run {} fails: {error:?}", process.id));
        if error.kind() == ErrorKind::Fenced && self.disk.borrow().owner != process.id {
            self.note(Case::OldRunFenced);
            process.dead.set(true);
        } else if error.to_string().contains(INJECTED)
            || self.scenario.checkpoints && error.kind() == ErrorKind::Unavailable
        {
            self.retry(process, error);
        } else {
            self.broken("no error without a cause", format!("run {} failed: {error:?}", process.id));
        }
    }
}
