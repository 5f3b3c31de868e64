use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use crate::time::Timestamp;

/// Milliseconds since 1970.
pub(super) fn now() -> i64 {
    Timestamp::from(SystemTime::now()).as_millis()
}

/// The time since the first call. Unlike [`now`], it never jumps.
pub(super) fn monotonic() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}
