//! A real process is killed, again and again, while it commits to the embedded store.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use fastrand::Rng;
use leister::prelude::*;
use leister::spout::{Batch, Committed, Next, Open, Positions, Spout};
use leister::store::EmbeddedStore;
use leister::{Guarantee, Running, Txid};

use crate::support::{Path, scaled, seed, wait};

/// Set for the process that is to be killed: the test binary, running the same test.
const VICTIM_DIR: &str = "LEISTER_TEST_VICTIM_DIR";
const KILLS_PER_FOLDER: u32 = 10;
const KEYS: u64 = 23;

/// The numbers from 0 on, in batches of random sizes. It prints what the engine says has committed.
struct Numbers {
    next: u64,
    endless: bool,
}

impl Numbers {
    fn advance_to(&mut self, end: u64, batch: &mut Batch<u64>) -> anyhow::Result<()> {
        batch.add_tuples("numbers", std::mem::replace(&mut self.next, end)..end);
        batch.set_position("numbers", &end)
    }
}

impl Spout for Numbers {
    type Item = u64;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.next = context.positions.get("numbers")?.unwrap_or(0);
        self.committed(&Committed::new(context.committed))
    }

    fn next_batch(&mut self, batch: &mut Batch<u64>) -> anyhow::Result<Next> {
        self.advance_to(self.next + fastrand::u64(1..40), batch)?;
        Ok(if self.endless { Next::Now } else { Next::Done })
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<u64>) -> anyhow::Result<()> {
        self.advance_to(end.get("numbers")?.unwrap(), batch)
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        // This also ends a victim that has lost its parent: nobody reads, so it panics.
        if self.endless {
            println!("\ncommitted {}", context.txid);
        }
        Ok(())
    }
}

/// Changes with any number that is missing, doubled or out of order.
fn digest(digest: &mut u64, number: u64) {
    *digest = digest.wrapping_mul(1_000_003).wrapping_add(number + 1);
}

fn start(dir: &std::path::Path, path: Path, endless: bool) -> (Running, [MapState<u64, u64>; 2]) {
    let topology = Topology::new("kills");
    let log = EmbeddedStore::open(dir.join("log")).unwrap();
    let states =
        if path == Path::Fast { log.clone() } else { EmbeddedStore::open(dir.join("states")).unwrap() };
    let numbers = topology.new_stream("numbers", Numbers { next: 0, endless });
    let by_key = || numbers.clone().group_by(|number| number % KEYS);
    let counts = by_key().persistent_aggregate("counts", Transactional::in_store(states.clone()), Count);
    let digests = by_key().persistent_aggregate("digests", Opaque::in_store(states), fold(0, digest));
    (topology.start(Config::new().store(log).workers(fastrand::usize(1..4))).unwrap(), [counts, digests])
}

/// Runs a victim and kills it. Returns the last txid that it acknowledged.
fn kill_once(test: &str, dir: &std::path::Path, acknowledged: Txid, rng: &mut Rng) -> Txid {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test, "--nocapture"]).env(VICTIM_DIR, dir).stdout(Stdio::piped());
    let mut victim = command.spawn().unwrap();
    let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut told = lines.filter_map(|line| line.strip_prefix("committed ")?.parse::<Txid>().ok());
    // With none awaited, the kill tends to land in recovery.
    let mut txids: Vec<Txid> = told.by_ref().take(rng.usize(..5)).collect();
    // Not a wait for anything: it varies where the kill lands.
    std::thread::sleep(Duration::from_micros(rng.u64(..if txids.is_empty() { 60_000 } else { 10_000 })));
    victim.kill().unwrap();
    assert_eq!(victim.wait().unwrap().code(), None, "the victim ended before it was killed");
    txids.extend(told);
    assert!(
        txids.iter().all(|&txid| txid >= acknowledged),
        "{txids:?} after {acknowledged} was acknowledged"
    );
    txids.pop().unwrap_or(acknowledged)
}

/// A wrong count or digest never heals, so one check covers all the kills before it.
fn verify(dir: &std::path::Path, path: Path, acknowledged: Txid) {
    let (running, states) = start(dir, path, false);
    assert!(wait(running.client().drained()).unwrap() > acknowledged);
    let found = states.map(|state| BTreeMap::from_iter(wait(running.client().scan(&state)).unwrap().value));
    let mut counts = BTreeMap::new();
    let mut digests = BTreeMap::new();
    for number in 0..found[0].values().sum() {
        *counts.entry(number % KEYS).or_default() += 1;
        digest(digests.entry(number % KEYS).or_default(), number);
    }
    assert!(counts.values().sum::<u64>() > acknowledged, "every batch holds a number");
    assert_eq!(found, [counts, digests]);
}

fn survive_kills(test: &str, path: Path) {
    if let Some(dir) = std::env::var_os(VICTIM_DIR) {
        return start(dir.as_ref(), path, true).0.wait().unwrap();
    }
    let folders = scaled(1);
    let mut rng = Rng::with_seed(seed());
    for _ in 0..folders {
        let dir = tempfile::tempdir().unwrap();
        let kill = |acknowledged, _| kill_once(test, dir.path(), acknowledged, &mut rng);
        verify(dir.path(), path, (0..KILLS_PER_FOLDER).fold(0, kill));
    }
    println!("{} kills on the {path:?} path", folders * KILLS_PER_FOLDER);
}

#[test]
fn totals_survive_kills_on_the_fast_path() {
    survive_kills("totals_survive_kills_on_the_fast_path", Path::Fast);
}

#[test]
fn totals_survive_kills_on_the_general_path() {
    survive_kills("totals_survive_kills_on_the_general_path", Path::General);
}
