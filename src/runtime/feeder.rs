//! The thread that asks the spouts for batches, since they may be slow to answer.

use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender, after, never, select};

use super::attempt::Notice;
use super::{Shared, now};
use crate::commit::{BatchRequest, Event, Spouts};
use crate::{Error, Txid};

pub(super) enum Feed {
    Fetch(BatchRequest),
    Hurry,
    Committed(Txid),
}

/// The waker that spouts get, and where its calls arrive.
pub(super) fn bell() -> (Waker, Receiver<()>) {
    struct Bell(Sender<()>);

    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            // One ring that has not been heard is as good as many.
            let _ = self.0.try_send(());
        }
    }

    let (ring, rung) = crossbeam_channel::bounded(1);
    (Arc::new(Bell(ring)).into(), rung)
}

/// Runs until `feeds` is disconnected.
pub(super) fn run(
    spouts: &mut Spouts,
    feeds: &Receiver<Feed>,
    rung: &Receiver<()>,
    notices: &Sender<Notice>,
    shared: &Shared,
) -> Result<(), Error> {
    let mut wanted = None::<BatchRequest>;
    let silent = never();
    loop {
        let mut retry = never();
        if let Some(request) = wanted.take() {
            let fetched = spouts.fetch(&request, now())?;
            shared.recorder.backlog(&fetched.sizes);
            if request.hurry || !fetched.is_empty() || fetched.input.end_of_input {
                let _ = notices.send(Notice::Event(Event::Fetched(fetched)));
            } else {
                retry = fetched.retry_after.map_or(retry, after);
                wanted = Some(request);
            }
        }
        select! {
            recv(feeds) -> feed => match feed {
                Ok(Feed::Fetch(request)) => wanted = Some(request),
                Ok(Feed::Hurry) => wanted.iter_mut().for_each(|request| request.hurry = true),
                Ok(Feed::Committed(txid)) => spouts.committed(txid)?,
                Err(_) => return Ok(()),
            },
            recv(if wanted.is_some() { rung } else { &silent }) -> _ => {}
            recv(retry) -> _ => {}
        }
    }
}
