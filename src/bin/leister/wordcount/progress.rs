//! The progress bar and the summary.

use std::io::{IsTerminal, stderr};
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use leister::Client;
use leister::metrics::{Metrics, SpoutMetrics};

use super::names::FILES;
use crate::output::TERMINAL;

const REDRAW: Duration = Duration::from_millis(100);

/// Shows progress until it is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    /// Shows nothing unless standard error is a terminal.
    pub fn show(client: Client) -> Option<Self> {
        let bar = stderr().is_terminal().then(|| TERMINAL.add(ProgressBar::no_length()))?;
        let style = |template| ProgressStyle::with_template(template).expect("the template is well formed");
        let sized = style("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
        let endless = style("{spinner} {bytes}, {bytes_per_sec}");
        let progress = Self(bar.clone());
        std::thread::spawn(move || {
            while !bar.is_finished() {
                let metrics = client.metrics();
                let read = total(&metrics, |spout| spout.bytes);
                match &metrics.spouts[..] {
                    [SpoutMetrics { name, backlog: Some(left), .. }] if name == FILES => {
                        bar.set_length(bar.length().unwrap_or(0).max(read + left));
                        bar.set_style(sized.clone());
                    }
                    _ => bar.set_style(endless.clone()),
                }
                bar.set_position(read);
                std::thread::sleep(REDRAW);
            }
        });
        Some(progress)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// What this run has done, on one line.
pub fn summary(metrics: &Metrics, skipped: u64) -> String {
    let lines = HumanCount(total(metrics, |spout| spout.records));
    let bytes = HumanBytes(total(metrics, |spout| spout.bytes));
    let words = HumanCount(metrics.states.iter().map(|state| state.keys).sum());
    let seconds = metrics.uptime.as_secs_f64();
    let txid = metrics.committed;
    let skipped = if skipped > 0 { format!(", skipped {}", HumanCount(skipped)) } else { String::new() };
    format!("read {lines} lines ({bytes}) in {seconds:.2} s{skipped}; {words} distinct words at txid {txid}")
}

fn total(metrics: &Metrics, figure: fn(&SpoutMetrics) -> u64) -> u64 {
    metrics.spouts.iter().map(figure).sum()
}
