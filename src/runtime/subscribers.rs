//! Hands each commit's changes to the subscribers' queues, without ever waiting for them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use leister_dsl::__private::StateId;

use crate::commit::Sealed;
use crate::pending::{Promise, pending};
use crate::{Error, Pending, Txid};

/// A subscriber that is this far behind gets a new snapshot instead.
const MAX_QUEUED_COMMITS: usize = 1024;
const MAX_QUEUED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Subscribers {
    queues: BTreeMap<u64, Queue>,
    subscribed: u64,
    opened: Txid,
    committed: Txid,
    /// The changes of the batches that are being committed.
    held: Vec<(StateId, Txid, Arc<[u8]>)>,
    closed: Option<Error>,
}

struct Queue {
    state: StateId,
    /// The last batch that may have opened before this subscriber came, and so may not report its changes.
    unwatched: Txid,
    stale: bool,
    commits: VecDeque<(Txid, Arc<[u8]>)>,
    bytes: usize,
    waiter: Option<Promise<()>>,
}

/// What a subscriber is to do next.
pub(crate) enum NextUpdate {
    TakeSnapshot,
    Decode(Txid, Arc<[u8]>),
    Wait(Pending<()>),
}

impl Subscribers {
    pub(crate) fn subscribe(&mut self, state: StateId) -> u64 {
        self.subscribed += 1;
        let queue = Queue {
            state,
            unwatched: self.opened,
            stale: true,
            commits: VecDeque::new(),
            bytes: 0,
            waiter: None,
        };
        self.queues.insert(self.subscribed, queue);
        self.subscribed
    }

    pub(crate) fn unsubscribe(&mut self, id: u64) {
        self.queues.remove(&id);
    }

    pub(crate) fn next(&mut self, id: u64) -> Result<NextUpdate, Error> {
        let queue = self.queues.get_mut(&id).expect("a subscription keeps its queue");
        if queue.stale && queue.unwatched <= self.committed {
            queue.stale = false;
            return Ok(NextUpdate::TakeSnapshot);
        }
        if let Some((txid, changes)) = queue.commits.pop_front() {
            queue.bytes -= changes.len();
            return Ok(NextUpdate::Decode(txid, changes));
        }
        let (promise, pending) = pending();
        queue.waiter = Some(promise);
        self.closed.clone().map_or(Ok(NextUpdate::Wait(pending)), Err)
    }

    /// The states that batch `txid` is to report the changes of.
    pub(crate) fn open(&mut self, txid: Txid) -> Vec<StateId> {
        self.opened = txid;
        self.watched()
    }

    /// Another process has opened a batch, which reports the changes of the `reported` states only.
    pub(crate) fn open_with(&mut self, txid: Txid, reported: &[StateId]) {
        self.opened = txid;
        for queue in self.queues.values_mut().filter(|queue| !reported.contains(&queue.state)) {
            queue.unwatched = txid;
            queue.resynchronise();
        }
    }

    pub(crate) fn watched(&self) -> Vec<StateId> {
        Vec::from_iter(self.queues.values().map(|queue| queue.state).collect::<BTreeSet<_>>())
    }

    /// Takes the changes out of batches that are about to commit, and gives all that are held.
    pub(crate) fn hold(&mut self, batches: &mut [Sealed]) -> Vec<(StateId, Txid, Arc<[u8]>)> {
        for batch in batches {
            let mut by_state = BTreeMap::<StateId, Vec<u8>>::new();
            for report in batch.report.states.iter_mut().filter(|report| !report.for_subscribers.is_empty()) {
                by_state.entry(report.state).or_default().append(&mut report.for_subscribers);
            }
            self.held.extend(
                by_state.into_iter().map(|(state, changes)| (state, batch.input.txid, changes.into())),
            );
        }
        self.held.clone()
    }

    /// Holds the changes that another process has sent.
    pub(crate) fn receive(&mut self, state: StateId, txid: Txid, changes: Arc<[u8]>) {
        self.held.push((state, txid, changes));
    }

    pub(crate) fn announce(&mut self, txid: Txid) {
        self.committed = txid;
        for (state, txid, changes) in self.held.drain(..) {
            for queue in self.queues.values_mut().filter(|queue| queue.state == state && !queue.stale) {
                if queue.commits.len() >= MAX_QUEUED_COMMITS || queue.bytes >= MAX_QUEUED_BYTES {
                    queue.resynchronise();
                } else {
                    queue.bytes += changes.len();
                    queue.commits.push_back((txid, changes.clone()));
                }
            }
        }
        self.wake();
    }

    /// A new attempt begins. A commit that seemed to fail may have gone through, unannounced. And if `others_commit`,
    /// there may have been commits that this process has not heard of.
    pub(crate) fn restart(&mut self, committed: Txid, others_commit: bool) {
        for queue in self.queues.values_mut() {
            queue.unwatched = queue.unwatched.min(committed);
            if (others_commit || !self.held.is_empty()) && committed != self.committed {
                queue.resynchronise();
            }
        }
        self.held.clear();
        self.opened = committed;
        self.committed = committed;
        self.wake();
    }

    pub(crate) fn close(&mut self, reason: Error) {
        self.closed = Some(reason);
        self.wake();
    }

    fn wake(&mut self) {
        self.queues
            .values_mut()
            .filter(|queue| queue.stale || !queue.commits.is_empty() || self.closed.is_some())
            .filter_map(|queue| queue.waiter.take())
            .for_each(|waiter| waiter.keep(Ok(())));
    }
}

impl Queue {
    fn resynchronise(&mut self) {
        self.stale = true;
        self.bytes = 0;
        self.commits.clear();
    }
}
