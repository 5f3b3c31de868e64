//! Drives a spout by hand, and kills a job.

use std::process::{Command, Stdio};
use std::task::Waker;
use std::time::{Duration, SystemTime};

use harness::eventually;
use leister::spout::{Batch, Committed, Next, Open, Positions, Spout};
use leister::{Error, Rejected};

/// Plays the engine's part: every batch commits at once.
pub struct Reading<S: Spout> {
    spout: S,
    pub positions: Positions,
    txid: u64,
    pub is_done: bool,
    pub rejected: Vec<Rejected<String>>,
    pub warnings: Vec<String>,
}

impl<S: Spout> Reading<S> {
    pub fn open(mut spout: S, positions: &Positions) -> Result<Self, Error> {
        spout.open(&Open::new("job", "spout", 0, positions, Waker::noop()))?;
        let positions = positions.clone();
        Ok(Self { spout, positions, txid: 0, is_done: false, rejected: Vec::new(), warnings: Vec::new() })
    }

    pub fn new(spout: S) -> Self {
        Self::open(spout, &Positions::new()).unwrap()
    }

    /// Another spout, at the positions that this one has got to.
    pub fn resume<N: Spout>(self, spout: N) -> Result<Reading<N>, Error> {
        drop(self.spout);
        Reading::open(spout, &self.positions)
    }

    /// One batch, which may be empty.
    pub fn batch(&mut self, room: usize) -> Result<Vec<S::Item>, Error> {
        self.txid += 1;
        let mut batch = Batch::new(self.txid, SystemTime::now().into(), room, 64 << 20);
        self.is_done = self.spout.next_batch(&mut batch)? == Next::Done;
        let (cut, mut tuples) = (batch.into_cut(), Vec::new());
        for piece in cut.pieces {
            piece.read(&mut |tuple| tuples.push(tuple), &mut |record| self.rejected.push(record))?;
        }
        self.positions.advance(&cut.moves);
        self.warnings = cut.warnings;
        self.spout.committed(&Committed::new(self.txid))?;
        Ok(tuples)
    }

    /// So many tuples, unless the spout overruns its room.
    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<S::Item> {
        let mut tuples = Vec::new();
        eventually("the tuples have come", || {
            assert!(!self.is_done, "it ended after {} of {count} tuples", tuples.len());
            tuples.extend(self.batch(count - tuples.len()).unwrap());
            tuples.len() >= count
        });
        tuples
    }

    /// All that is left of a bounded input.
    #[track_caller]
    pub fn rest(&mut self) -> Result<Vec<S::Item>, Error> {
        let mut outcome = Ok(Vec::new());
        eventually("the input has ended", || {
            match (self.batch(1 << 20), &mut outcome) {
                (Ok(batch), Ok(all)) => all.extend(batch),
                (failed, _) => outcome = failed,
            }
            self.is_done || outcome.is_err()
        });
        outcome
    }
}

/// The error with which a spout refuses to start.
#[track_caller]
pub fn refusal(spout: impl Spout) -> Error {
    Reading::open(spout, &Positions::new()).err().expect("it started")
}

const VICTIM: &str = "LEISTER_TEST_VICTIM";

/// In the process that is to be killed: what it was told.
pub fn victim() -> Option<[String; 2]> {
    let words = std::env::var(VICTIM).ok()?;
    words.split_once(' ').map(|(url, folder)| [url.to_owned(), folder.to_owned()])
}

/// Tells the test that the job is at work, for one in 250 numbers.
pub fn signal(folder: &str, number: u64) {
    if number.is_multiple_of(250) {
        std::fs::write(format!("{folder}/signal"), "").unwrap();
    }
}

/// Runs this test again in a process of its own, calls `meanwhile` once that has signalled, and kills it soon after.
pub fn kill_once(url: &str, folder: &str, random: &mut fastrand::Rng, meanwhile: impl FnOnce()) {
    let signal = std::path::Path::new(folder).join("signal");
    let _ = std::fs::remove_file(&signal);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let mut victim = command.env(VICTIM, format!("{url} {folder}")).stdout(Stdio::null()).spawn().unwrap();
    eventually("the job is at work", || signal.exists() || victim.try_wait().unwrap().is_some());
    meanwhile();
    std::thread::sleep(Duration::from_millis(random.u64(0..40)));
    victim.kill().unwrap();
    assert_eq!(victim.wait().unwrap().code(), None, "the job ended by itself");
}
