//! Timing a whole process, from its start to its exit.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use wait4::Wait4;
use xxhash_rust::xxh3::Xxh3;

#[derive(Clone, Debug)]
pub struct Run {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
    /// The first 64 KiB of the output.
    pub stdout: String,
    /// A hash of all of it.
    pub digest: u64,
}

pub fn run(command: &mut Command) -> anyhow::Result<Run> {
    run_allowing(command, 0)
}

/// For a command that may also end with this status.
pub fn run_allowing(command: &mut Command, status: i32) -> anyhow::Result<Run> {
    let began = Instant::now();
    let errors = tempfile::NamedTempFile::new()?;
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.reopen()?).spawn()?;
    let mut pipe = child.stdout.take().context("no pipe")?;
    let mut first = Vec::new();
    let mut hash = Xxh3::new();
    pipe.by_ref().take(1 << 16).read_to_end(&mut first)?;
    std::io::copy(&mut first.chain(pipe), &mut hash)?;
    let ended = child.wait4()?;
    let seconds = began.elapsed().as_secs_f64();
    let is_allowed = ended.status.success() || ended.status.code() == Some(status);
    ensure!(is_allowed, "{command:?} failed: {}", std::fs::read_to_string(errors.path())?);
    let cpu_seconds = (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
    Ok(Run {
        seconds,
        cpu_seconds,
        peak_megabytes: ended.rusage.maxrss as f64 / 1e6,
        stdout: String::from_utf8_lossy(&first).into_owned(),
        digest: hash.digest(),
    })
}

/// The median of each figure by itself.
pub fn median_run(runs: &[Run]) -> Run {
    let median = |figure: fn(&Run) -> f64| median(runs.iter().map(figure).collect());
    Run {
        seconds: median(|run| run.seconds),
        cpu_seconds: median(|run| run.cpu_seconds),
        peak_megabytes: median(|run| run.peak_megabytes),
        stdout: String::new(),
        digest: 0,
    }
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn folder_megabytes(folder: &Path) -> anyhow::Result<f64> {
    let size = |path: &Path| -> anyhow::Result<f64> {
        if path.is_dir() { folder_megabytes(path) } else { Ok(path.metadata()?.len() as f64 / 1e6) }
    };
    std::fs::read_dir(folder)?.try_fold(0.0, |total, entry| Ok(total + size(&entry?.path())?))
}
