//! A state's changes as server-sent events.
//!
//! One task for each followed state encodes every commit once, into a short history. A subscriber is only a txid in
//! that history, so a slow one holds up nothing, and one that the history has left behind gets a new snapshot.

mod event;
mod feed;
mod history;
mod subscriber;

use std::sync::Arc;

use hyper::StatusCode;
use tokio::sync::Semaphore;

use self::event::Run;
use self::feed::Feeds;
pub(super) use self::subscriber::EventStream;
use self::subscriber::Subscriber;
use super::config::Limits;
use super::failure::Failure;
use crate::Client;
use crate::client::NamedState;

pub(super) struct Events {
    client: Client,
    feeds: Feeds,
    run: Run,
    places: Arc<Semaphore>,
    limits: Limits,
}

impl Events {
    pub fn new(client: Client, limits: Limits) -> Self {
        let places = Arc::new(Semaphore::new(limits.subscribers));
        Self { client, feeds: Feeds::default(), run: Run::random(), places, limits }
    }

    /// The events of a state, after the one with this id if that can be done.
    pub async fn follow(&self, state: &str, last_id: Option<&str>) -> Result<EventStream, Failure> {
        let state = NamedState::find(&self.client, state)?;
        let after = last_id.map(|id| self.run.txid_of(id)).transpose();
        let after = after.map_err(|why| Failure::refused(StatusCode::BAD_REQUEST, why))?.flatten();
        let place = self.places.clone().try_acquire_owned().map_err(|_| {
            let limit = self.limits.subscribers;
            Failure::overloaded(format_args!("the limit of {limit} subscribers is reached; try again later"))
        })?;
        let now = state.txid().await?;
        let feed = self.feeds.join(state, self.run, self.limits.snapshot_bytes);
        Ok(Subscriber::new(feed, after.filter(|&after| after <= now), place).start().await?)
    }
}
