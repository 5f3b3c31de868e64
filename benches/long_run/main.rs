//! The example `shop` and a SQL job, each on an elastic cluster, through kills, freezes, outages, joins and queries.
//! It fails if an answer goes backwards, a result differs from the oracle's, or something grows that should be flat.
//!
//! `cargo bench --all-features --bench long_run -- [MINUTES [SEED]]`; by default 60 minutes, with a random seed. It
//! needs Linux and Python, and installs DuckDB and SeaweedFS. `LEISTER_PROGRAMS` names a folder that has `leister-sql`
//! and `examples/shop`, which are otherwise built.

mod clock;
mod cluster;
#[path = "../shop/events.rs"]
mod events;
mod faults;
mod input;
mod jobs;
mod oracle;
#[path = "../shop/programs.rs"]
mod programs;
mod queries;
mod report;
mod samples;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use harness::measure::run;
use harness::seaweedfs::SeaweedFs;
use parking_lot::Mutex;

use clock::Clock;
use cluster::Cluster;
use jobs::Job;
use oracle::Oracle;
use programs::{CACHE, ROOT};
use queries::Queries;

/// With less input, the shop's percentiles are too far from the exact ones.
const LEAST_SCALE: f64 = 0.02;
const CLIENTS: usize = 3;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    ensure!(args.len() <= 2, "the arguments are [MINUTES [SEED]]");
    let minutes: u16 = args.first().map_or(Ok(60), |it| it.parse()).context("MINUTES is a whole number")?;
    let seed = args.get(1).map_or(Ok(fastrand::u64(..1_000_000)), |it| it.parse()).context("SEED is too")?;
    ensure!(minutes > 0, "it takes a minute at least");

    let programs = match std::env::var_os("LEISTER_PROGRAMS") {
        Some(ready) => fs::canonicalize(ready).context("LEISTER_PROGRAMS")?,
        None => {
            programs::build(&["--package", "leister-sql"])?;
            programs::build_shop()?
        }
    };
    programs::install_duckdb()?;
    run(&mut Command::new(Path::new(ROOT).join("connectors/s3/install")))?;
    let folder = PathBuf::from(CACHE).join("long_run");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    println!("{minutes} minutes with the seed {seed}.\n");
    run_both(&programs, &folder, minutes, seed)
        .with_context(|| format!("the logs and data are in {}", folder.display()))?;
    Ok(fs::remove_dir_all(folder)?)
}

fn run_both(programs: &Path, folder: &Path, minutes: u16, seed: u64) -> Result<()> {
    let thousandths = harness::scaled(u32::from(minutes) * 1000 / 60);
    let events = events::folder(CACHE, (f64::from(thousandths) / 1000.0).max(LEAST_SCALE))?;
    let mut input = input::Input::new(&events, &folder.join("input"))?;
    let oracle = Oracle::of(&events, folder)?;
    let store = Mutex::new(SeaweedFs::start());
    let start = |job| Cluster::start(job, programs, folder, store.lock().address);
    let clusters = [start(Job::Shop)?, start(Job::Sql)?];
    let queries = clusters.each_ref().map(Queries::to);
    let clock = &Clock::start(Duration::from_mins(minutes.into()));

    let mut samples = [Vec::new(), Vec::new()];
    let mut faults = Vec::new();
    let outcome = thread::scope(|scope| {
        let store = &store;
        let mut threads = vec![scope.spawn(|| clock.repeat(input::PAUSE, || input.append(clock.progress())))];
        for (queries, samples) in queries.iter().zip(&mut samples) {
            let ask = || clock.repeat(queries::PAUSE, || queries.ask(clock));
            threads.extend([ask; CLIENTS].map(|ask| scope.spawn(ask)));
            let sample = move || samples::take(queries.cluster, store, clock, samples);
            threads.push(scope.spawn(move || clock.repeat(samples::PAUSE, sample)));
        }
        let outcome = clock.stop_after(|| {
            faults::inflict(&clusters, store, clock, &mut Rng::with_seed(seed), &mut faults)?;
            queries.iter().try_for_each(|queries| queries.wait_for(oracle.views(queries.cluster.job), clock))
        });
        // Another thread's error is the cause of this one's.
        threads.into_iter().try_for_each(|thread| thread.join().expect("a thread has panicked"))?;
        outcome
    });
    let mut growing = Vec::new();
    for (queries, samples) in queries.iter().zip(&samples) {
        growing.extend(report::print(queries.cluster.job, samples, &queries.outcomes(), &faults));
    }
    report::print_faults(&faults);
    outcome?;

    clusters.iter().try_for_each(Cluster::stop)?;
    let check = |cluster: &Cluster| oracle.check(cluster.job, &cluster.folder, &cluster.finish()?);
    let wrong = Vec::from_iter(clusters.iter().filter_map(|it| Some(format!("{:#}", check(it).err()?))));
    ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
    println!("All results equal the oracles', and no answer went backwards.");
    if minutes < report::LEVEL_MINUTES {
        println!("Growth fails only a run of {} minutes or more.", report::LEVEL_MINUTES);
        return Ok(());
    }
    ensure!(growing.is_empty(), "these grow: {}", growing.join("; "));
    Ok(())
}
