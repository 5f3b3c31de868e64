//! How a restore grows with the state, and the checkpoints with the commits.

use std::path::Path;
use std::time::Instant;

use anyhow::ensure;
use harness::measure::median;
use leister::prelude::*;

use crate::support::Numbers;

pub fn restore(shrink: usize) -> anyhow::Result<()> {
    println!("| Keys | MB kept | Seconds to start on an empty disk | Ratio |\n|---|---|---|---|");
    let mut first = None;
    for keys in [1_000_000, 10_000_000].map(|keys| keys / shrink as u64) {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let kept = dir.path().join("kept");
        let mut seconds = Vec::new();
        // The first run writes each key twice, and the others find no more input.
        for run in 0..4 {
            let topology = Topology::new("restore");
            let numbers = topology
                .new_stream("numbers", Numbers::up_to(2 * keys))
                .group_by(move |number| number % keys);
            let counts = numbers.persistent_aggregate("counts", Opaque::with_log(), Count);
            let config = Config::new()
                .checkpoints(kept.display().to_string())
                .data_dir(dir.path().join(run.to_string()));
            let began = Instant::now();
            let running = topology.start(config.workers(2))?;
            if run == 0 {
                running.client().drained().wait()?;
            }
            ensure!(running.client().get(&counts, keys / 2).wait()?.value == Some(2), "a count differs");
            seconds.push(began.elapsed().as_secs_f64());
            running.wait()?;
        }
        let seconds = median(seconds.split_off(1));
        let megabytes = objects_and_bytes(&kept).1 as f64 / 1e6;
        println!(
            "| {keys} | {megabytes:.0} | {seconds:.2} | {:.1} |",
            seconds / *first.get_or_insert(seconds)
        );
    }
    Ok(())
}

/// What is kept rises and falls with each snapshot, so this takes the most over a stretch of commits.
pub fn growth(shrink: usize) -> anyhow::Result<()> {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let topology = Topology::new("growth");
    let (spout, pusher) = PushSpout::<u64>::bounded(1);
    let keys = topology
        .new_stream("commits", spout)
        .flat_map(|commit| (0..100).map(move |key| (commit * 100 + key) % 10_000));
    keys.group_by(|key| *key).persistent_aggregate("counts", Opaque::with_log(), Count);
    let running = topology.start(Config::new().checkpoints(dir.path().display().to_string()).workers(1))?;

    println!("| Commits | Most objects | Most kB |\n|---|---|---|");
    let stretch = 2000 / shrink.min(20) as u64;
    let mut most = (0, 0);
    for commit in 1..=10 * stretch {
        pusher.send(commit).wait()?;
        if (commit <= stretch || commit > 9 * stretch) && commit.is_multiple_of(10) {
            let (objects, bytes) = objects_and_bytes(dir.path());
            most = (most.0.max(objects), most.1.max(bytes));
        }
        if commit == stretch || commit == 10 * stretch {
            let (objects, bytes) = std::mem::take(&mut most);
            println!("| {commit} | {objects} | {} |", bytes / 1000);
        }
    }
    Ok(running.shutdown()?)
}

/// Files may go while they are counted.
fn objects_and_bytes(path: &Path) -> (u64, u64) {
    match std::fs::read_dir(path) {
        Ok(entries) => entries
            .flatten()
            .map(|it| objects_and_bytes(&it.path()))
            .fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1)),
        Err(_) => path.metadata().map_or((0, 0), |file| (1, file.len())),
    }
}
