//! Lists the input on a thread of its own, and hands on what has changed.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;
use std::time::{Duration, Instant};

use leister_core::Error;
use leister_core::remote::config_error;
use leister_core::spout::LagGauge;
use parking_lot::{Condvar, Mutex};

use super::ahead;
use super::position::Share;
use super::selection::Selection;
use crate::storage::Object;

/// The pause after a listing is at least this many times as long as the listing took.
const REST: u32 = 3;

/// An object that is new or replaced, or with `None`, gone.
pub(super) type Change = (Arc<str>, Option<Object>);

/// What whole listings have found since the last look.
#[derive(Default)]
pub(super) struct News {
    pub changes: Vec<Change>,
    /// The URL and size of the object that was written last.
    pub newest: Option<(Arc<str>, u64)>,
    /// A warning for each path that names nothing.
    pub unmatched: Vec<String>,
}

pub(super) struct Orders {
    pub selection: Arc<Selection>,
    pub share: Share,
    /// None to list once.
    pub interval: Option<Duration>,
    /// Whether a path that names nothing is an error.
    pub must_match: bool,
    pub lag: Lag,
    pub waker: Waker,
}

/// Dropping it ends the thread.
pub(super) struct Lister(Arc<Shared>);

#[derive(Default)]
struct Shared {
    mailbox: Mutex<Mailbox>,
    stopped: AtomicBool,
    stopping: Condvar,
}

#[derive(Default)]
struct Mailbox {
    news: Option<News>,
    error: Option<Error>,
    doubted: Vec<Arc<str>>,
}

impl Lister {
    /// `stored` are the objects that have positions.
    pub fn start(orders: Orders, stored: Vec<Arc<str>>) -> Result<Self, Error> {
        let shared = Arc::<Shared>::default();
        let lister = Self(shared.clone());
        ahead::spawn(move || {
            // What lies outside the input has not been deleted, and may be input again.
            let covered = stored.into_iter().filter(|url| orders.selection.covers(url));
            let seen = covered.map(|url| (url, Sighting::default())).collect();
            Listing { orders, shared, seen, round: 0 }.run();
        })?;
        Ok(lister)
    }

    pub fn news(&self) -> Result<Option<News>, Error> {
        let mut mailbox = self.0.mailbox.lock();
        mailbox.error.take().map_or_else(|| Ok(mailbox.news.take()), Err)
    }

    /// Has the next listing report this object, even if the last one saw it alike.
    pub fn doubt(&self, url: Arc<str>) {
        self.0.mailbox.lock().doubted.push(url);
    }
}

impl Drop for Lister {
    fn drop(&mut self) {
        let _mailbox = self.0.mailbox.lock();
        self.0.stopped.store(true, Relaxed);
        self.0.stopping.notify_all();
    }
}

#[derive(Default)]
struct Sighting {
    /// A hash of the version that was reported.
    stamp: Option<u64>,
    round: u64,
}

struct Listing {
    orders: Orders,
    shared: Arc<Shared>,
    seen: HashMap<Arc<str>, Sighting>,
    round: u64,
}

impl Listing {
    fn run(mut self) {
        let shared = self.shared.clone();
        loop {
            let began = Instant::now();
            let outcome = ahead::contain(|| self.list());
            let mut mailbox = shared.mailbox.lock();
            if shared.stopped.load(Relaxed) {
                return;
            }
            match outcome {
                Ok(mut news) => {
                    self.orders.lag.0.lock().listed += self.bytes_of(&news.changes);
                    if let Some(mut earlier) = mailbox.news.take() {
                        earlier.changes.append(&mut news.changes);
                        news.changes = earlier.changes;
                    }
                    (mailbox.news, mailbox.error) = (Some(news), None);
                }
                Err(error) => mailbox.error = Some(error),
            }
            self.orders.waker.wake_by_ref();
            let Some(interval) = self.orders.interval else { return };
            let pause = interval.max(REST * began.elapsed());
            shared.stopping.wait_while_for(&mut mailbox, |_| !shared.stopped.load(Relaxed), pause);
            if shared.stopped.load(Relaxed) {
                return;
            }
        }
    }

    fn list(&mut self) -> Result<News, Error> {
        let Self { orders, shared, seen, round } = self;
        *round += 1;
        for url in std::mem::take(&mut shared.mailbox.lock().doubted) {
            seen.entry(url).or_default().stamp = None;
        }
        let mut news = News::default();
        let mut newest = None;
        for input in &orders.selection.inputs {
            let exists = input.list(&mut |url, object| {
                if object.size > 0 && !orders.selection.excludes(&url) {
                    newest = newest.take().max(Some((object.modified, url.clone(), object.size)));
                    let sighting = seen.entry(url.clone()).or_default();
                    let is_first = std::mem::replace(&mut sighting.round, *round) != *round;
                    if is_first && sighting.stamp != Some(stamp(&object)) {
                        news.changes.push((url, Some(object)));
                    }
                }
                !shared.stopped.load(Relaxed)
            })?;
            match exists {
                false if orders.must_match => return Err(config_error(input.no_match())),
                false => news.unmatched.push(input.no_match()),
                true => {}
            }
        }
        // Only now, since a listing that fails reports nothing.
        for (url, object) in &news.changes {
            seen.entry(url.clone()).or_default().stamp = object.as_ref().map(stamp);
        }
        news.changes
            .extend(seen.extract_if(|_, sighting| sighting.round != *round).map(|(url, _)| (url, None)));
        news.changes.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        news.newest = newest.map(|(_, url, size)| (url, size));
        Ok(news)
    }

    fn bytes_of(&self, changes: &[Change]) -> u64 {
        let share = self.orders.share;
        let found = changes.iter().filter_map(|(url, object)| Some((url, object.as_ref()?.size)));
        let ours = |(url, size)| {
            share.parts(url, size, share.stride).map(move |part| part.bytes(size, share.stride))
        };
        found.flat_map(ours).sum()
    }
}

fn stamp(object: &Object) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&object.version, object.size).hash(&mut hasher);
    hasher.finish()
}

/// The spout's last backlog, and what has been listed since.
#[derive(Clone, Default)]
pub(super) struct Lag(Arc<Mutex<Bytes>>);

#[derive(Default)]
struct Bytes {
    backlog: Option<u64>,
    listed: u64,
}

impl Lag {
    pub fn set(&self, backlog: Option<u64>) {
        *self.0.lock() = Bytes { backlog, listed: 0 };
    }
}

impl LagGauge for Lag {
    fn backlog(&mut self) -> Option<u64> {
        let bytes = self.0.lock();
        Some(bytes.backlog?.saturating_add(bytes.listed))
    }
}
