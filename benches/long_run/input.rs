//! Copies the events to the jobs' input bit by bit, day after day, with no regard for the ends of lines.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

pub const PAUSE: Duration = Duration::from_millis(500);

/// The files that are not yet whole, by stream.
pub struct Input(Vec<VecDeque<Day>>);

struct Day {
    from: File,
    to: PathBuf,
    /// The run's progress at its first byte, and at its last.
    span: (f64, f64),
}

/// By date.
pub fn files(events: &Path, stream: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(events.join(stream))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

impl Input {
    pub fn new(events: &Path, folder: &Path) -> Result<Self> {
        let mut streams = Vec::new();
        for stream in ["views", "orders", "payments", "rates"] {
            fs::create_dir_all(folder.join(stream))?;
            let files = files(events, stream)?;
            let start = |day: usize| day as f64 / files.len() as f64;
            let day = |(day, path): (usize, &PathBuf)| {
                let to = folder.join(path.strip_prefix(events)?);
                Ok(Day { from: File::open(path)?, to, span: (start(day), start(day + 1)) })
            };
            streams.push(files.iter().enumerate().map(day).collect::<Result<_>>()?);
        }
        fs::copy(events.join("customers.csv"), folder.join("customers.csv"))?;
        Ok(Self(streams))
    }

    pub fn append(&mut self, progress: f64) -> Result<()> {
        for days in &mut self.0 {
            while let Some(Day { from, to, span: (start, end) }) = days.front_mut() {
                let share = (progress - *start) / (*end - *start);
                let due = (share * from.metadata()?.len() as f64) as u64;
                let more = due.saturating_sub(from.stream_position()?);
                io::copy(&mut from.take(more), &mut File::options().append(true).create(true).open(to)?)?;
                if share < 1.0 {
                    break;
                }
                days.pop_front();
            }
        }
        Ok(())
    }
}
