//! What is computed, and how the results are compared.

pub const GAP: i64 = 30_000;
pub const SLIDING_MINUTES: i64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// The sum of each URL.
    Totals,
    /// The same for each minute.
    Tumbling,
    /// The same for the last ten minutes, each minute.
    Sliding,
    /// The sum of each user's sessions.
    Sessions,
}

pub const JOBS: [(&str, Job); 4] = [
    ("totals", Job::Totals),
    ("tumbling", Job::Tumbling),
    ("sliding", Job::Sliding),
    ("sessions", Job::Sessions),
];

/// The number of result rows, and the sum of their checksums.
pub type Digest = (u64, i64);

pub fn checksum(sum: i64) -> i64 {
    (sum % 1009).pow(2)
}
