//! Nexmark's 23 queries in SQL, beside Flink SQL with RocksDB and with heap state.
//!
//! `cargo bench --bench sql` compares the results on a small input, and then times each job over the same files with
//! checkpoints on. Arguments choose among `compare`, `leister`, `rocksdb` and `hashmap`, and among queries such as `q5`.
//! `NEXMARK_EVENTS` sets the size, and `LEISTER_SQL` names a command that is built already.

mod events;
mod flink;
mod queries;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use harness::measure::{Run, median_run, run};
use leister_core::time::Timestamp;

use flink::{Flink, result_of};
use queries::{Query, for_flink, for_leister};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const COMPARED_EVENTS: usize = 250_000;
const ROUNDS: usize = 3;
const BACKENDS: [&str; 2] = ["rocksdb", "hashmap"];

fn main() -> Result<()> {
    let root = Path::new(ROOT);
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    let (named, parts): (Vec<_>, Vec<_>) =
        arguments.iter().map(String::as_str).partition(|it| it.starts_with('q'));
    let wants = |part: &str| parts.is_empty() || parts.contains(&part);
    let numbers =
        (0..queries::COUNT).filter(|number| named.is_empty() || named.contains(&&*format!("q{number}")));
    let queries: Vec<Query> = numbers.map(|number| Query::read(root, number)).collect::<Result<_>>()?;
    let leister = command(root)?;
    let flink =
        ["compare", "rocksdb", "hashmap"].into_iter().any(wants).then(|| Flink::build(root)).transpose()?;
    if let Some(flink) = flink.as_ref().filter(|_| wants("compare")) {
        compare(&leister, flink, &queries, &input(COMPARED_EVENTS)?)?;
    }
    if parts == ["compare"] {
        return Ok(());
    }
    let events = std::env::var("NEXMARK_EVENTS").map_or(Ok(2_000_000), |count| count.parse())?;
    let input = input(events)?;
    let mut peers = Vec::new();
    for (backend, flink) in
        BACKENDS.into_iter().filter(|backend| wants(backend)).flat_map(|it| Some(it).zip(flink.as_ref()))
    {
        peers.push((backend, time_flink(flink, backend, &queries, &input)?));
    }
    println!("{events} events: Leister's whole process, and Flink's own account of its job in a warm JVM");
    let (mut ratios, mut peak) = (vec![Vec::new(); peers.len()], 0_f64);
    for (at, query) in queries.iter().enumerate() {
        let runs: Vec<Run> =
            (0..ROUNDS).map(|_| time_leister(&leister, query, &input)).collect::<Result<_>>()?;
        let ours = median_run(&runs);
        peak = peak.max(ours.peak_megabytes);
        print!(
            "q{:<2} {:5.2} s {:5.2} CPU s {:4.0} MB",
            query.number, ours.seconds, ours.cpu_seconds, ours.peak_megabytes
        );
        for ((backend, (seconds, _)), ratios) in peers.iter().zip(&mut ratios) {
            if let Some(seconds) = seconds[at] {
                ratios.push(seconds / ours.seconds);
                print!("   {backend} {seconds:6.2} s {:5.1} times", seconds / ours.seconds);
            }
        }
        println!();
    }
    for ((backend, (_, megabytes)), ratios) in peers.iter().zip(ratios) {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        let least = ratios.into_iter().fold(f64::INFINITY, f64::min);
        println!(
            "{backend}: a geometric mean of {mean:.2} times, at least {least:.2}; peaks of {peak:.0} MB against {megabytes:.0}"
        );
    }
    let empty = self::input(0)?;
    let starts: Vec<Run> =
        queries.iter().map(|query| time_leister(&leister, query, &empty)).collect::<Result<_>>()?;
    println!(
        "with no input, the slowest job takes {:.0} ms",
        starts.iter().map(|run| run.seconds).fold(0.0, f64::max) * 1e3
    );
    Ok(())
}

