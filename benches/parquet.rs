//! A grouped sum over Parquet beside DuckDB, whose result it must give, and its memory for a file ten times as large.
//!
//! `cargo bench --all-features --bench parquet -- [ROUNDS [ROWS]]`; by default 3 rounds of 50,000,000 rows. It needs
//! Python, and installs DuckDB.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::ensure;
use harness::measure::{Run, median_run, run};
use leister::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(serde::Deserialize)]
struct Sale {
    product: Text,
    cents: i64,
}

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--sum", file, data, clock] => sum(file, data, clock),
        [] => compare(3, 50_000_000),
        [rounds] => compare(rounds.parse()?, 50_000_000),
        [rounds, rows] => compare(rounds.parse()?, rows.parse()?),
        _ => anyhow::bail!("the arguments are [ROUNDS [ROWS]]"),
    }
}

/// Does what DuckDB's program does. Unlike that, it commits its sums to disk as it goes.
fn sum(file: &str, data: &str, clock: &str) -> anyhow::Result<()> {
    let start = Instant::now();
    let topology = Topology::new("sales");
    let sums = topology
        .new_stream("sales", FileSpout::parquet::<Sale>(file))
        .group_by(|sale| sale.product.clone())
        .map(|sale| sale.cents)
        .persistent_aggregate("sums", Opaque::with_log(), Sum);
    let running = topology.start(Config::new().workers(2).data_dir(data))?;
    running.client().drained().wait()?;
    let mut sums = running.client().scan(&sums).wait()?.value;
    std::fs::write(clock, start.elapsed().as_secs_f64().to_string())?;
    sums.sort();
    sums.iter().for_each(|(product, cents)| println!("{product} {cents}"));
    Ok(running.shutdown()?)
}

fn duckdb(task: &str, file: &Path) -> Command {
    let mut python = Command::new(Path::new(ROOT).join("target/peers/duckdb/bin/python"));
    python.arg("-B").arg(Path::new(ROOT).join("benches/peers/duckdb/parquet.py")).arg(task).arg(file);
    python
}

/// The run with the time that it writes to a file, which leaves out the start of Python.
fn timed(command: &mut Command) -> anyhow::Result<Run> {
    let clock = tempfile::NamedTempFile::new()?;
    let whole = run(command.arg(clock.path()))?;
    Ok(Run { seconds: std::fs::read_to_string(clock)?.parse()?, ..whole })
}

/// The median runs of DuckDB and of Leister.
fn measure(rounds: usize, rows: u64) -> anyhow::Result<[Run; 2]> {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let file = scratch.path().join("sales.parquet");
    run(duckdb("write", &file).arg(rows.to_string()))?;
    let mut runs = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        let data = scratch.path().join(round.to_string());
        let theirs = timed(&mut duckdb("sum", &file))?;
        let ours = timed(Command::new(std::env::current_exe()?).arg("--sum").args([&file, &data]))?;
        ensure!(!ours.stdout.is_empty() && ours.digest == theirs.digest, "the sums differ from DuckDB's");
        runs[0].push(theirs);
        runs[1].push(ours);
    }
    Ok(runs.map(|runs| median_run(&runs)))
}

fn compare(rounds: usize, rows: u64) -> anyhow::Result<()> {
    ensure!(rounds > 0, "it takes a round at least");
    run(&mut Command::new(Path::new(ROOT).join("benches/peers/duckdb/install")))?;
    let sizes = [(rows / 10, measure(rounds, rows / 10)?), (rows, measure(rounds, rows)?)];
    println!("The median of {rounds} alternating run(s), with all sums checked.\n");
    println!("| Rows | DuckDB, s | Leister, s | Of DuckDB's speed | DuckDB, peak MB | Leister, peak MB |");
    println!("|---|---|---|---|---|---|");
    for (rows, [theirs, ours]) in &sizes {
        println!(
            "| {rows} | {:.2} | {:.2} | {:.2} | {:.0} | {:.0} |",
            theirs.seconds,
            ours.seconds,
            theirs.seconds / ours.seconds,
            theirs.peak_megabytes,
            ours.peak_megabytes
        );
    }
    let [small, large] = sizes.map(|(_, [_, ours])| ours.peak_megabytes);
    println!("\nTen times the rows take {:.2} times the memory.", large / small);
    Ok(())
}
