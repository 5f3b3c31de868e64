//! Word count from S3 on loopback. It prints the tables of `docs/lake.md`, and needs `connectors/s3/install`.
//!
//! With `small`, it only shows that it runs.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, ensure};
use harness::corpus::{Corpus, ZIPF};
use harness::measure::{self, Run, median, median_run};
use harness::s3::use_endpoint;
use harness::seaweedfs::SeaweedFs;
use leister::lake::{S3, Storage};

const CACHE: &str = env!("CARGO_TARGET_TMPDIR");

/// The download goes as Amazon's command does it: ten ranges of 8 MiB at a time.
const CONNECTIONS: usize = 10;
const RANGE: u64 = 8 << 20;

/// How often the smaller object holds the corpus. That fills the batches in flight.
const COPIES: usize = 3;

fn main() -> anyhow::Result<()> {
    let is_small = std::env::args().any(|arg| arg == "small");
    let (corpus, runs) = if is_small { (Corpus { lines: 2000, ..ZIPF }, 1) } else { (ZIPF, 5) };
    let mut text = Vec::new();
    for file in corpus.folder(CACHE)?.read_dir()? {
        text.extend(fs::read(file?.path())?);
    }
    let server = SeaweedFs::start();
    let s3 = S3::new().endpoint(&server.endpoint()).allow_http().keys("dummy", "dummy");
    let place = s3.place("s3://bucket/")?;
    let storage = &**place.storage();
    let megabytes = upload(storage, "one", &text, COPIES)?;
    upload(storage, "ten", &text, 10 * COPIES)?;
    // A child's peak memory counts what its parent held when it started.
    drop(text);
    let from_s3 = |key: &str| count(&format!("s3://bucket/{key}"), &server);

    let (mut direct, mut downloads, mut totals) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..runs {
        let folder = tempfile::tempdir_in(CACHE)?;
        let (file, began) = (folder.path().join("one.txt"), Instant::now());
        download(storage, "one", &file)?;
        let seconds = began.elapsed().as_secs_f64();
        let (local, streamed) = (count(&file.to_string_lossy(), &server)?, from_s3("one")?);
        ensure!(streamed.digest == local.digest, "the counts from S3 differ from the local ones");
        downloads.push(seconds);
        totals.push(seconds + local.seconds);
        direct.push(streamed);
    }
    let (one, total) = (median_run(&direct), median(totals));
    println!("| Word count of {megabytes:.0} MB | Seconds | Speed |\n|---|---|---|");
    println!("| A download ({:.2} s), and then a local run | {total:.2} | 1.00 |", median(downloads));
    println!("| From S3 | {:.2} | {:.2} |\n", one.seconds, total / one.seconds);

    let larger = (0..runs.min(3)).map(|_| from_s3("ten")).collect::<anyhow::Result<Vec<_>>>()?;
    let tenfold = direct[0].stdout.lines().take(100).map(|row| format!("{row}0"));
    ensure!(larger[0].stdout.lines().take(100).eq(tenfold), "the larger object's counts are not tenfold");
    let ten = median_run(&larger).peak_megabytes;
    println!("| Object, MB | Peak memory, MB | Ratio |\n|---|---|---|");
    println!("| {megabytes:.0} | {:.0} | 1.00 |", one.peak_megabytes);
    println!("| {:.0} | {ten:.0} | {:.2} |", 10.0 * megabytes, ten / one.peak_megabytes);
    Ok(())
}

fn count(input: &str, server: &SeaweedFs) -> anyhow::Result<Run> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_leister"));
    measure::run(use_endpoint(command.args(["wordcount", input]), server.address))
}

/// Gives the object's size in megabytes.
fn upload(storage: &dyn Storage, key: &str, text: &[u8], copies: usize) -> anyhow::Result<f64> {
    let mut upload = storage.upload(key, "unused")?;
    (0..copies).try_for_each(|_| upload.write(text))?;
    storage.show(key, &upload.seal()?)?;
    Ok((copies * text.len()) as f64 / 1e6)
}

fn download(storage: &dyn Storage, key: &str, to: &Path) -> anyhow::Result<()> {
    let object = storage.head(key)?.context("the object is missing")?;
    let (file, next) = (File::create(to)?, AtomicU64::new(0));
    let work = || {
        for start in
            std::iter::repeat_with(|| next.fetch_add(RANGE, Relaxed)).take_while(|&at| at < object.size)
        {
            let bytes = storage.read(&object, start..object.size.min(start + RANGE))?;
            file.write_all_at(&bytes.context("the object has changed")?, start)?;
        }
        anyhow::Ok(())
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..CONNECTIONS).map(|_| scope.spawn(work)));
        threads.into_iter().try_for_each(|thread| thread.join().ok().context("a download has panicked")?)
    })
}
