//! Everyday jobs over JSON Lines, with `String` keys and the system allocator, each beside a plain loop.
//!
//! `cargo bench --bench everyday -- [totals] [tumbling] [sliding] [sessions]`; with no argument, all four.

mod events;
mod job;
mod plain;
mod topology;

use std::process::Command;

use anyhow::{Context, ensure};
use harness::measure::{median_run, run};
use job::{JOBS, Job};

const ROUNDS: usize = 5;

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    // A child's peak memory starts from its parent's, so everything large runs in a child.
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--events"] => print!("{}", events::folder(env!("CARGO_TARGET_TMPDIR"))?.display()),
        ["--plain-loop", job, input] => println!("{:?}", plain::run(named(job)?, input)?),
        ["--leister", job, input, data_dir] => println!("{:?}", topology::run(named(job)?, input, data_dir)?),
        [] => compare(&JOBS.map(|(name, _)| name))?,
        chosen => compare(chosen)?,
    }
    Ok(())
}

fn named(name: &str) -> anyhow::Result<Job> {
    JOBS.iter()
        .find(|job| job.0 == name)
        .map(|job| job.1)
        .with_context(|| format!("there is no job `{name}`"))
}

fn compare(jobs: &[&str]) -> anyhow::Result<()> {
    let program = std::env::current_exe()?;
    let input = run(Command::new(&program).arg("--events"))?.stdout;
    println!("Millions of events a second; the median of {ROUNDS} alternating runs.\n");
    println!("| Job | Plain loop | Leister | Ratio | CPU seconds | Peak MB |\n|---|---|---|---|---|---|");
    for job in jobs {
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            let data_dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
            let plain = run(Command::new(&program).args(["--plain-loop", job, &input]))?;
            let ours = run(Command::new(&program).args(["--leister", job, &input]).arg(data_dir.path()))?;
            ensure!(
                ours.stdout == plain.stdout,
                "{job} gave {}, and the plain loop {}",
                ours.stdout,
                plain.stdout
            );
            runs[0].push(plain);
            runs[1].push(ours);
        }
        let [plain, ours] = runs.map(|runs| median_run(&runs));
        let speed = |seconds: f64| events::EVENTS as f64 / seconds / 1e6;
        println!(
            "| {job} | {:.1} | {:.1} | {:.2} | {:.1}, against {:.1} | {:.0}, against {:.0} |",
            speed(plain.seconds),
            speed(ours.seconds),
            plain.seconds / ours.seconds,
            ours.cpu_seconds,
            plain.cpu_seconds,
            ours.peak_megabytes,
            plain.peak_megabytes
        );
    }
    Ok(())
}
