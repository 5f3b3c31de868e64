//! Keeps the watermarks that batches report.

use std::time::Duration;

use leister_dsl::__private::{Observed, WatermarkReport};

use super::{StateMetrics, WatermarkMetrics};
use crate::time::Timestamp;

/// By state, the uptime since which its watermark has been stuck where it is.
pub(super) struct Watermarks(Vec<Option<Duration>>);

impl Watermarks {
    pub fn new(states: usize) -> Self {
        Self(vec![None; states])
    }

    pub fn committed(&mut self, observed: &mut Observed, states: &mut [StateMetrics], now: Duration) {
        for report in observed.watermarks.drain(..) {
            let dues = observed.dues.iter().filter(|&&(node, _)| node == report.node);
            let due = dues.map(|&(_, due)| due).min();
            let is_stuck = report.holder_trails && due.is_some() && due <= report.latest;
            let (since, kept) = (&mut self.0[report.state], &mut states[report.state].watermark);
            let new = WatermarkMetrics { next_close: due.map(Timestamp::from_millis), ..of_report(report) };
            let has_stood = kept.as_ref().is_some_and(|old| old.time == new.time);
            *since = is_stuck.then(|| since.filter(|_| has_stood).unwrap_or(now));
            *kept = Some(new);
        }
    }

    pub fn fill_in(&self, states: &mut [StateMetrics], now: Duration) {
        for (state, since) in states.iter_mut().zip(&self.0) {
            if let Some(watermark) = &mut state.watermark {
                watermark.stuck_for = since.map(|since| now.saturating_sub(since));
            }
        }
    }
}

pub(crate) fn of_report(report: WatermarkReport) -> WatermarkMetrics {
    WatermarkMetrics {
        time: report.time.map(Timestamp::from_millis),
        latest: report.latest.map(Timestamp::from_millis),
        follows_clock: report.follows_clock,
        held_by: report.holder,
        idle_count: report.idle_count,
        idle: report.idle,
        ..WatermarkMetrics::default()
    }
}
