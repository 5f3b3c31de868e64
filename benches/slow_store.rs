//! A backlog of files on default settings, with every commit delayed, over the same with no delay.
//!
//! `cargo bench --bench slow_store`. A run is timed from its start to its last commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use harness::corpus::ZIPF_TIMES_TEN;
use leister::prelude::*;
use leister::store::{BackingMap, Capabilities, EmbeddedStore, MapSpec, Store, Write};

/// On the fast path, a commit is one transaction.
struct Delayed(EmbeddedStore, Duration);

impl Store for Delayed {
    fn location(&self) -> String {
        self.0.location()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        self.0.open(map)
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.0.delete(map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        std::thread::sleep(self.1);
        self.0.transact(writes)
    }
}

/// Words a second.
fn run(delay: Duration) -> anyhow::Result<f64> {
    let input = ZIPF_TIMES_TEN.folder(env!("CARGO_TARGET_TMPDIR"))?;
    let data = tempfile::tempdir()?;
    let topology = Topology::new("wordcount");
    let counts = topology
        .new_stream("lines", FileSpout::lines(input))
        .each(|line, out| out.emit_all(line.split_whitespace().map(Text::from)))
        .group_by(|word| word.clone())
        .persistent_aggregate("counts", Opaque::with_log(), Count);

    let began = Instant::now();
    let running = topology.start(Config::new().store(Delayed(EmbeddedStore::open(data.path())?, delay)))?;
    running.client().drained().wait()?;
    let took = began.elapsed();
    let words: u64 = running.client().scan(&counts).wait()?.value.iter().map(|(_, count)| count).sum();
    ensure!(words == ZIPF_TIMES_TEN.words() as u64, "{words} words were counted");
    running.shutdown()?;
    Ok(words as f64 / took.as_secs_f64())
}

fn main() -> anyhow::Result<()> {
    // The first run fills the page cache.
    run(Duration::ZERO)?;
    let undelayed = run(Duration::ZERO)?;
    println!("no delay  {:5.1} M words/s", undelayed / 1e6);
    for millis in [40, 200, 700] {
        let speed = run(Duration::from_millis(millis))?;
        println!("{millis:5} ms  {:5.1} M words/s  x{:.2}", speed / 1e6, speed / undelayed);
    }
    Ok(())
}
