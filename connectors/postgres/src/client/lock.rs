//! Advisory locks that last for a transaction.
//!
//! Writers share their map's lock, so lanes run side by side, and raising a fence takes it alone. Only
//! Leister takes these locks, so whoever holds one too long is an older run, whose session can be ended.

use std::time::{Duration, Instant};

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use xxhash_rust::xxh3::xxh3_64;

use super::error::Failure;
use super::pool::{Pool, Session};

/// How long an older run has to finish its transaction.
const GRACE: Duration = Duration::from_secs(2);

const END_HOLDERS: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (classid::bigint << 32 | objid::bigint) = $1";

/// A lock's number, which runs of different versions must agree on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lock(i64);

impl Lock {
    pub fn new(schema: &str, name: &str) -> Self {
        Self((xxh3_64(format!("leister\0{schema}\0{name}").as_bytes()) >> 1) as i64)
    }

    pub fn shared(self) -> String {
        format!("SELECT pg_advisory_xact_lock_shared({});", self.0)
    }

    pub fn exclusive(self) -> String {
        format!("SELECT pg_advisory_xact_lock({});", self.0)
    }
}

impl Pool {
    /// Begins a transaction that holds `lock` alone, and ends the sessions that keep it waiting.
    ///
    /// `entitled` is asked before any is ended, so that an older run does not disturb a newer one.
    pub fn seize(
        &self,
        lock: Lock,
        entitled: impl Fn() -> Result<(), Failure>,
    ) -> Result<Session<'_>, Failure> {
        let timeout = self.settings.timeout;
        let grace = GRACE.min(timeout / 2).as_millis().max(1);
        let sql =
            format!("SET LOCAL lock_timeout = {grace}; {} SET LOCAL lock_timeout = 0", lock.exclusive());
        // Without the right to end a session, wait until the server does, as its transaction told it to.
        let deadline = Instant::now() + timeout + 2 * GRACE;
        loop {
            match self.begin(&sql) {
                Err(failure) if failure.is(&SqlState::LOCK_NOT_AVAILABLE) && Instant::now() < deadline => {}
                result => return Ok(result?.0),
            }
            entitled()?;
            tracing::warn!("ending the PostgreSQL session of an older run that holds a transaction open");
            match self.query(END_HOLDERS, &[(&lock.0, Type::INT8)]) {
                Err(failure) if !failure.is(&SqlState::INSUFFICIENT_PRIVILEGE) => return Err(failure),
                _ => {}
            }
        }
    }
}
