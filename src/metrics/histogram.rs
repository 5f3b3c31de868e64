use std::time::Duration;

use serde::Serialize;

/// Upper bounds of the buckets, in microseconds.
const BOUNDS: [u64; 18] = [
    50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 30_000_000,
];

/// Durations, counted in fixed buckets from 50 µs to 30 s.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Histogram {
    counts: [u64; BOUNDS.len() + 1],
    sum: Duration,
}

impl Histogram {
    pub(crate) fn record(&mut self, duration: Duration) {
        self.counts[BOUNDS.partition_point(|&bound| Duration::from_micros(bound) < duration)] += 1;
        self.sum += duration;
    }

    /// How many durations were recorded.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// Each bucket's upper bound and its own count. The last bound is [`Duration::MAX`].
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        BOUNDS.into_iter().map(Duration::from_micros).chain([Duration::MAX]).zip(self.counts)
    }
}
