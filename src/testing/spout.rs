//! The conformance suite for spouts.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, bail, ensure};

use crate::spout::{Batch, Committed, Next, Open, Positions, Spout};
use crate::time::Timestamp;
use crate::{Error, ErrorKind, Guarantee, Txid};

/// How long a spout may go without giving a tuple that is due.
const TIMEOUT: Duration = Duration::from_secs(60);
const BYTE_ROOM: usize = 64 << 20;

/// Checks that a spout keeps the contract of [`Spout`]. The error names the first rule that it breaks.
///
/// Each call of `make` returns a new spout over the same input, which must not change meanwhile. `describe`
/// turns a tuple into something to compare, and `expected` lists them all, in any order. A few dozen tuples in
/// two or three partitions, with no bad record, make a good input. The spout need not be bounded.
///
/// | Which spouts | Rule |
/// |---|---|
/// | All | Every tuple comes once, in its partition's order, whatever the room, and the room is respected |
/// | Opaque or transactional | `open` goes back to the last commit, also one that `committed` did not report |
/// | Of those, any that set positions | A new spout resumes from each commit; an unreadable position is an error; two processes share the tuples |
/// | Transactional | A new spout repeats each batch exactly, with no room, and goes on from there |
///
/// ```
/// # #[cfg(feature = "files")] {
/// use leister::spout::StdinSpout;
///
/// let make = || StdinSpout::from_reader("a\nb\nc\n".as_bytes());
/// let expected = ["a", "b", "c"].map(String::from);
/// assert!(leister::testing::check_spout(make, |line| line.to_string(), expected).is_ok());
/// # }
/// ```
pub fn check_spout<S: Spout, K: Ord + Clone + Debug>(
    make: impl Fn() -> S,
    describe: impl Fn(S::Item) -> K,
    expected: impl IntoIterator<Item = K>,
) -> Result<(), Error> {
    let mut expected: Vec<K> = expected.into_iter().collect();
    expected.sort();
    if expected.len() < 3 {
        return Err(Error::new(ErrorKind::Config, "checking a spout takes an input of at least 3 tuples"));
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let room = expected.len().div_ceil(5);
    Ok(Suite { make: &make, describe: &describe, expected, room, waker }.run()?)
}

struct Suite<'a, S: Spout, K> {
    make: &'a dyn Fn() -> S,
    describe: &'a dyn Fn(S::Item) -> K,
    expected: Vec<K>,
    /// Gives a handful of batches.
    room: usize,
    waker: Waker,
}

/// One batch: each tuple with its partition, and the positions that moved.
#[derive(Clone)]
struct Taken<K> {
    tuples: Vec<(String, K)>,
    moves: Positions,
}