fn command(root: &Path) -> Result<PathBuf> {
    if let Some(built) = std::env::var_os("LEISTER_SQL") {
        return Ok(built.into());
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--release", "--package", "leister-sql", "--target-dir", "target"])
        .current_dir(root);
    ensure!(cargo.status()?.success(), "{cargo:?} failed");
    Ok(root.join("target/release/leister-sql"))
}

fn input(events: usize) -> Result<PathBuf> {
    let folder = Path::new(ROOT).join(format!("target/nexmark/{events}"));
    events::write(&folder, events).map(|()| folder)
}

fn job(scratch: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let path = scratch.join(format!("{name}.sql"));
    std::fs::write(&path, text)?;
    Ok(path)
}

fn time_leister(leister: &Path, query: &Query, input: &Path) -> Result<Run> {
    let scratch = tempfile::tempdir_in(input)?;
    let job = job(scratch.path(), "job", &for_leister(input, &query.insert(scratch.path())))?;
    run(Command::new(leister)
        .arg("run")
        .arg(job)
        .args(["--workers", "2", "--data-dir"])
        .arg(scratch.path().join("data")))
}

/// Each query's seconds, and the JVM's peak. One job more comes first, to warm it up.
fn time_flink(
    flink: &Flink,
    backend: &str,
    queries: &[Query],
    input: &Path,
) -> Result<(Vec<Option<f64>>, f64)> {
    let scratch = tempfile::tempdir_in(input)?;
    let write = |name: &str, query: &Query| {
        job(scratch.path(), name, &for_flink(input, &query.insert(scratch.path())))
    };
    let jobs = queries
        .iter()
        .map(|query| query.runs_on_flink().then(|| write(&format!("q{}", query.number), query)).transpose());
    let jobs: Vec<Option<PathBuf>> = jobs.collect::<Result<_>>()?;
    let warm_up = write("warm-up", &Query::read(Path::new(ROOT), 17)?)?;
    let megabytes = flink.run(
        backend,
        scratch.path(),
        &Vec::from_iter([warm_up].into_iter().chain(jobs.iter().flatten().cloned())),
    )?;
    let seconds = jobs.iter().map(|job| job.as_ref().map(|job| Ok(result_of(job)?.parse()?)).transpose());
    Ok((seconds.collect::<Result<_>>()?, megabytes))
}

fn compare(leister: &Path, flink: &Flink, queries: &[Query], input: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(input)?;
    let queries =
        Vec::from_iter(queries.iter().filter(|query| query.runs_on_flink() && query.certain_columns() > 0));
    let jobs = queries
        .iter()
        .map(|query| job(scratch.path(), &format!("q{}", query.number), &for_flink(input, &query.select)));
    let jobs: Vec<PathBuf> = jobs.collect::<Result<_>>()?;
    flink.run("hashmap", scratch.path(), &jobs)?;
    let mut wrong = Vec::new();
    for (query, theirs) in queries.into_iter().zip(jobs) {
        let ours = Command::new(leister)
            .arg("run")
            .arg(job(scratch.path(), "job", &for_leister(input, &query.select))?)
            .output()?;
        ensure!(ours.status.success(), "q{}: {}", query.number, String::from_utf8_lossy(&ours.stderr));
        let [ours, theirs] =
            [&ours.stdout[..], result_of(&theirs)?.as_bytes()].map(|csv| rows(csv, query.certain_columns()));
        let (ours, theirs) = (ours?, theirs?);
        let differing = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs);
        println!(
            "q{}: {} rows, and Flink {}; the first that differ: {differing:?}",
            query.number,
            ours.len(),
            theirs.len()
        );
        wrong.extend((ours != theirs || ours.is_empty()).then_some(query.number));
    }
    ensure!(wrong.is_empty(), "the results of these queries differ: {wrong:?}");
    Ok(())
}

/// Sorted, and with one spelling for times and numbers.
fn rows(csv: &[u8], columns: usize) -> Result<Vec<Vec<String>>> {
    let cell = |text: &str| {
        let time =
            format!("{}Z", text.trim_end_matches('Z')).parse::<Timestamp>().map(|time| time.to_string());
        time.or_else(|_| text.parse::<f64>().map(|number| number.to_string()))
            .unwrap_or_else(|_| text.to_owned())
    };
    let rows = csv::Reader::from_reader(csv)
        .into_records()
        .map(|row| Ok(row?.iter().take(columns).map(cell).collect()));
    let mut rows: Vec<Vec<String>> = rows.collect::<Result<_>>()?;
    rows.sort();
    Ok(rows)
}
