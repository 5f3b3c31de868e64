//! The jobs as loops on two threads. They store nothing, and rely on the events being in time order.

use std::collections::HashMap;
use std::io::BufRead;

use crate::events::{Event, MINUTE};
use crate::job::{Digest, GAP, Job, SLIDING_MINUTES, checksum};

/// Each key's runs of `(first time, last time, sum)`: minutes, sessions, or one run for totals.
type Runs = HashMap<String, Vec<(i64, i64, i64)>>;

fn add(runs: &mut Vec<(i64, i64, i64)>, run: (i64, i64, i64), gap: i64) {
    match runs.last_mut() {
        Some(last) if run.0 - last.1 < gap => *last = (last.0, run.1, last.2 + run.2),
        _ => runs.push(run),
    }
}

pub fn run(job: Job, folder: &str) -> anyhow::Result<Digest> {
    let mut files: Vec<_> = std::fs::read_dir(folder)?.map(|entry| entry.expect("a file").path()).collect();
    files.sort();
    let gap = if job == Job::Sessions { GAP } else { 1 };
    let read = |files: &[std::path::PathBuf]| {
        let (mut table, mut line) = (Runs::new(), String::new());
        for file in files {
            let mut file =
                std::io::BufReader::with_capacity(1 << 16, std::fs::File::open(file).expect("a file"));
            while file.read_line(&mut line).expect("text") > 0 {
                let event: Event = serde_json::from_str(&line).expect("an event");
                let (key, time) = match job {
                    Job::Totals => (event.url, 0),
                    Job::Sessions => (event.user, event.time),
                    _ => (event.url, event.time / MINUTE),
                };
                add(table.entry(key).or_default(), (time, time, event.amount), gap);
                line.clear();
            }
        }
        table
    };
    let (early, late) = files.split_at(files.len() / 2);
    let (mut table, rest) = std::thread::scope(|scope| {
        let rest = scope.spawn(|| read(late));
        (read(early), rest.join().expect("no panic"))
    });
    for (key, runs) in rest {
        let known = table.entry(key).or_default();
        runs.into_iter().for_each(|run| add(known, run, gap));
    }
    let mut digest = (0, 0);
    let mut row = |sum: i64| digest = (digest.0 + 1, digest.1 + checksum(sum));
    for runs in table.values() {
        if job != Job::Sliding {
            runs.iter().for_each(|run| row(run.2));
            continue;
        }
        let (mut entered, mut left, mut sum, mut minute) = (0, 0, 0, runs[0].0);
        while left < runs.len() {
            if entered == left {
                minute = runs[entered].0;
            }
            if entered < runs.len() && runs[entered].0 == minute {
                (sum, entered) = (sum + runs[entered].2, entered + 1);
            }
            row(sum);
            if runs[left].0 == minute + 1 - SLIDING_MINUTES {
                (sum, left) = (sum - runs[left].2, left + 1);
            }
            minute += 1;
        }
    }
    Ok(digest)
}
