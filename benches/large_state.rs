//! A state far larger than its cache, through the whole engine, on the embedded store and two workers.
//!
//! `cargo bench --bench large_state [-- KEYS]` writes 50 million keys under a cache of 256 MiB, updates one in a
//! hundred, checks a sample, and restarts. It needs about 4 GB in the temporary folder.

mod support;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use leister::Running;
use leister::prelude::*;
use support::Numbers;

const CACHE_BYTES: usize = 256 << 20;
/// After the first pass, every key that is a multiple of this gets a second tuple.
const UPDATED: u64 = 100;
const SAMPLES: usize = 100_000;

fn main() -> Result<()> {
    let mut args: Vec<_> = std::env::args().skip(1).collect();
    // Only `cargo bench` passes this. `cargo test --benches` gets a brief run.
    let timed = args.extract_if(.., |arg| arg == "--bench").count() > 0;
    let keys: u64 = match args.first() {
        Some(keys) => keys.parse().ok().filter(|&keys| keys > 0).context("KEYS must be a number above 0")?,
        None if timed => 50_000_000,
        None => 20_000,
    };
    let dir = tempfile::tempdir()?;
    let updates = keys.div_ceil(UPDATED);

    let job = Job::start(dir.path(), keys, keys)?;
    report("new keys", keys, job.drain()?);
    job.running.shutdown()?;

    let job = Job::start(dir.path(), keys, keys + updates)?;
    report("updates of keys on disk", updates, job.drain()?);
    let began = Instant::now();
    job.verify(keys)?;
    report("sampled reads, all exact", SAMPLES as u64, began.elapsed());
    job.running.shutdown()?;

    let job = Job::start(dir.path(), keys, keys + updates)?;
    let first = job.running.client().get(&job.counts, name(0)).wait()?;
    println!("restart to the first answer: {:.2} s", job.began.elapsed().as_secs_f64());
    ensure!(first.value == Some(2), "the first answer is {first:?}");
    job.verify(keys)?;

    println!("peak memory: {} under a cache of {} MiB", peak_memory(), CACHE_BYTES >> 20);
    println!("disk: {:.0} MB", disk_bytes(dir.path())? as f64 / 1e6);
    Ok(())
}

struct Job {
    began: Instant,
    running: Running,
    counts: MapState<Text, u64>,
}

impl Job {
    /// Carries on to tuple number `end`.
    fn start(dir: &Path, keys: u64, end: u64) -> Result<Self> {
        let began = Instant::now();
        let topology = Topology::new("large");
        let counts = topology
            .new_stream("numbers", Numbers::up_to(end))
            .group_by(move |&number| name(number.checked_sub(keys).map_or(number, |update| update * UPDATED)))
            .persistent_aggregate("counts", Opaque::embedded(), Count);
        let running = topology.start(Config::new().data_dir(dir).workers(2).cache_bytes(CACHE_BYTES))?;
        Ok(Self { began, running, counts })
    }

    fn drain(&self) -> Result<Duration> {
        let began = Instant::now();
        self.running.client().drained().wait()?;
        Ok(began.elapsed())
    }

    /// One in ten of the sampled keys was never written.
    fn verify(&self, keys: u64) -> Result<()> {
        let client = self.running.client();
        let mut random = fastrand::Rng::with_seed(keys);
        let stored = client.metrics().states[0].keys;
        ensure!(stored == keys, "the state has {stored} keys, and not {keys}");
        let sample: Vec<u64> = (0..SAMPLES).map(|_| random.u64(..keys + keys / 9)).collect();
        for numbers in sample.chunks(1000) {
            let counts = client.get_many(&self.counts, numbers.iter().copied().map(name)).wait()?.value;
            for (&number, count) in numbers.iter().zip(counts) {
                let expected = (number < keys).then(|| 1 + u64::from(number.is_multiple_of(UPDATED)));
                ensure!(count == expected, "key {number} has the count {count:?}, and not {expected:?}");
            }
        }
        Ok(())
    }
}

/// A key of 13 bytes.
fn name(number: u64) -> Text {
    Text::from(format!("user{number:09}").as_str())
}

fn report(what: &str, count: u64, took: Duration) {
    let seconds = took.as_secs_f64();
    println!(
        "{what}: {count} in {seconds:.1} s, {:.0} a second (peak memory so far: {})",
        count as f64 / seconds,
        peak_memory()
    );
}

fn peak_memory() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse::<u64>().ok());
    kibibytes
        .map_or_else(|| "unknown without /proc".to_owned(), |kibibytes| format!("{} MiB", kibibytes >> 10))
}

/// The data file is sparse, so its blocks count where the system tells them.
fn disk_bytes(dir: &Path) -> Result<u64> {
    #[cfg(unix)]
    let size = |file: std::fs::Metadata| std::os::unix::fs::MetadataExt::blocks(&file) * 512;
    #[cfg(not(unix))]
    let size = |file: std::fs::Metadata| file.len();
    std::fs::read_dir(dir)?.map(|file| Ok(size(file?.metadata()?))).sum()
}
