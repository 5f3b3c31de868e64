use std::time::Duration;

/// Small enough that a slow function does not time its first batch out.
const FIRST: usize = 4096;
const MAX_GROWTH: f64 = 64.0;

/// Sizes batches by time, so that a backlog gets large commits. A quiet stream never fills a batch anyway.
pub(super) struct Sizer {
    records: usize,
    most: usize,
    target: Duration,
}

impl Sizer {
    /// Each failure in a row starts smaller, which both cures a time-out and narrows in on a bad tuple.
    pub(super) fn new(most: usize, target: Duration, failures: u32) -> Self {
        Self { records: (FIRST >> (3 * failures.min(4))).min(most), most, target }
    }

    pub(super) fn records(&self) -> usize {
        self.records
    }

    /// A batch of `records` kept its slowest worker, or the store, busy for `took`.
    pub(super) fn learn(&mut self, records: u64, took: Duration) {
        let fitting = (records as f64 * self.target.div_duration_f64(took).min(MAX_GROWTH)) as usize;
        // A small batch is mostly overhead, so it says little about a large one unless it was too slow.
        self.records = if took > self.target { fitting.min(self.records) } else { fitting.max(self.records) };
        self.records = self.records.clamp(1, self.most);
    }
}
