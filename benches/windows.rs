//! Memory and disk over ten times as many windows, as ratios. Both should stay near 1.
//!
//! `cargo bench --bench windows [-- WINDOWS]`. Each run is a process of its own, so that its peak memory is too.
//! The peak is read from `/proc`, so this needs Linux.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use leister::prelude::*;
use leister::time::{EventTime, Timestamp, Windows};

const KEYS: i64 = 1000;
const WINDOW_MILLIS: i64 = 1000;
const KINDS: [&str; 4] = ["tumbling", "sliding", "session", "count"];

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [kind, windows] = &args[..] {
        let (memory, disk) = run(kind, windows.parse()?)?;
        println!("{memory} {disk}");
        return Ok(());
    }
    let windows: i64 = args.first().map_or(Ok(2000), |windows| windows.parse())?;
    println!("{KEYS} keys, {windows} and {} windows each", 10 * windows);
    for kind in KINDS {
        let (memory, disk) = in_a_process(kind, windows)?;
        let (more_memory, more_disk) = in_a_process(kind, 10 * windows)?;
        println!(
            "{kind:8}  memory {memory:.1} -> {more_memory:.1} MiB, x{:.2}  disk {disk:.1} -> {more_disk:.1} MiB, x{:.2}",
            more_memory / memory,
            more_disk / disk
        );
    }
    Ok(())
}

/// The peaks of memory and disk, in MiB.
fn in_a_process(kind: &str, windows: i64) -> anyhow::Result<(f64, f64)> {
    let done = Command::new(std::env::current_exe()?).args([kind, &windows.to_string()]).output()?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    let printed = String::from_utf8(done.stdout)?;
    let (memory, disk) = printed.trim().split_once(' ').context("the run printed no figures")?;
    let mebibytes = |bytes: &str| bytes.parse::<f64>().map(|bytes| bytes / f64::from(1 << 20));
    Ok((mebibytes(memory)?, mebibytes(disk)?))
}

/// Gives every key one tuple in each window, and returns the peaks of memory and disk in bytes.
fn run(kind: &str, windows: i64) -> anyhow::Result<(u64, u64)> {
    let length = Duration::from_millis(WINDOW_MILLIS as u64);
    let (cut, per_key) = match kind {
        "tumbling" => (Windows::tumbling(length), windows),
        "sliding" => (Windows::sliding(5 * length, length), windows + 4),
        "count" => (Windows::count(2), (windows + 1) / 2),
        _ => (Windows::session(length / 2), windows),
    };
    let topology = Topology::new("windows");
    let (spout, pusher) = PushSpout::<i64>::bounded(64);
    let tuples =
        topology.new_stream("windows", spout).flat_map(|window| (0..KEYS).map(move |key| (key, window)));
    let (tuples, _) = tuples.event_time(EventTime::lateness(length), |&(_, window)| {
        Timestamp::from_millis(window * WINDOW_MILLIS)
    });
    let mut keyed = tuples.group_by(|&(key, _)| key);
    if kind == "count" {
        keyed = keyed.in_order("waiting", Opaque::embedded()).0;
    }
    let counts = keyed.window("counts", Opaque::embedded(), cut, Count);
    let closed = counts.closed.persistent_aggregate("closed", Opaque::embedded(), Count);

    let folder = tempfile::tempdir()?;
    let running = topology.start(Config::new().data_dir(folder.path()).workers(2).batch_records(16))?;
    let mut disk = 0;
    for window in 0..windows {
        drop(pusher.send(window));
        if window % 16 == 0 {
            disk = disk.max(bytes_in(folder.path()));
        }
    }
    drop(pusher);
    running.client().drained().wait()?;
    let results = running.client().get(&closed, ()).wait()?.value;
    ensure!(results == Some((KEYS * per_key) as u64), "{results:?} windows closed");
    running.shutdown()?;
    Ok((peak_memory()?, disk))
}

/// A file that the store deletes meanwhile counts as empty.
fn bytes_in(folder: &Path) -> u64 {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => bytes_in(&entry.path()),
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    };
    entries.map(size).sum()
}

fn peak_memory() -> anyhow::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak is reported")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
}
