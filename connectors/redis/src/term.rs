//! One server's time as the primary.
//!
//! A new primary may lack the last writes of the old one, and the old one lacks all that follow. What is read from
//! either must not meet what was cached from the other, so an ended term answers nothing. The job then recovers,
//! which is where lost commits and fences are noticed.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use leister_core::{Error, ErrorKind, threads};
use parking_lot::Mutex;
use redis::ConnectionAddr;

use crate::sentinel::{self, Report};
use crate::settings::Settings;

/// How often a primary in use is checked with the sentinels.
const REVIEW_INTERVAL: Duration = Duration::from_secs(3);

pub(crate) struct Term {
    address: ConnectionAddr,
    epoch: u64,
    /// The server's replication id, which changes when it restarts or is promoted.
    history: OnceLock<String>,
    /// The most replicas that it has had. One that leaves may have been promoted, so it still counts.
    replicas: AtomicUsize,
    has_ended: AtomicBool,
    reviewed: Mutex<Instant>,
}

impl Term {
    pub fn new(Report { address, epoch, replicas, .. }: Report) -> Arc<Self> {
        Arc::new(Self {
            address,
            epoch,
            history: OnceLock::new(),
            replicas: replicas.into(),
            has_ended: false.into(),
            reviewed: Instant::now().into(),
        })
    }

    pub fn replicas(&self) -> usize {
        self.replicas.load(SeqCst)
    }

    pub fn end(&self) {
        self.has_ended.store(true, SeqCst);
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    pub fn refusal(&self) -> Error {
        let message = format!("{} has failed, or is no longer the primary", self.address);
        Error::new(ErrorKind::Unavailable, message)
    }

    /// Checks the server's reply to `INFO replication`.
    pub fn confirm(&self, info: &str) -> Result<(), Error> {
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let history = field("master_replid:");
        if field("role:") != "master" || self.history.get_or_init(|| history.to_owned()) != history {
            return Err(self.refusal());
        }
        // A replica reports once a second. One that hangs stays "online" for a minute.
        let keeps_up = |line: &&str| {
            line.contains(",state=online,") && line.split(',').any(|part| ["lag=0", "lag=1"].contains(&part))
        };
        self.replicas.fetch_max(info.lines().filter(keeps_up).count(), SeqCst);
        Ok(())
    }

    /// Now and then asks the sentinels, in the background: a primary that they cannot reach is never told that it
    /// has been replaced. While none answers, the term goes on.
    pub fn review(self: &Arc<Self>, settings: &Arc<Settings>) {
        let mut reviewed = self.reviewed.lock();
        if reviewed.elapsed() < REVIEW_INTERVAL {
            return;
        }
        *reviewed = Instant::now();
        let (term, settings) = (self.clone(), settings.clone());
        let ask = move || {
            if let Some(sentinels) = &settings.sentinels
                && let Ok(report) = sentinel::ask_all(&settings, sentinels)
                && report.epoch > term.epoch
                && report.address != term.address
            {
                term.end();
            }
        };
        _ = threads::thread("sentinel").spawn(ask);
    }
}
