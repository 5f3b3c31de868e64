//! What one query may take.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::failure::{Cause, Failure, Result};
use crate::mistake::Mistake;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub time: Duration,
    /// For the rows that are read, the work on them, and the result.
    pub bytes: usize,
    /// Of the result.
    pub rows: usize,
}

impl Limits {
    pub(crate) const DEFAULT: Self =
        Self { time: Duration::from_secs(30), bytes: 512 << 20, rows: 1_000_000 };
    pub(crate) const NONE: Self = Self { time: Duration::MAX, bytes: usize::MAX / 2, rows: usize::MAX };

    pub(super) fn past_time(&self) -> Failure {
        let mistake = Mistake::new(format_args!("the query has taken more than {:?}", self.time));
        Cause::Timeout.with(mistake.help("keep its result in a MATERIALIZED VIEW, or raise --query-timeout"))
    }

    pub(crate) fn past_memory(&self) -> Failure {
        let mistake = Mistake::new(format_args!("the query needs more than {} MiB", self.bytes >> 20));
        Cause::Limit.with(mistake.help(
            "filter by a view's key, read fewer columns, keep the result in a MATERIALIZED VIEW, or raise --query-memory",
        ))
    }

    pub(super) fn past_rows(&self) -> Failure {
        let mistake = Mistake::new(format_args!("the result has more than {} rows", self.rows));
        Cause::Limit.with(mistake.help("add a LIMIT, or raise --query-rows"))
    }
}

/// Tells every thread that works on a query when to give up.
#[derive(Debug)]
pub(crate) struct Watch {
    pub limits: Limits,
    /// The bytes that this process's workers have read for it.
    pub fetched: AtomicUsize,
    began: Instant,
    is_cancelled: AtomicBool,
}

impl Watch {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            fetched: AtomicUsize::new(0),
            began: Instant::now(),
            is_cancelled: AtomicBool::new(false),
        }
    }

    pub(super) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.began.elapsed() >= self.limits.time {
            Err(self.limits.past_time())
        } else if self.is_cancelled.load(Ordering::Relaxed) {
            Err(Cause::Cancelled.with(Mistake::new("the query was cancelled")))
        } else {
            Ok(())
        }
    }
}

impl Default for Watch {
    fn default() -> Self {
        Self::new(Limits::NONE)
    }
}
