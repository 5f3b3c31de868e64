//! Chooses the size of batches from what the last ones cost.
//!
//! Each step of a batch is taken to cost a fixed time, such as a trip to the store, plus a time for each record. Only
//! the second part shrinks with the batch, so only that part is held to `batch_time`. Where the fixed part is large,
//! batches grow until they spread it.

use std::collections::VecDeque;
use std::time::Duration;

use leister_dsl::__private::FAN_OUT_BYTES;

use crate::config::Settings;

/// Small enough that a slow function does not time its first batch out.
const FIRST: usize = 4096;
const MAX_GROWTH: f64 = 64.0;
/// Records may take this many times the fixed cost, which is then a fifth of the whole.
const SPREAD: f64 = 4.0;
/// But they may not take more than this share of `batch_timeout`.
const TIMEOUT_SHARE: f64 = 0.125;
/// The fixed cost is estimated only from two batches whose sizes differ by at least this factor.
const APART: f64 = 1.5;
/// A batch's changes may take this much memory, however small the cache is.
const LEAST_MEMORY: usize = 24 << 20;

/// Memory makes no batch smaller than this, since its changes may not depend on its size.
const LEAST_FOR_MEMORY: f64 = 8192.0;

const SAMPLES: usize = 32;
/// How many samples count as recent: a few more than there are batches in flight.
const RECENT: usize = 7;

/// What a batch goes through.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Process,
    Commit,
    Publish,
}

/// Sizes batches by time, so that a backlog gets large commits. A quiet stream never fills a batch anyway.
pub(super) struct Sizer {
    records: usize,
    most: usize,
    /// In seconds, as all times here.
    target: f64,
    longest: f64,
    /// What one batch may take, and how many records last came to that.
    memory: usize,
    fit_memory: f64,
    /// By [`Step`].
    costs: [Cost; 3],
}

#[derive(Clone, Copy)]
struct Sample {
    records: f64,
    time: f64,
}

#[derive(Default)]
struct Cost {
    /// Whether it goes by the least of its estimates, and not their median.
    cautious: bool,
    /// Newest first.
    samples: VecDeque<Sample>,
    /// Of the fixed cost, each from two samples. Newest first.
    estimates: VecDeque<f64>,
    /// The model is trusted up to this multiple of the newest sample's size.
    reach: f64,
}

impl Sizer {
    /// Each failure in a row starts smaller, which both cures a time-out and narrows in on a bad tuple.
    pub(super) fn new(settings: &Settings, failures: u32) -> Self {
        Self {
            records: (FIRST >> (3 * failures.min(4))).min(settings.batch_records),
            most: settings.batch_records,
            target: settings.batch_time.as_secs_f64(),
            longest: settings.batch_timeout.as_secs_f64() * TIMEOUT_SHARE,
            memory: (settings.cache_bytes.saturating_mul(settings.processes) / settings.max_pending)
                .max(LEAST_MEMORY),
            fit_memory: f64::INFINITY,
            // Processing seldom has a fixed cost, and must not time out.
            costs: [true, false, false].map(|cautious| Cost { cautious, ..Cost::default() }),
        }
    }

    pub(super) fn records(&self) -> usize {
        self.records
    }

    /// Whether a batch of so many records was cut short by a size that is still being found.
    pub(super) fn is_trial(&self, records: u64) -> bool {
        let tried = self.costs[Step::Process as usize].samples.front().map_or(0.0, |sample| sample.records);
        self.records < self.most && records >= self.records as u64 && self.records as f64 > APART * tried
    }

    /// Notes that a step took `took` for so many records.
    pub(super) fn learn(&mut self, step: Step, records: u64, took: Duration) {
        if records > 0 {
            self.costs[step as usize].learn(Sample { records: records as f64, time: took.as_secs_f64() });
        }
    }

    /// Notes the memory that a batch held, and what its records fanned out to on one worker.
    pub(super) fn learn_memory(&mut self, records: u64, bytes: usize, fan_out_bytes: usize) {
        if records > 0 {
            let fit = |room: usize, bytes: usize| records as f64 * room as f64 / bytes as f64;
            self.fit_memory =
                fit(self.memory, bytes).max(LEAST_FOR_MEMORY).min(fit(FAN_OUT_BYTES, fan_out_bytes));
        }
    }

    /// Chooses the largest size that every step allows.
    pub(super) fn resize(&mut self) {
        let fixed = self.costs.iter().filter_map(Cost::fixed).fold(0.0, f64::max);
        let budget = self.target.max((SPREAD * fixed).min(self.longest));
        let allowed = self.costs.iter().filter_map(|cost| cost.allows(budget, self.records as f64));
        if let Some(records) = allowed.reduce(f64::min) {
            self.records = (records.min(self.fit_memory) as usize).clamp(1, self.most);
        }
    }
}

impl Cost {
    fn learn(&mut self, new: Sample) {
        let ratio = |old: &Sample| (old.records / new.records).max(new.records / old.records);
        // The closer two samples are in size, the more noise distorts the line through them.
        let recent = self.samples.iter().take(RECENT).max_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        let other = recent.into_iter().chain(&self.samples).find(|old| ratio(old) >= APART);
        self.reach = other.map_or(2.0, |old| ratio(old).powi(2));
        if let Some(old) = other {
            let per_record = (new.time - old.time) / (new.records - old.records);
            self.estimates.push_front((new.time - per_record.max(0.0) * new.records).max(0.0));
            self.estimates.truncate(RECENT);
        }
        self.samples.push_front(new);
        self.samples.truncate(SAMPLES);
    }