impl<S: Spout, K: Ord + Clone + Debug> Suite<'_, S, K> {
    fn run(&self) -> anyhow::Result<()> {
        let mut spout = self.open_new(&[]).context("opening with no positions")?;
        let guarantee = spout.guarantee();
        let first = self.finish(&mut spout, &[], self.room).context("reading from the start")?;
        drop(spout);
        for room in [1, 1 << 24] {
            let all = self.open_new(&[]).and_then(|mut spout| self.finish(&mut spout, &[], room));
            all.and_then(|all| same_order(&all, &first)).with_context(|| format!("with room for {room}"))?;
        }
        if guarantee == Guarantee::NonTransactional {
            return Ok(());
        }
        self.reopens(&first).context("opening again after batches that did not commit")?;
        if !positions(&first).is_empty() {
            for txid in 1..=first.len() {
                self.resumes(&first, txid).with_context(|| format!("resuming after batch {txid}"))?;
            }
            self.refuses_damage(&first).context("opening with unreadable positions")?;
            self.shares().context("reading in two processes")?;
        }
        if guarantee == Guarantee::Transactional {
            for txid in 1..=first.len() {
                self.repeats(&first, txid).with_context(|| format!("repeating batch {txid}"))?;
            }
        }
        Ok(())
    }

    fn reopens(&self, first: &[Taken<K>]) -> anyhow::Result<()> {
        let mut spout = self.open_new(&[])?;
        let mut log = Vec::new();
        while count(&log) < self.expected.len() {
            let mut ahead = log.clone();
            self.read(&mut spout, &mut ahead, self.room, log.len() + 3)?;
            ensure!(
                ahead.len() > log.len(),
                "it ends after {} of {} tuples",
                count(&log),
                self.expected.len()
            );
            ahead.truncate(log.len() + 1);
            log = ahead;
            if log.len() % 2 == 0 {
                spout.committed(&Committed::new(log.len() as Txid))?;
            }
            self.open(&mut spout, &log)?;
        }
        same_order(&self.finish(&mut spout, &log, self.room)?, first)
    }

    fn resumes(&self, first: &[Taken<K>], txid: usize) -> anyhow::Result<()> {
        let log = &first[..txid];
        same_order(&self.finish(&mut self.open_new(log)?, log, self.room + 1)?, first)
    }

    fn refuses_damage(&self, first: &[Taken<K>]) -> anyhow::Result<()> {
        let mut moves = Positions::new();
        for (partition, _) in positions(first).iter() {
            moves.set_json(partition, Some("{damaged".to_owned()));
        }
        let log = [Taken { tuples: Vec::new(), moves }];
        let outcome = self.open_new(&log).and_then(|mut spout| self.ask(&mut spout, 2, self.room));
        ensure!(outcome.is_err(), "it gave no error");
        Ok(())
    }

    fn shares(&self) -> anyhow::Result<()> {
        let none = Positions::new();
        let mut spouts = Vec::new();
        for process in 0..2 {
            let mut context = Open::new("check", "spout", 0, &none, &self.waker);
            context.process = process;
            context.processes = 2;
            let mut spout = (self.make)();
            spout.open(&context)?;
            spouts.push((spout, Next::Now));
        }
        let mut all = Vec::new();
        let mut txid = 1;
        let mut deadline = Instant::now() + TIMEOUT;
        let mut owners = BTreeMap::new();
        while count(&all) < self.expected.len() && spouts.iter().any(|(_, next)| *next != Next::Done) {
            let before = all.len();
            for (process, (spout, next)) in spouts.iter_mut().enumerate().filter(|(_, s)| s.1 != Next::Done) {
                let taken;
                (taken, *next) = self.ask(spout, txid, self.room)?;
                for (partition, _) in taken.iter().flat_map(|taken| &taken.tuples) {
                    let owner = *owners.entry(partition.clone()).or_insert(process);
                    ensure!(owner == process, "both read partition `{partition}`");
                }
                all.extend(taken);
            }
            if all.len() > before {
                txid += 1;
                deadline = Instant::now() + TIMEOUT;
            } else {
                wait(Next::After(Duration::from_millis(5)), deadline)?;
            }
        }
        self.has_every_tuple(&all)
    }

    fn repeats(&self, first: &[Taken<K>], txid: usize) -> anyhow::Result<()> {
        let original = &first[txid - 1];
        let mut spout = self.open_new(&first[..txid - 1])?;
        let mut batch = Batch::new(txid as Txid, clock(), 0, 0);
        spout.repeat_batch(&original.moves, &mut batch)?;
        let again = self.take(batch)?.unwrap_or(Taken { tuples: Vec::new(), moves: Positions::new() });
        ensure!(again.tuples == original.tuples, "it gave {:?}, not {:?}", again.tuples, original.tuples);
        ensure!(again.moves == original.moves, "it set {:?}, not {:?}", again.moves, original.moves);
        same_order(&self.finish(&mut spout, &first[..txid], self.room)?, first)
    }

    fn open_new(&self, log: &[Taken<K>]) -> anyhow::Result<S> {
        let mut spout = (self.make)();
        self.open(&mut spout, log)?;
        Ok(spout)
    }

    fn open(&self, spout: &mut S, log: &[Taken<K>]) -> anyhow::Result<()> {
        spout.open(&Open::new("check", "spout", log.len() as Txid, &positions(log), &self.waker))
    }

    /// Reads and commits the rest, and returns every batch.
    fn finish(&self, spout: &mut S, log: &[Taken<K>], room: usize) -> anyhow::Result<Vec<Taken<K>>> {
        let mut all = log.to_vec();
        loop {
            let next = self.read(spout, &mut all, room, 0)?;
            spout.committed(&Committed::new(all.len() as Txid))?;
            if next == Next::Done {
                break;
            }
            if count(&all) >= self.expected.len() {
                // Once more, to see a tuple too many.
                all.extend(self.ask(spout, all.len() as Txid + 1, room)?.0);
                break;
            }
        }
        self.has_every_tuple(&all)?;
        Ok(all)
    }

    /// Adds a batch, and more until there are `batches`, as far as tuples are due.
    fn read(
        &self,
        spout: &mut S,
        all: &mut Vec<Taken<K>>,
        room: usize,
        batches: usize,
    ) -> anyhow::Result<Next> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let (taken, next) = self.ask(spout, all.len() as Txid + 1, room)?;
            let opened = taken.is_some();
            all.extend(taken);
            if next == Next::Done || count(all) >= self.expected.len() || (opened && all.len() >= batches) {
                return Ok(next);
            }
            wait(next, deadline)?;
        }
    }

    fn ask(&self, spout: &mut S, txid: Txid, room: usize) -> anyhow::Result<(Option<Taken<K>>, Next)> {
        let mut batch = Batch::new(txid, clock(), room, BYTE_ROOM);
        let next = spout.next_batch(&mut batch)?;
        let taken = self.take(batch)?;
        let tuples = count(taken.as_slice());
        ensure!(tuples <= room, "batch {txid} has {tuples} tuples, but room for {room}");
        Ok((taken, next))
    }

    /// Reads the pieces last to first, since workers keep no order. None if the batch does not open.
    fn take(&self, batch: Batch<S::Item>) -> anyhow::Result<Option<Taken<K>>> {
        let cut = batch.into_cut();
        if cut.pieces.is_empty() && cut.moves.is_empty() {
            return Ok(None);
        }
        let mut pieces = Vec::new();
        for piece in cut.pieces.into_iter().rev() {
            let partition = piece.partition().to_owned();
            let mut tuples = Vec::new();
            let mut rejected = None;
            let mut emit = |tuple| tuples.push((partition.clone(), (self.describe)(tuple)));
            piece.read(&mut emit, &mut |record| rejected = Some(record))?;
            if let Some(record) = rejected {
                bail!("it rejected a record: {record}");
            }
            pieces.push(tuples);
        }
        Ok(Some(Taken { tuples: pieces.into_iter().rev().flatten().collect(), moves: cut.moves }))
    }

    fn has_every_tuple(&self, all: &[Taken<K>]) -> anyhow::Result<()> {
        let mut surplus: BTreeMap<&K, i64> = BTreeMap::new();
        all.iter()
            .flat_map(|taken| &taken.tuples)
            .for_each(|(_, tuple)| *surplus.entry(tuple).or_default() += 1);
        self.expected.iter().for_each(|tuple| *surplus.entry(tuple).or_default() -= 1);
        match surplus.into_iter().find(|(_, surplus)| *surplus != 0) {
            Some((tuple, 1..)) => bail!("{tuple:?} came more often than expected"),
            Some((tuple, _)) => bail!("{tuple:?} was lost"),
            None => Ok(()),
        }
    }
}

