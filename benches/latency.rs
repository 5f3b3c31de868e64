//! The time from a push to its commit being queryable, on the embedded store and two workers.
//!
//! `cargo bench --bench latency` first pushes as fast as it can, and then at a tenth of that rate. A tuple's time
//! runs from when it was due to be pushed, so a stall counts against every tuple that it holds back. It ends when a
//! query, asked after the tuple's receipt, has been answered.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use leister::prelude::*;
use leister::spout::Pusher;
use leister::{Client, Pending, Txid};

const KEYS: u64 = 100_000;
const CAPACITY: usize = 1 << 16;
/// The paced tuples are pushed in bursts this far apart, and the last of each burst is timed.
const TICK: Duration = Duration::from_millis(1);

fn main() -> Result<()> {
    // Only `cargo bench` passes this. `cargo test --benches` gets a brief run.
    let unit = Duration::from_millis(if std::env::args().any(|arg| arg == "--bench") { 1000 } else { 100 });
    let dir = tempfile::tempdir()?;
    let topology = Topology::new("latency");
    let (spout, pusher) = PushSpout::bounded(CAPACITY);
    let counts = topology
        .new_stream("events", spout)
        .group_by(|number: &u64| number % KEYS)
        .persistent_aggregate("counts", Opaque::embedded(), Count);
    let running = topology.start(Config::new().data_dir(dir.path()).workers(2))?;
    let client = running.client();
    let mut source = Source { pusher, sent: 0 };

    let full = source.flood(3 * unit)?;
    println!("full load: {full:.0} tuples/s");

    let (probes, sent) = mpsc::channel();
    let (rate, mut times) = std::thread::scope(|scope| {
        let reader = scope.spawn(|| follow(&client, &counts, sent));
        let rate = source.pace(full / 10.0, 7 * unit, probes);
        anyhow::Ok((rate, reader.join().map_err(|_| anyhow!("the reader panicked"))??))
    })?;
    ensure!(!times.is_empty(), "no tuple was timed");
    times.sort();
    let [p50, p99, most] =
        [50, 99, 100].map(|rank| times[(times.len() - 1) * rank / 100].as_secs_f64() * 1e3);
    println!(
        "at {rate:.0} tuples/s: p50 {p50:.2} ms, p99 {p99:.2} ms, max {most:.2} ms ({} timed)",
        times.len()
    );

    let total: u64 = client.scan(&counts).wait()?.value.iter().map(|(_, count)| count).sum();
    ensure!(total == source.sent, "{total} tuples were counted, and {} sent", source.sent);
    Ok(running.shutdown()?)
}

struct Source {
    pusher: Pusher<u64>,
    sent: u64,
}

struct Probe {
    number: u64,
    due: Instant,
    receipt: Pending<Txid>,
}

impl Source {
    /// Pushes up to tuple number `end`, and gives the last receipt.
    fn push_to(&mut self, end: u64) -> Option<Pending<Txid>> {
        (std::mem::replace(&mut self.sent, end)..end).fold(None, |_, number| Some(self.pusher.send(number)))
    }

    /// Gives the tuples committed per second.
    fn flood(&mut self, duration: Duration) -> Result<f64> {
        let began = Instant::now();
        let mut last = None;
        while began.elapsed() < duration {
            last = self.push_to(self.sent + 1000);
        }
        last.map(Pending::wait).transpose()?;
        Ok(self.sent as f64 / began.elapsed().as_secs_f64())
    }

    /// Gives the rate that it reached.
    fn pace(&mut self, rate: f64, duration: Duration, probes: mpsc::Sender<Probe>) -> f64 {
        let began = Instant::now();
        let first = self.sent;
        for offset in (1..).map(|tick| tick * TICK).take_while(|&offset| offset <= duration) {
            let due = began + offset;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            if let Some(receipt) = self.push_to(first + (rate * offset.as_secs_f64()) as u64) {
                // A reader that is gone has an error to tell.
                let _ = probes.send(Probe { number: self.sent - 1, due, receipt });
            }
        }
        (self.sent - first) as f64 / began.elapsed().as_secs_f64()
    }
}

fn follow(
    client: &Client,
    counts: &MapState<u64, u64>,
    probes: mpsc::Receiver<Probe>,
) -> Result<Vec<Duration>> {
    let time = |Probe { number, due, receipt }| {
        receipt.wait()?;
        let count = client.get(counts, number % KEYS).wait()?.value;
        ensure!(count > Some(number / KEYS), "tuple {number} has a receipt, and a query does not see it");
        Ok(due.elapsed())
    };
    probes.into_iter().map(time).collect()
}
