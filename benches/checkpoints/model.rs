//! What one commit costs with a few processes, and a straight line from there to many.

use anyhow::Context;
use harness::corpus::{Corpus, ZIPF};
use harness::s3::MockS3;

use crate::wordcount::{Place, count};

/// Of a commit in the estimate: a follower's put and then the coordinator's, at 50 ms each.
const ROUND_TRIPS: f64 = 0.1;

/// Puts and listings, which S3 prices alike; other requests; kB put; and milliseconds of the coordinator's CPU.
type Costs = [f64; 4];

fn measure(processes: usize, shrink: usize) -> anyhow::Result<Costs> {
    let input = Corpus { lines: 40_000 / shrink.min(20), ..ZIPF }.folder(env!("CARGO_TARGET_TMPDIR"))?;
    let s3 = MockS3::start();
    // Batches are so small that their fixed costs are all.
    let runs = count(&input, Place::S3(&s3), processes, &["--workers", "1", "--batch-lines", "8"])?;
    let requests = s3.requests();
    let bucket = s3.bucket.lock().expect("no panic");
    let entries = bucket.objects.keys().filter_map(|key| key.strip_prefix("log/")?.parse::<u32>().ok());
    let commits = f64::from(entries.max().context("there is no log")?);
    let totals = [
        (requests.puts + requests.lists) as f64,
        (requests.gets + requests.deletes) as f64,
        requests.bytes_put as f64 / 1e3,
        runs[0].cpu_seconds * 1e3,
    ];
    Ok(totals.map(|total| total / commits))
}

pub fn model(shrink: usize) -> anyhow::Result<()> {
    let [one, two, four] = [measure(1, shrink)?, measure(2, shrink)?, measure(4, shrink)?];
    let line = |processes: f64| -> Costs {
        std::array::from_fn(|cost| four[cost] + (four[cost] - two[cost]).max(0.0) / 2.0 * (processes - 4.0))
    };
    println!(
        "| Processes | Puts and listings | Other requests | kB put | Coordinator's CPU, ms | Commits a second, at most \
         | Puts and listings an hour, at most |\n|---|---|---|---|---|---|---|"
    );
    let rows =
        [("1", one), ("2", two), ("4", four), ("8, an estimate", line(8.0)), ("64, an estimate", line(64.0))];
    for (row, (name, [puts, others, kilobytes, cpu])) in rows.into_iter().enumerate() {
        // One process makes only the second put.
        let rate = 1.0 / (if row == 0 { ROUND_TRIPS / 2.0 } else { ROUND_TRIPS } + cpu / 1e3);
        let hourly = puts * rate * 3600.0;
        println!(
            "| {name} | {puts:.2} | {others:.2} | {kilobytes:.1} | {cpu:.1} | {rate:.1} | {hourly:.0} |"
        );
    }
    Ok(())
}
