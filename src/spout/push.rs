use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use super::{Batch, Committed, LagGauge, Next, Open, PartitionStatus, Spout};
use crate::pending::{Promise, enlist, pending, stopped};
use crate::{Guarantee, Pending, Txid};

const PARTITION: &str = "pushed";

/// A spout that the program itself feeds, through a [`Pusher`].
///
/// It keeps each tuple until its batch has committed, so it is opaque while the process lives. What had no receipt
/// when the process died is the sender's to send again. A shutdown commits every tuple that the spout has taken,
/// unless the topology is paused. The input ends when the last `Pusher` is dropped, which closes any open windows.
///
/// ```
/// use leister::prelude::*;
///
/// let topology = Topology::new("sales");
/// let (spout, pusher) = PushSpout::<u32>::bounded(1024);
/// let total = topology.new_stream("amounts", spout).persistent_aggregate("total", Opaque::memory(), Sum);
/// let running = topology.start(Config::new())?;
///
/// pusher.send(30);
/// pusher.send(12).wait()?;
/// assert_eq!(running.client().get(&total, ()).wait()?.value, Some(42));
/// # anyhow::Ok(())
/// ```
#[doc(alias = "FeederBatchSpout")]
pub struct PushSpout<T>(Arc<Mutex<Queue<T>>>);

/// Sends tuples to a [`PushSpout`], from any thread or task. Tuples keep the order in which they were taken.
///
/// Each send gives a receipt: a [`Pending`] for the txid that committed the tuple. A query that begins after that sees
/// it. Dropping a receipt does not withdraw the tuple. If the topology fails, a receipt gives an error although its
/// batch may have committed.
///
/// ```
/// # use leister::prelude::*;
/// # let topology = Topology::new("words");
/// # let (spout, pusher) = PushSpout::<String>::bounded(64);
/// # let words = topology.new_stream("words", spout).group_by(String::clone);
/// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
/// # let running = topology.start(Config::new())?;
/// # let client = running.client();
/// let other = pusher.clone();
/// let first = std::thread::spawn(move || other.send("cat".into())).join().unwrap();
/// let second = pusher.send("cat".into());
/// assert!(first.wait()? <= second.wait()?);
/// assert_eq!(client.get(&counts, "cat".into()).wait()?.value, Some(2));
/// # anyhow::Ok(())
/// ```
pub struct Pusher<T>(Arc<Mutex<Queue<T>>>);

/// Why [`Pusher::try_send`] gave a tuple back.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrySendError<T> {
    /// The spout is full.
    Full(T),
    /// The topology has stopped, or is stopping.
    Stopped(T),
}

impl<T> TrySendError<T> {
    /// The tuple that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Full(tuple) | Self::Stopped(tuple)) = self;
        tuple
    }
}

struct Queue<T> {
    /// Everything that has not committed.
    tuples: VecDeque<(T, Promise<Txid>)>,
    capacity: usize,
    /// The open batches, with how many of `tuples` each holds.
    batches: VecDeque<(Txid, usize)>,
    /// The sum of those.
    taken: usize,
    pushers: usize,
    /// The first batch since the spout was opened.
    first: Txid,
    /// The topology has stopped, or has cut its last batch.
    closed: bool,
    /// Set while the feeder has nothing to take.
    hungry: bool,
    waker: Waker,
    waiting_for_room: Vec<Promise<()>>,
}

impl<T: Clone + Send + 'static> PushSpout<T> {
    /// A spout that holds up to `capacity` uncommitted tuples (at least one), and the handle that feeds it.
    pub fn bounded(capacity: usize) -> (Self, Pusher<T>) {
        let queue = Arc::new(Mutex::new(Queue {
            tuples: VecDeque::new(),
            capacity: capacity.max(1),
            batches: VecDeque::new(),
            taken: 0,
            pushers: 1,
            first: 0,
            closed: false,
            hungry: false,
            waker: Waker::noop().clone(),
            waiting_for_room: Vec::new(),
        }));
        (Self(queue.clone()), Pusher(queue))
    }

    fn acknowledge(&self, committed: Txid) {
        let mut receipts = Vec::new();
        let queue = &mut self.0.lock();
        while let Some((txid, count)) = queue.batches.pop_front_if(|(txid, _)| *txid <= committed) {
            receipts.extend(queue.tuples.drain(..count).map(|(_, receipt)| (receipt, txid)));
            queue.taken -= count;
        }
        let waiting =
            if receipts.is_empty() { Vec::new() } else { std::mem::take(&mut queue.waiting_for_room) };
        parking_lot::MutexGuard::unlocked(queue, || {
            receipts.into_iter().for_each(|(receipt, txid)| receipt.keep(Ok(txid)));
            waiting.into_iter().for_each(|waiter| waiter.keep(Ok(())));
        });
    }
}

