use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use crate::time::Timestamp;

/// Milliseconds since 1970.
pub(crate) fn now() -> i64 {
    Timestamp::from(SystemTime::now()).as_millis()
}

/// The same, for what is stored without a sign.
pub(crate) fn unsigned_now() -> u64 {
    now().try_into().unwrap_or(0)
}

/// The time since the first call. Unlike [`now`], it never jumps.
pub(crate) fn monotonic() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}
