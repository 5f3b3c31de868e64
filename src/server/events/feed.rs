//! What the subscribers of one state share: its history, the task that fills that, and its snapshots.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hyper::body::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::event::Run;
use super::history::History;
use crate::client::NamedState;
use crate::server::entries;
use crate::{Answer, Error, Txid};

/// How long a history outlives its last subscriber, who may come back. Until then, batches report their changes.
const LINGER: Duration = Duration::from_secs(60);
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// By the state's name.
#[derive(Clone, Default)]
pub(super) struct Feeds(Arc<Mutex<HashMap<String, Feed>>>);

#[derive(Clone)]
pub(super) struct Feed {
    pub history: watch::Receiver<History>,
    snapshots: Arc<Snapshots>,
}

struct Snapshots {
    state: NamedState,
    run: Run,
    max_bytes: usize,
    /// The latest, for as long as it is being sent. The lock makes it one scan at a time.
    latest: tokio::sync::Mutex<(Txid, Weak<Vec<u8>>)>,
}

impl Feeds {
    pub fn join(&self, state: NamedState, run: Run, max_bytes: usize) -> Feed {
        let mut feeds = self.0.lock();
        // A task that has failed, or whose runtime has gone, leaves its channel closed.
        if let Some(feed) = feeds.get(&state.name).filter(|feed| feed.history.has_changed().is_ok()) {
            return feed.clone();
        }
        let (sender, history) = watch::channel(History::default());
        let snapshots = Snapshots { state: state.clone(), run, max_bytes, latest: Default::default() };
        let feed = Feed { history, snapshots: Arc::new(snapshots) };
        feeds.insert(state.name.clone(), feed.clone());
        let feeds = self.clone();
        tokio::spawn(async move {
            if let Err(error) = feeds.fill(&state, run, &sender).await {
                feeds.0.lock().remove(&state.name);
                sender.send_modify(|history| history.ended = Some(error));
            }
        });
        feed
    }

    async fn fill(
        &self,
        state: &NamedState,
        run: Run,
        history: &watch::Sender<History>,
    ) -> Result<(), Error> {
        let mut subscription = state.subscribe();
        let mut last_wanted = Instant::now();
        loop {
            match timeout(CHECK_INTERVAL, subscription.next()).await.ok().transpose()? {
                Some(Some((txid, changes))) => {
                    let json = state.json;
                    let write = move |out: &mut _| json.write_changes(&changes, out);
                    let event = entries::encode(run.head("changes", txid), txid, write).await?;
                    history.send_modify(|history| history.push(txid, event.into()));
                }
                Some(None) => {
                    let floor = state.txid().await?;
                    history.send_modify(|history| history.start_over(floor));
                }
                None => {}
            }
            // The map has one receiver, and under its lock nobody joins.
            let mut feeds = self.0.lock();
            if history.receiver_count() > 1 {
                last_wanted = Instant::now();
            } else if last_wanted.elapsed() >= LINGER {
                feeds.remove(&state.name);
                return Ok(());
            }
        }
    }
}

impl Feed {
    /// A snapshot that is no older than any commit before this call.
    pub async fn snapshot(&self) -> Result<(Txid, Bytes), Error> {
        let Snapshots { ref state, run, max_bytes, ref latest } = *self.snapshots;
        let least = state.txid().await?;
        let mut latest = latest.lock().await;
        if let Some(event) = latest.1.upgrade().filter(|_| latest.0 >= least) {
            return Ok((latest.0, Bytes::from_owner(Shared(event))));
        }
        let Answer { value, txid } =
            entries::snapshot(state, max_bytes, |txid| run.head("snapshot", txid)).await?;
        let event = Arc::new(value);
        *latest = (txid, Arc::downgrade(&event));
        Ok((txid, Bytes::from_owner(Shared(event))))
    }
}

struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