    /// `None` until batches of two sizes have been seen. One stall, or one odd pair, does not move it.
    fn fixed(&self) -> Option<f64> {
        let mut estimates = Vec::from(self.estimates.clone());
        estimates.sort_unstable_by(f64::total_cmp);
        let estimate =
            *estimates.get(if self.cautious { 0 } else { estimates.len().saturating_sub(1) / 2 })?;
        Some(self.samples.iter().take(2).map(|sample| sample.time).fold(estimate, f64::min))
    }

    /// The most records whose own cost is within `budget`.
    fn allows(&self, budget: f64, current: f64) -> Option<f64> {
        let &Sample { records, time } = self.samples.front()?;
        let fixed = self.fixed();
        let variable = time - fixed.unwrap_or(0.0);
        if fixed.is_none() && time * APART > budget {
            // Only a batch of another size can show whether a smaller one helps.
            return Some(if records < 2.0 { 2.0 } else { records * (budget / time).min(0.5) });
        }
        let growth = (budget / variable).min(self.reach.max(budget / time)).min(MAX_GROWTH);
        // A small batch says little about a large one unless it was too slow.
        Some(if variable > budget { records * growth } else { current.max(records * growth) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A fixed cost and a cost for each record, in seconds.
    type Line = (f64, f64);

    const FREE: Line = (0.0, 0.0);

    /// Runs a backlog with four batches in flight, and gives their sizes. Times vary by up to `noise`.
    fn sizes(seed: u64, noise: f64, steps: impl Fn(usize) -> [Line; 3]) -> Vec<usize> {
        let mut sizer = Sizer::new(&Settings::default(), 0);
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut sizes = vec![sizer.records(); 4];
        for batch in 0..120 {
            let records = sizes[batch];
            for (step, line) in [Step::Process, Step::Commit, Step::Publish].into_iter().zip(steps(batch)) {
                let time = (line.0 + line.1 * records as f64) * (1.0 + noise * (2.0 * rng.f64() - 1.0));
                sizer.learn(step, records as u64, Duration::from_secs_f64(time));
            }
            sizer.resize();
            sizes.push(sizer.records());
        }
        sizes
    }

    fn mean(sizes: &[usize]) -> f64 {
        sizes.iter().sum::<usize>() as f64 / sizes.len() as f64
    }

    #[test]
    fn batches_reach_their_limit_where_only_the_trip_to_the_store_costs() {
        for delay in [0.04, 0.19, 0.3, 0.7, 5.0, 20.0] {
            for steps in [[(delay, 0.0), FREE, FREE], [FREE, (delay, 0.0), FREE], [FREE, FREE, (delay, 0.0)]]
            {
                let sizes = sizes(0, 0.0, |_| steps);
                assert!(sizes[30..].iter().all(|&size| size == 1 << 24), "{delay} s: {sizes:?}");
            }
        }
    }

    #[test]
    fn a_slow_store_is_spread_over_records_that_take_longer_than_it() {
        for seed in 0..50 {
            let sizes = sizes(seed, 0.3, |_| [(0.0, 1e-6), (0.7, 1e-8), FREE]);
            assert!((1e6..4e6).contains(&mean(&sizes[40..])), "seed {seed}: {sizes:?}");
        }
    }

    #[test]
    fn a_cost_for_each_record_is_held_to_the_target() {
        for per_record in [1e-7, 1e-5, 1e-3, 1e-2] {
            for steps in [[(0.0, per_record), (0.002, 0.0), FREE], [FREE, (0.002, per_record), FREE]] {
                for size in &sizes(0, 0.0, |_| steps)[30..] {
                    let time = *size as f64 * per_record;
                    assert!((0.18..0.21).contains(&time), "{size} records at {per_record} s");
                }
            }
        }
    }

    #[test]
    fn noise_is_not_taken_for_a_fixed_cost() {
        for seed in 0..50 {
            let sizes = sizes(seed, 0.3, |_| [(0.0, 1e-7), (0.0, 1e-6), FREE]);
            assert!(sizes.iter().all(|&size| size < 2_000_000), "seed {seed}: {sizes:?}");
            assert!((1e5..4e5).contains(&mean(&sizes[20..])), "seed {seed}: {sizes:?}");
        }
    }

    #[test]
    fn batches_follow_a_store_that_slows_down_and_recovers() {
        let delay = |batch| if (30..80).contains(&batch) { 1.0 } else { 0.001 };
        let sizes = sizes(0, 0.0, |batch| [(0.0, 1e-6), (delay(batch), 0.0), FREE]);
        let near = |size: usize, wanted: f64| (size as f64 / wanted - 1.0).abs() < 0.05;
        assert!(near(sizes[29], 2e5) && near(sizes[79], 4e6) && near(sizes[119], 2e5), "{sizes:?}");
    }

    #[test]
    fn records_that_each_take_longer_than_the_target_come_one_at_a_time() {
        let sizes = sizes(0, 0.0, |_| [(0.0, 0.5), FREE, FREE]);
        assert!(sizes[20..].iter().all(|&size| size == 1), "{sizes:?}");
    }
}
