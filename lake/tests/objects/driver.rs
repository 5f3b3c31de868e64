//! Plays the engine's part, for one process or several: asks for batches, reads their pieces and keeps the positions.

use std::task::Waker;
use std::time::{Duration, Instant};

use leister::spout::{Batch, Cut, Line, Next, ObjectSpout, Open, Positions, Spout};
use leister::time::Timestamp;
use leister::{Error, Rejected};

use crate::memory::Memory;

pub struct Driver<'a, T> {
    make: Box<dyn Fn() -> ObjectSpout<T> + 'a>,
    pub spouts: Vec<ObjectSpout<T>>,
    pub positions: Positions,
    pub txid: u64,
    pub clock: i64,
    pub room: usize,
    pub rejected: Vec<Rejected<String>>,
    /// By process, how many tuples it has given.
    pub shares: Vec<usize>,
    /// After the last batch.
    pub backlog: u64,
    pub is_done: bool,
    pub warnings: Vec<String>,
}

/// A batch that has been read, and not committed.
pub struct Taken<T> {
    /// By process.
    pub tuples: Vec<Vec<T>>,
    pub rejected: Vec<Rejected<String>>,
    pub moves: Positions,
}

impl<'a, T: Send + 'static> Driver<'a, T> {
    pub fn new(make: impl Fn() -> ObjectSpout<T> + 'a) -> Self {
        let mut driver = Self {
            make: Box::new(make),
            spouts: Vec::new(),
            positions: Positions::new(),
            txid: 0,
            clock: 0,
            room: 1 << 24,
            rejected: Vec::new(),
            shares: Vec::new(),
            backlog: 0,
            is_done: false,
            warnings: Vec::new(),
        };
        driver.restart(1);
        driver
    }

    /// So many new processes, on the same positions.
    pub fn restart(&mut self, processes: usize) -> &mut Self {
        self.spouts = (0..processes).map(|_| (self.make)()).collect();
        (self.shares, self.is_done) = (vec![0; processes], false);
        for (process, spout) in self.spouts.iter_mut().enumerate() {
            let mut context = Open::new("test", "input", self.txid, &self.positions, Waker::noop());
            (context.process, context.processes) = (process, processes);
            spout.open(&context).unwrap();
        }
        self
    }

    /// Asks each process for its part of a batch.
    pub fn ask(
        &mut self,
        ask: impl Fn(&mut ObjectSpout<T>, &mut Batch<T>) -> anyhow::Result<Next>,
    ) -> Result<Taken<T>, Error> {
        let mut taken = Taken { tuples: Vec::new(), rejected: Vec::new(), moves: Positions::new() };
        let (mut is_done, mut all) = (true, 0);
        for spout in &mut self.spouts {
            let mut batch =
                Batch::new(self.txid + 1, Timestamp::from_millis(self.clock), self.room, 64 << 20);
            is_done &= ask(spout, &mut batch)? == Next::Done;
            let Cut { pieces, moves, backlog, warnings, .. } = batch.into_cut();
            let mut tuples = Vec::new();
            for piece in pieces {
                piece.read(&mut |tuple| tuples.push(tuple), &mut |record| taken.rejected.push(record))?;
            }
            taken.tuples.push(tuples);
            taken.moves.follow_with(&moves);
            all += backlog.unwrap_or(0);
            self.warnings = warnings;
        }
        (self.is_done, self.backlog) = (is_done, all);
        Ok(taken)
    }

    pub fn take(&mut self) -> Result<Taken<T>, Error> {
        let taken = self.ask(Spout::next_batch)?;
        if taken.moves.is_empty() {
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(taken)
    }

    pub fn repeat(&mut self, moves: &Positions) -> Result<Taken<T>, Error> {
        self.ask(|spout, batch| spout.repeat_batch(moves, batch).map(|()| Next::Now))
    }

    pub fn commit(&mut self, taken: Taken<T>) -> Vec<T> {
        self.txid += u64::from(!taken.moves.is_empty());
        self.positions.advance(&taken.moves);
        self.rejected.extend(taken.rejected);
        self.shares.iter_mut().zip(&taken.tuples).for_each(|(share, tuples)| *share += tuples.len());
        taken.tuples.into_iter().flatten().collect()
    }

    /// Commits batches until `is_enough` holds of the driver and the tuples so far.
    pub fn until(&mut self, is_enough: impl Fn(&Self, &[T]) -> bool) -> Result<Vec<T>, Error> {
        let (mut tuples, deadline) = (Vec::new(), Instant::now() + harness::PATIENCE);
        loop {
            let taken = self.take()?;
            tuples.extend(self.commit(taken));
            if is_enough(self, &tuples) {
                return Ok(tuples);
            }
            assert!(Instant::now() < deadline, "it is stuck after {} tuples", tuples.len());
        }
    }

    /// The rest of a bounded input.
    pub fn try_drain(&mut self) -> Result<Vec<T>, Error> {
        self.until(|driver, _| driver.is_done)
    }

    pub fn drain(&mut self) -> Vec<T> {
        self.try_drain().unwrap()
    }

    /// What a followed input of one process holds now.
    pub fn catch_up(&mut self, memory: &Memory) -> Vec<T> {
        // The first may have begun earlier, and the second has been handed over once the third ends.
        let wanted = memory.state().listings + 3;
        harness::eventually("it has listed", || self.has_yet_to_list() || memory.state().listings >= wanted);
        self.until(|driver, _| driver.backlog == 0).unwrap()
    }

    /// Listing starts with the first batch.
    fn has_yet_to_list(&self) -> bool {
        self.spouts[0].lag_gauge().unwrap().backlog().is_none()
    }
}

/// The lines without their padding, joined by spaces.
pub fn joined(lines: Vec<Line>) -> String {
    Vec::from_iter(lines.iter().map(|line| line.trim())).join(" ")
}

pub fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
