//! The scheduler: every choice of one schedule, from its seed.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use fastrand::Rng;

use super::disk::Disk;
use super::faults::LateWrites;
use super::machines::Machines;
use super::objects::Bucket;
use super::process::{Process, ProcessId};
use super::restore::Backup;
use super::scenario::{Offsets, Scenario};
use super::tally::{Case, Tally};
use super::timed::TICK;
use crate::commit::Event;
use crate::compile::BATCHES;
use crate::executor::Move;
use crate::panics::contain;

/// Far more than any schedule needs.
const MAX_STEPS: u64 = 50_000;
/// How many moves can be under way at once.
const MAX_DEPTH: u32 = 3;

thread_local! {
    /// Stores, spouts and functions must be `Send`, so they cannot hold the world.
    static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) };
}

pub(super) fn world() -> Rc<World> {
    WORLD.with_borrow(Clone::clone).unwrap()
}

pub(super) struct World {
    pub scenario: Scenario,
    pub disk: RefCell<Disk>,
    pub bucket: RefCell<Bucket>,
    pub machines: RefCell<Machines>,
    pub processes: RefCell<Vec<Rc<Process>>>,
    pub late_writes: RefCell<Vec<LateWrites>>,
    pub backup: RefCell<Backup>,
    /// How much of the input the spout can read yet.
    pub arrived: Cell<Offsets>,
    /// What every run's clock reads.
    pub clock: Cell<i64>,
    pub faults_left: Cell<u32>,
    /// The first promise that was broken.
    pub verdict: RefCell<Option<String>>,
    queries_left: Cell<u32>,
    /// How readily each part moves. Uneven speeds make work pile up in one place or another.
    speeds: Cell<[usize; 8]>,
    depth: Cell<u32>,
    rng: RefCell<Rng>,
    tally: RefCell<Tally>,
    verbose: bool,
}

impl World {
    /// Runs one schedule to the end of its input.
    pub(super) fn simulate(seed: u64, checkpoints: bool, verbose: bool) -> Result<Tally, String> {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::new(&mut rng);
        let scenario = if checkpoints { scenario.with_checkpoints(&mut rng) } else { scenario };
        let world = Rc::new(Self {
            disk: RefCell::new(Disk::new()),
            bucket: RefCell::default(),
            machines: RefCell::default(),
            processes: RefCell::default(),
            late_writes: RefCell::default(),
            backup: RefCell::default(),
            arrived: Cell::new(scenario.ends().map(|end| end.min(rng.usize(..12)))),
            clock: Cell::new(TICK),
            faults_left: Cell::new(scenario.faults),
            verdict: RefCell::default(),
            queries_left: Cell::new(scenario.queries),
            speeds: Cell::default(),
            depth: Cell::default(),
            rng: RefCell::new(rng),
            tally: RefCell::default(),
            verbose,
            scenario,
        });
        WORLD.set(Some(world.clone()));
        world.trace(format_args!("{:?}", world.scenario));
        let ran = contain(|| {
            world.run();
            anyhow::Ok(())
        });
        WORLD.take();
        world.verdict.take().map_or(ran.map_err(|panic| panic.to_string()), Err).map(|()| world.tally.take())
    }

    pub(super) fn process(&self, id: ProcessId) -> Rc<Process> {
        self.processes.borrow()[id].clone()
    }

    pub(super) fn below(&self, bound: usize) -> usize {
        self.rng.borrow_mut().u32(..bound as u32) as usize
    }

    pub(super) fn one_in(&self, odds: u32) -> bool {
        self.below(odds as usize) == 0
    }

    pub(super) fn note(&self, case: Case) {
        self.trace(format_args!("{case:?}"));
        self.tally.borrow_mut().note(case);
    }

    pub(super) fn trace(&self, what: fmt::Arguments<'_>) {
        if self.verbose {
            println!("{}{what}", "    ".repeat(self.depth.get() as usize));
        }
    }

    /// Ends the schedule. It does not panic, since the engine would take that for a fault and try again.
    pub(super) fn broken(&self, promise: &str, how: String) {
        self.trace(format_args!("BROKEN: {how}"));
        self.verdict.borrow_mut().get_or_insert_with(|| format!("\"{promise}\" is broken: {how}"));
    }

    pub(super) fn require<T>(&self, promise: &str, check: Result<T, String>) -> Option<T> {
        check.map_err(|how| self.broken(promise, how)).ok()
    }

    /// Does something with no fault and no other move in between.
    pub(super) fn undisturbed<T>(&self, work: impl FnOnce() -> T) -> T {
        let faults = self.faults_left.take();
        let depth = self.depth.replace(MAX_DEPTH);
        let result = work();
        self.faults_left.set(faults);
        self.depth.set(depth);
        result
    }

    /// Lets the rest of the world move, now and then, while `caller` waits for a store.
    pub(super) fn interleave(&self, caller: &Process) {
        if self.can_interleave(caller) {
            self.nested(|| self.move_meanwhile(caller));
        }
    }

    pub(super) fn can_interleave(&self, caller: &Process) -> bool {
        self.depth.get() < MAX_DEPTH && !caller.dead.get()
    }

    pub(super) fn nested(&self, moves: impl FnOnce()) {
        self.depth.update(|depth| depth + 1);
        moves();
        self.depth.update(|depth| depth - 1);
    }