/// Compares the partitions' tuples, and not their names, which a spout may make up.
fn same_order<K: Ord + Debug>(all: &[Taken<K>], first: &[Taken<K>]) -> anyhow::Result<()> {
    let [now, before] = [all, first].map(|batches| {
        let mut partitions: BTreeMap<&str, Vec<&K>> = BTreeMap::new();
        for (partition, tuple) in batches.iter().flat_map(|taken| &taken.tuples) {
            partitions.entry(partition).or_default().push(tuple);
        }
        let mut sequences: Vec<_> = partitions.into_values().collect();
        sequences.sort();
        sequences
    });
    ensure!(now == before, "the partitions hold {now:?}, but held {before:?} on the first reading");
    Ok(())
}

fn count<K>(batches: &[Taken<K>]) -> usize {
    batches.iter().map(|taken| taken.tuples.len()).sum()
}

fn positions<K>(batches: &[Taken<K>]) -> Positions {
    let mut positions = Positions::new();
    batches.iter().for_each(|taken| positions.advance(&taken.moves));
    positions
}

fn clock() -> Timestamp {
    SystemTime::now().into()
}

fn wait(next: Next, deadline: Instant) -> anyhow::Result<()> {
    let left = deadline.saturating_duration_since(Instant::now());
    match next {
        Next::After(pause) => std::thread::park_timeout(pause.min(left)),
        Next::WhenWoken => std::thread::park_timeout(left),
        _ => {}
    }
    ensure!(
        Instant::now() < deadline,
        "tuples are due, but none came and no waker was called for {TIMEOUT:?}"
    );
    Ok(())
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
