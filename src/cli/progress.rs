//! The progress bar.

use std::io::{IsTerminal, stderr, stdout};
use std::time::Duration;

use crate::Client;
use crate::metrics::Metrics;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};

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
        let sized = style("{wide_bar} {percent}%, {msg}, {eta} left");
        let endless = style("{spinner} {msg}");
        bar.set_style(endless.clone());
        let progress = Self(bar.clone());
        std::thread::spawn(move || {
            while !bar.is_finished() {
                let metrics = client.metrics();
                // Spouts count their backlogs in different units, so the bar shows only how far those have shrunk.
                let left: Option<u64> = metrics.spouts.iter().map(|spout| spout.backlog).sum();
                let most = bar.length().max(left).unwrap_or(0);
                bar.set_style(if left.is_some() && most > 0 { &sized } else { &endless }.clone());
                bar.set_length(most);
                bar.set_position(most - left.unwrap_or(most));
                bar.set_message(amount_read(&metrics));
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

fn amount_read(metrics: &Metrics) -> String {
    let per_second = |amount| (amount as f64 / metrics.uptime.as_secs_f64()) as u64;
    let records = metrics.spouts.iter().map(|spout| spout.records).sum();
    match metrics.spouts.iter().map(|spout| spout.bytes).sum() {
        0 => format!("{} records, {}/s", HumanCount(records), HumanCount(per_second(records))),
        bytes => format!("{}, {}/s", HumanBytes(bytes), HumanBytes(per_second(bytes))),
    }
}
