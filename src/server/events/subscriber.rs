//! One client's stream of events. It takes an event only when the connection has room for it.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::{Body, Bytes, Frame};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::event::{self, KEEP_ALIVE};
use super::feed::Feed;
use super::history::Step;
use crate::{Error, Txid};

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// Events go out in pieces, so that the time-out for reading applies to a piece and not to a whole snapshot.
const PIECE_BYTES: usize = 64 << 10;

pub(super) struct Subscriber {
    feed: Feed,
    /// The client has the state as of this txid.
    after: Option<Txid>,
    _place: OwnedSemaphorePermit,
}

impl Subscriber {
    pub fn new(feed: Feed, after: Option<Txid>, place: OwnedSemaphorePermit) -> Self {
        Self { feed, after, _place: place }
    }

    /// Takes the first event before the reply begins, so that a snapshot that fails is an HTTP error.
    pub async fn start(mut self) -> Result<EventStream, Error> {
        let patience = if self.after.is_some() { Duration::ZERO } else { KEEP_ALIVE_INTERVAL };
        let sending = self.next(patience).await?;
        Ok(EventStream { sending, next: Some(self.into_next()) })
    }

    async fn next(&mut self, patience: Duration) -> Result<Bytes, Error> {
        loop {
            let step = self.feed.history.borrow_and_update().step(self.after)?;
            let (txid, event) = match step {
                Step::Send(txid, event) => (txid, event),
                Step::TakeSnapshot => self.feed.snapshot().await?,
                Step::Wait => match timeout(patience, self.feed.history.changed()).await {
                    Ok(Ok(())) => continue,
                    Ok(Err(_)) => return Err(crate::pending::stopped()),
                    Err(_) => return Ok(KEEP_ALIVE),
                },
            };
            self.after = Some(txid);
            return Ok(event);
        }
    }

    fn into_next(mut self) -> Next {
        Box::pin(async move {
            match self.next(KEEP_ALIVE_INTERVAL).await {
                Ok(event) => (event, Some(self)),
                Err(error) => (event::end(&error), None),
            }
        })
    }
}

/// An event, and the subscriber unless that was its last.
type Next = Pin<Box<dyn Future<Output = (Bytes, Option<Subscriber>)> + Send>>;

pub(in crate::server) struct EventStream {
    sending: Bytes,
    next: Option<Next>,
}

impl Body for EventStream {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.sending.is_empty() {
            let Some(next) = &mut self.next else { return Poll::Ready(None) };
            let (event, subscriber) = ready!(next.as_mut().poll(cx));
            *self = Self { sending: event, next: subscriber.map(Subscriber::into_next) };
        }
        let length = self.sending.len().min(PIECE_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.sending.split_to(length)))))
    }
}