impl<T: Clone + Send + 'static> Spout for PushSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        Some(Box::new(Untaken(self.0.clone())))
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.acknowledge(context.committed);
        let mut queue = self.0.lock();
        queue.batches.clear();
        queue.taken = 0;
        queue.first = context.committed + 1;
        queue.waker = context.waker.clone();
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let mut queue = self.0.lock();
        queue.closed |= batch.is_last();
        let room = if batch.is_last() { usize::MAX } else { batch.room() };
        let count = room.min(queue.tuples.len() - queue.taken);
        if count > 0 {
            batch.add_tuples(
                PARTITION,
                queue.tuples.range(queue.taken..).take(count).map(|(tuple, _)| tuple.clone()),
            );
            queue.batches.push_back((batch.txid(), count));
            queue.taken += count;
        }
        let backlog = queue.tuples.len() - queue.taken;
        queue.hungry = backlog == 0;
        let (status, next) = match (backlog, queue.pushers) {
            (0, 0) => (PartitionStatus::Ended, Next::Done),
            // Nothing could be sent while the process was down, so that time must not count as idleness.
            (0, _) if batch.txid() == queue.first => (PartitionStatus::Behind, Next::WhenWoken),
            (0, _) => (PartitionStatus::CaughtUp, Next::WhenWoken),
            _ => (PartitionStatus::Behind, Next::Now),
        };
        batch.set_backlog(backlog as u64);
        batch.set_status(PARTITION, status);
        Ok(next)
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        self.acknowledge(context.txid);
        Ok(())
    }
}

struct Untaken<T>(Arc<Mutex<Queue<T>>>);

impl<T: Send + 'static> LagGauge for Untaken<T> {
    fn backlog(&mut self) -> Option<u64> {
        let queue = self.0.lock();
        Some(queue.tuples.len().saturating_sub(queue.taken) as u64)
    }
}

impl<T> Drop for PushSpout<T> {
    fn drop(&mut self) {
        let mut queue = self.0.lock();
        queue.closed = true;
        let promises = (std::mem::take(&mut queue.tuples), std::mem::take(&mut queue.waiting_for_room));
        drop(queue);
        drop(promises);
    }
}

impl<T> Pusher<T> {
    /// Sends a tuple, and blocks the thread while the spout is full.
    pub fn send(&self, tuple: T) -> Pending<Txid> {
        self.try_send(tuple)
            .unwrap_or_else(|refused| pollster::block_on(self.send_async(refused.into_inner())))
    }

    /// Like [`send`](Self::send), under any executor: `pusher.send_async(tuple).await.await` gives the txid.
    /// If the future is dropped before it gives the receipt, the tuple has not been sent.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// let txid = pollster::block_on(async { pusher.send_async("cat".into()).await.await })?;
    /// assert_eq!(txid, 1);
    /// # anyhow::Ok(())
    /// ```
    pub async fn send_async(&self, mut tuple: T) -> Pending<Txid> {
        loop {
            let room = {
                let mut queue = self.0.lock();
                match queue.push(tuple) {
                    Ok(receipt) => return receipt,
                    Err(TrySendError::Stopped(_)) => return Pending::ready(Err(stopped())),
                    Err(TrySendError::Full(back)) => tuple = back,
                }
                enlist(&mut queue.waiting_for_room)
            };
            // If the topology has stopped, the next try says so.
            let _ = room.await;
        }
    }

    /// Sends a tuple, or gives it back at once if the spout is full or the topology has stopped.
    ///
    /// ```
    /// use leister::spout::{PushSpout, TrySendError};
    ///
    /// let (_spout, pusher) = PushSpout::bounded(1);
    /// assert!(pusher.try_send("cat").is_ok());
    /// assert_eq!(pusher.try_send("dog").unwrap_err(), TrySendError::Full("dog"));
    /// ```
    pub fn try_send(&self, tuple: T) -> Result<Pending<Txid>, TrySendError<T>> {
        self.0.lock().push(tuple)
    }
}

impl<T> Queue<T> {
    fn push(&mut self, tuple: T) -> Result<Pending<Txid>, TrySendError<T>> {
        if self.closed {
            return Err(TrySendError::Stopped(tuple));
        }
        if self.tuples.len() >= self.capacity {
            return Err(TrySendError::Full(tuple));
        }
        let (promise, receipt) = pending();
        self.tuples.push_back((tuple, promise));
        if std::mem::take(&mut self.hungry) {
            self.waker.wake_by_ref();
        }
        Ok(receipt)
    }
}

impl<T> Clone for Pusher<T> {
    fn clone(&self) -> Self {
        self.0.lock().pushers += 1;
        Self(self.0.clone())
    }
}

impl<T> Drop for Pusher<T> {
    fn drop(&mut self) {
        let mut queue = self.0.lock();
        queue.pushers -= 1;
        if queue.pushers == 0 {
            queue.waker.wake_by_ref();
        }
    }
}

impl<T> fmt::Debug for PushSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushSpout").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Pusher<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pusher").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Full(_)) { "Full(..)" } else { "Stopped(..)" })
    }
}

impl<T> fmt::Display for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(_) => f.write_str("the push spout is full; try again once a batch has committed"),
            Self::Stopped(_) => fmt::Display::fmt(&stopped(), f),
        }
    }
}

impl<T> std::error::Error for TrySendError<T> {}
