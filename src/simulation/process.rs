//! One run of the topology, from its start to its crash, its clean stop or its fencing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use leister_dsl::__private::FunctionId;

use super::faults::{INJECTED, Stragglers};
use super::queries::Question;
use super::scenario::Table;
use super::store::FakeStore;
use super::tally::Case;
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
    pub questions: Vec<(Question, FunctionId)>,
    /// It makes no more moves, and what it is in the middle of fails.
    pub dead: Cell<bool>,
    /// What it writes after it froze in a commit.
    pub frozen: RefCell<Option<Stragglers>>,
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
        let earlier = self.processes.borrow().last().map(|process| process.executor.job.settings.workers);
        // The engine refuses to replay a batch into other partitions of such a state.
        let fixed = earlier.filter(|_| scenario.kind(Table::Own) == Some(Guarantee::Transactional));
        let workers = fixed.unwrap_or_else(|| [1, 1, 2, 2, 2, 3][self.below(6)]);
        if earlier.is_some_and(|earlier| earlier != workers) {
            self.note(Case::Rescaled);
        }
        let settings = Settings {
            workers,
            max_pending: 1 + self.below(4),
            cache_bytes: [0, 0, 500, 1 << 20][self.below(4)],
            general_path: !scenario.fast_path,
            encode_exchanges: self.one_in(4),
            ..DEFAULTS.with(Settings::clone)
        };
        self.trace(format_args!("run {id} starts with {settings:?}"));

        let log: Arc<dyn Store> = Arc::new(FakeStore { process: id, number: 0 });
        let stores = Stores { memory: log.clone(), log, embedded: None };
        let (topology, questions) = topology::build(scenario, id);
        let executor = Executor::new(&topology, settings, &stores, (id as u64 + 1) << 32).unwrap();
        assert_eq!(executor.job.fast_path, scenario.fast_path);
        executor.now.set(self.clock.get());
        if self.one_in(4) {
            self.note(Case::SlowCommits);
            executor.commit_time.set(Duration::from_millis([40, 300, 700, 20_000][self.below(4)]));
        }
        let process = Rc::new(Process {
            id,
            executor,
            questions,
            dead: Cell::default(),
            frozen: RefCell::default(),
            asleep_until: Cell::default(),
            recovering: Cell::default(),
            writing: Cell::default(),
            paused: Cell::default(),
            epoch: Cell::default(),
            seen: Cell::new(self.disk.borrow().oracle.committed()),
            unanswered: Cell::default(),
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
        flag.inspect(|flag| flag.set(true));
        let ended = process.executor.make(chosen);
        flag.inspect(|flag| flag.set(false));
        self.stragglers.borrow_mut().extend(process.frozen.take());

        match ended {
            _ if process.dead.get() => {}
            None if chosen == Move::Recover => {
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

    fn judge(&self, process: &Process, error: &Error) {
        self.trace(format_args!("run {} fails: {error:?}", process.id));
        if error.kind() == ErrorKind::Fenced && self.disk.borrow().owner != process.id {
            self.note(Case::OldRunFenced);
            process.dead.set(true);
        } else if error.to_string().contains(INJECTED) {
            process.executor.failures.update(|count| count + u32::from(error.kind() == ErrorKind::Failed));
        } else {
            self.broken("no error without a cause", format!("run {} failed: {error:?}", process.id));
        }
    }
}