    fn move_meanwhile(&self, caller: &Process) {
        let steps = if self.scenario.shared && self.strikes(150) {
            match (caller.recovering.get(), caller.writing.get()) {
                (true, _) => self.note(Case::RivalDuringRecovery),
                (_, true) => self.note(Case::RivalDuringCommit),
                _ => {}
            }
            self.launch();
            self.below(80)
        } else if self.one_in(if caller.recovering.get() { 12 } else { 5 }) {
            // Queries are wanted most between the writes of one commit.
            if caller.writing.get() && self.one_in(3) {
                self.maybe_ask(caller);
            }
            self.below(24)
        } else {
            0
        };
        let _ = (0..steps).all(|_| self.step());
    }

    fn run(&self) {
        self.note(Case::Schedule);
        self.change_speeds();
        while self.verdict.borrow().is_none() && (self.step() || self.revive()) {}

        let disk = self.disk.borrow();
        let scenario = &self.scenario;
        let committed = disk.oracle.committed();
        if disk.oracle.at(committed).is_ok_and(|last| last.ends != scenario.ends()) {
            self.broken(
                "progress",
                format!("nothing moves after batch {committed}, and there is more input"),
            );
        }
        for (output, exists) in disk.outputs.iter().zip([scenario.staging_sink, scenario.outbox_sink]) {
            if exists && output.published != committed {
                self.broken("output after commit", format!("batch {committed} was never published"));
            }
        }
        self.check_time_verbs();
        if self.living().iter().any(|process| process.unanswered.get() > 0) {
            self.broken("progress", "a query was never answered".to_owned());
        }
    }

    /// Makes one move, perhaps after something has happened outside. Returns whether there was one.
    pub(super) fn step(&self) -> bool {
        self.tally.borrow_mut().steps += 1;
        let now = self.tally.borrow().steps;
        if now > MAX_STEPS {
            self.broken("progress", format!("the input is not done after {MAX_STEPS} steps"));
        }
        if self.one_in(8) {
            self.disturb(now);
        }
        if self.one_in(if self.depth.get() > 0 { 6 } else { 12 }) {
            self.deliver_straggler();
        }
        if self.scenario.checkpoints && self.one_in(4) {
            self.work_in_background();
        }
        if self.verdict.borrow().is_some() {
            return false;
        }

        let speeds = self.speeds.get();
        let mut total = 0;
        let mut chosen = None;
        for process in self.processes.borrow().iter().filter(|process| !process.dead.get()) {
            let asleep = now < process.asleep_until.get();
            process.executor.moves(&mut |offered| {
                let part = match offered {
                    Move::Recover | Move::End => 0,
                    Move::Coordinate => 1,
                    Move::Feed | Move::Fetch => 2,
                    Move::Write => 3,
                    Move::Follow(_) => 7,
                    Move::Work(stage) if stage.flow != BATCHES => 4,
                    Move::Work(stage) => 5 + stage.worker % 3,
                };
                let weight = if asleep { 1 } else { 1000 * speeds[part] };
                total += weight;
                if self.below(total) < weight {
                    chosen = Some((process.id, offered));
                }
            });
        }
        chosen.map(|(id, chosen)| self.make(&self.process(id), chosen)).is_some()
    }

    /// Something happens outside the engine.
    fn disturb(&self, now: u64) {
        let living = self.living();
        let Some(process) = living.get(self.below(living.len().max(1))) else { return };
        let may_restore = self.scenario.restores && self.depth.get() == 0;
        match self.below(22) {
            20 | 21 => {
                self.clock.update(|clock| clock + TICK);
                living.iter().for_each(|process| process.executor.run.now.set(self.clock.get()));
            }
            0..6 => self.maybe_ask(process),
            6..9 => self.add_input(),
            9 => self.change_speeds(),
            10 => process.executor.tick(),
            11 | 12 if may_restore => self.back_up(),
            13..16 if may_restore => self.restore_wrongly(),
            16 if self.strikes(8) => {
                self.note(Case::Killed);
                process.dead.set(true);
            }
            17 if self.strikes(6) => process.executor.stop(),
            18 if self.scenario.shared && self.strikes(3) => {
                process.asleep_until.set(now + self.below(100) as u64);
                self.launch();
            }
            19 if process.paused.get() || self.one_in(3) => {
                self.note(Case::Paused);
                process.executor.tell(Event::Pause(!process.paused.replace(!process.paused.get())));
            }
            _ => {}
        }
    }

    /// Gives a world in which nothing moves something to do. Returns whether there was anything.
    fn revive(&self) -> bool {
        let living = self.living();
        // A run that has lost the log need not find out while it has nothing to write.
        let owner = self.disk.borrow().owner;
        if let Some(paused) = living.iter().find(|process| process.paused.take()) {
            paused.executor.tell(Event::Pause(false));
        } else if !living.iter().any(|process| process.id == owner) {
            self.launch();
        } else if self.arrived.get() != self.scenario.ends() {
            self.add_input();
        } else {
            return self.deliver_straggler() || self.work_in_background();
        }
        true
    }

    pub(super) fn living(&self) -> Vec<Rc<Process>> {
        self.processes.borrow().iter().filter(|process| !process.dead.get()).cloned().collect()
    }

    fn maybe_ask(&self, process: &Process) {
        if self.queries_left.replace(self.queries_left.get().saturating_sub(1)) > 0 {
            self.ask(process);
        }
    }

    pub(super) fn add_input(&self) {
        let arrived = self.arrived.get();
        let ends = self.scenario.ends();
        self.arrived.set([0, 1].map(|index| ends[index].min(arrived[index] + self.below(5))));
        self.living().iter().for_each(|process| process.executor.wake());
    }

    fn change_speeds(&self) {
        self.speeds.set(std::array::from_fn(|_| [1, 8, 8, 64][self.below(4)]));
    }
}
