//! The progress bar.

use std::io::{IsTerminal, stderr, stdout};
use std::time::Duration;

use crate::Client;
use crate::metrics::{Metrics, SpoutMetrics};
use indicatif::{ProgressBar, ProgressStyle};

use super::output::TERMINAL;

const REDRAW: Duration = Duration::from_millis(100);

/// Shows progress until it is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    /// Shows nothing unless standard error is a terminal, and one that no sink prints its rows on.
    pub fn show(client: Client) -> Option<Self> {
        let is_taken = leister_files::has_stdout_sink() && stdout().is_terminal();
        let bar = (stderr().is_terminal() && !is_taken).then(|| TERMINAL.add(ProgressBar::no_length()))?;
        let style = |template| ProgressStyle::with_template(template).expect("the template is well formed");
        let sized = style("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
        let endless = style("{spinner} {bytes}, {bytes_per_sec}");
        let counted = style("{spinner} {human_pos} records");
        let progress = Self(bar.clone());
        std::thread::spawn(move || {
            while !bar.is_finished() {
                let metrics = client.metrics();
                let read = total(&metrics, |spout| spout.bytes);
                match bytes_left(&metrics) {
                    _ if read == 0 => bar.set_style(counted.clone()),
                    Some(left) => {
                        bar.set_length(bar.length().unwrap_or(0).max(read + left));
                        bar.set_style(sized.clone());
                    }
                    None => bar.set_style(endless.clone()),
                }
                bar.set_position(if read == 0 { total(&metrics, |spout| spout.records) } else { read });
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

fn total(metrics: &Metrics, figure: fn(&SpoutMetrics) -> u64) -> u64 {
    metrics.spouts.iter().map(figure).sum()
}

/// Known if every spout reads files.
fn bytes_left(metrics: &Metrics) -> Option<u64> {
    metrics.spouts.iter().map(|spout| spout.backlog).sum()
}
