//! How cost grows with the size of a job: each at one and ten times the size, on the embedded store with two workers
//! and a cache of 64 MiB.
//!
//! `cargo bench --bench scale [-- WORD]` runs the jobs whose names have the word. It needs 4 GB in the temporary folder.

mod jobs;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use harness::measure::{self, Run};

fn main() -> Result<()> {
    let mut args: Vec<_> = std::env::args().skip(1).collect();
    // Only `cargo bench` passes this. `cargo test --benches` gets a brief run.
    let timed = args.extract_if(.., |arg| arg == "--bench").count() > 0;
    if let [job, dir, end, is_bounded] = &args[..] {
        return match &**job {
            "scan" => jobs::get_during_scan(dir.as_ref(), end.parse()?),
            _ => jobs::run(job, dir.as_ref(), end.parse()?, is_bounded.parse()?),
        };
    }
    let size = if timed { 1_000_000 } else { 500 };
    let is_chosen = |job: &&str| args.first().is_none_or(|word| job.contains(word));

    for job in ["hot join", "hot in_order", "hot sessions", "hot rows"].into_iter().filter(is_chosen) {
        compare(job, size, ["CPU s", "MB written"], |dir, tuples| {
            let (run, [_, bytes]) = child(job, dir, tuples, true)?;
            Ok([run.cpu_seconds, bytes / 1e6])
        })?;
    }
    for job in ["sessions", "ids", "view rows"].into_iter().filter(is_chosen) {
        let figures = ["CPU s", "peak MB", "s from a restart to a commit", "peak MB to close them"];
        compare(job, size, figures, |dir, keys| {
            let (filled, _) = child(job, dir, keys, false)?;
            let (_, [restart, _]) = child(job, dir, keys + 1, false)?;
            let closing = (job == "sessions").then(|| child(job, dir, keys + 1, true)).transpose()?;
            let closing = closing.map_or(f64::NAN, |(run, _)| run.peak_megabytes);
            Ok([filled.cpu_seconds, filled.peak_megabytes, restart, closing])
        })?;
    }
    if is_chosen(&"scan") {
        let figures = ["ms for a get, p99", "ms during a scan"];
        compare("scan", size, figures, |dir, keys| Ok(child("scan", dir, keys, true)?.1))?;
    }
    Ok(())
}

/// Prints the figures that apply to the job, at `size` and at ten times that.
fn compare<const N: usize>(
    job: &str,
    size: u64,
    names: [&str; N],
    measure: impl Fn(&Path, u64) -> Result<[f64; N]>,
) -> Result<()> {
    let small = measure(tempfile::tempdir()?.path(), size)?;
    let large = measure(tempfile::tempdir()?.path(), 10 * size)?;
    println!("{job}, {size} and {} tuples", 10 * size);
    for ((name, small), large) in names.iter().zip(small).zip(large).filter(|(_, it)| !it.is_nan()) {
        println!("  {small:9.3} {large:9.3}  x{:<6.2} {name}", large / small);
    }
    Ok(())
}

fn child(job: &str, dir: &Path, end: u64, is_bounded: bool) -> Result<(Run, [f64; 2])> {
    let mut command = Command::new(std::env::current_exe()?);
    let run = measure::run(command.arg(job).arg(dir).args([end.to_string(), is_bounded.to_string()]))?;
    let (first, second) = run.stdout.trim().split_once(' ').context("the job printed no figures")?;
    let figures = [first.parse()?, second.parse()?];
    Ok((run, figures))
}
