//! A shop's analytics and billing, as the example `shop` and as a job that uses only the verbs of release 0.1, beside
//! DuckDB, which also checks their results.
//!
//! `cargo bench --bench shop -- [ROUNDS [SCALE]]`; by default 3 rounds at scale 1. It needs Python, and installs DuckDB.

mod events;
mod first_release;
mod programs;

use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use harness::measure::{median_run, run, run_allowing};

use programs::{CACHE, duckdb};

/// The job of release 0.1 runs in this program.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    // A child's peak memory starts from its parent's, so everything large runs in a child.
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--events", scale] => print!("{}", events::folder(CACHE, scale.parse()?)?.display()),
        ["--first-release", input, out] => first_release::run(Path::new(input), Path::new(out))?,
        [] => compare(3, "1")?,
        [rounds] => compare(rounds.parse()?, "1")?,
        [rounds, scale] => compare(rounds.parse()?, scale)?,
        _ => anyhow::bail!("the arguments are [ROUNDS [SCALE]]"),
    }
    Ok(())
}

fn compare(rounds: usize, scale: &str) -> anyhow::Result<()> {
    ensure!(rounds > 0, "it takes a round at least");
    let program = std::env::current_exe()?;
    let example = programs::build_shop()?.join("examples/shop");
    programs::install_duckdb()?;
    let input = run(Command::new(&program).args(["--events", scale]))?.stdout;
    let mut runs = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..rounds {
        let scratch = tempfile::tempdir_in(CACHE)?;
        let [truth, old, new] =
            ["truth.db", "first-release", "example"].map(|name| scratch.path().join(name));
        runs[0].push(run(duckdb("compute").arg(&input).arg(&truth))?);
        runs[1].push(run(Command::new(&program).args(["--first-release", &input]).arg(&old))?);
        run(duckdb("check").args([&truth, &old]))?;
        let mut shop = Command::new(&example);
        shop.args([&input, "--workers", "2", "--out"]).arg(&new).arg("--data-dir").arg(new.join("data"));
        // That is its status after damaged lines.
        runs[2].push(run_allowing(&mut shop, 1)?);
        run(duckdb("check").args([&truth, &new]).arg("urls"))?;
    }
    let runs = runs.map(|runs| median_run(&runs));
    println!("The median of {rounds} alternating run(s), with all results checked.\n");
    println!(
        "| Job | Seconds | CPU seconds | Over DuckDB's | Peak MB | Over DuckDB's |\n|---|---|---|---|---|---|"
    );
    for (name, run) in ["DuckDB", "With the verbs of release 0.1", "The example `shop`"].iter().zip(&runs) {
        println!(
            "| {name} | {:.1} | {:.1} | {:.2} | {:.0} | {:.2} |",
            run.seconds,
            run.cpu_seconds,
            run.cpu_seconds / runs[0].cpu_seconds,
            run.peak_megabytes,
            run.peak_megabytes / runs[0].peak_megabytes
        );
    }
    Ok(())
}
