//! The settings that the engine reads, with their defaults and limits.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use crate::{Error, ErrorKind};

const MAX_WORKERS: usize = 256;
const MAX_PENDING: usize = 1024;
const MIN_CACHE_BYTES: usize = 1 << 16;
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// In each process.
    pub workers: usize,
    pub process: usize,
    pub processes: usize,
    /// The cluster is elastic, so each attempt has its own `process` and `processes`.
    pub joins: bool,
    pub max_pending: usize,
    pub batch_records: usize,
    pub batch_bytes: usize,
    pub batch_time: Duration,
    pub batch_timeout: Duration,
    pub max_retries: u32,
    pub retry_backoff: Duration,
    pub max_outage: Option<Duration>,
    pub cache_bytes: usize,
    pub query_timeout: Duration,
    pub max_queued_queries: usize,
    pub max_reply_bytes: usize,
    pub general_path: bool,
    pub encode_exchanges: bool,
    pub standby: Option<Duration>,
    pub peer_timeout: Duration,
    pub listen: Option<String>,
    pub shows: Shows,
}

/// What an operator may see of the users' data.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shows {
    pub hot_keys: bool,
    pub tuple_text: bool,
    pub states: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS),
            process: 0,
            processes: 1,
            joins: false,
            max_pending: 4,
            batch_records: 1 << 24,
            batch_bytes: 64 << 20,
            batch_time: Duration::from_millis(200),
            batch_timeout: Duration::from_secs(60),
            max_retries: 5,
            retry_backoff: Duration::from_millis(50),
            max_outage: None,
            cache_bytes: 1 << 30,
            query_timeout: Duration::from_secs(30),
            max_queued_queries: 4096,
            max_reply_bytes: 16 << 20,
            general_path: false,
            encode_exchanges: false,
            standby: None,
            peer_timeout: Duration::from_secs(300),
            listen: None,
            shows: Shows::default(),
        }
    }
}

impl Settings {
    pub(crate) fn total_workers(&self) -> usize {
        self.workers * self.processes
    }

    pub(crate) fn local_workers(&self) -> Range<usize> {
        self.process * self.workers..(self.process + 1) * self.workers
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let refuse = |name: &str, value: &dyn fmt::Debug, allowed: fmt::Arguments<'_>| {
            Err(Error::new(ErrorKind::Config, format!("`{name}` is {value:?}, and must be {allowed}")))
        };
        for (name, value, least, most) in [
            ("workers", self.workers, 1, MAX_WORKERS),
            ("max_pending", self.max_pending, 1, MAX_PENDING),
            ("batch_records", self.batch_records, 1, u32::MAX as usize),
            ("batch_bytes", self.batch_bytes, 1, u32::MAX as usize),
            ("cache_bytes", self.cache_bytes, MIN_CACHE_BYTES, usize::MAX),
            ("max_queued_queries", self.max_queued_queries, 1, u32::MAX as usize),
            ("max_reply_bytes", self.max_reply_bytes, 2, u32::MAX as usize),
        ] {
            if !(least..=most).contains(&value) {
                return refuse(name, &value, format_args!("from {least} to {most}"));
            }
        }
        for (name, value) in [
            ("batch_time", self.batch_time),
            ("batch_timeout", self.batch_timeout),
            ("query_timeout", self.query_timeout),
            ("peer_timeout", self.peer_timeout),
        ] {
            if value.is_zero() || value > LONGEST {
                return refuse(name, &value, format_args!("above zero and at most a year"));
            }
        }
        match self.standby {
            Some(silence) if !(Duration::from_secs(2)..=LONGEST).contains(&silence) => {
                refuse("standby", &silence, format_args!("from two seconds to a year"))
            }
            _ => Ok(()),
        }
    }
}
