use std::sync::Arc;

use parking_lot::Mutex;

use super::{CommitId, Delivery, Publish, Recover, Sink, Stage};
use crate::{Error, ErrorKind};

/// Keeps committed rows in memory, for tests. Its clones share them: sink one, and read another.
///
/// It shows each row once through retries and restarts, for as long as the process lives.
///
/// ```
/// use leister::sink::{CollectSink, CommitId, Publish, Sink, Stage};
///
/// let mut sink = CollectSink::new();
/// let reader = sink.clone();
/// let id = CommitId::new(1, 1);
/// sink.stage(vec!["cat", "dog"], &mut Stage::new(id))?;
/// assert!(reader.rows().is_empty());
/// sink.publish(&Publish::new(id, &[]))?;
/// assert_eq!(reader.rows(), ["cat", "dog"]);
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
pub struct CollectSink<T>(Arc<Mutex<Collected<T>>>);

#[derive(Debug)]
struct Collected<T> {
    log_id: u64,
    fence: u64,
    staged: Option<(CommitId, Vec<T>)>,
    published: CommitId,
    rows: Vec<T>,
}

impl<T> CollectSink<T> {
    /// A sink with no rows.
    pub fn new() -> Self {
        let published = CommitId::default();
        Self(Arc::new(Mutex::new(Collected {
            log_id: 0,
            fence: 0,
            staged: None,
            published,
            rows: Vec::new(),
        })))
    }

    /// Every row that has committed so far, in order.
    pub fn rows(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.0.lock().rows.clone()
    }
}

impl<T> Collected<T> {
    fn check_fence(&self, epoch: u64) -> Result<(), Error> {
        if epoch < self.fence {
            return Err(Error::new(ErrorKind::Fenced, "a newer run has taken over the collecting sink"));
        }
        Ok(())
    }

    /// Shows what was staged for this commit, and drops anything else.
    fn settle(&mut self, committed: CommitId) {
        if let Some((_, mut rows)) = self.staged.take().filter(|(id, _)| *id == committed) {
            self.rows.append(&mut rows);
            self.published = committed;
        }
    }
}

impl<T: Send + 'static> Sink<T> for CollectSink<T> {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        let mut collected = self.0.lock();
        let same_log = collected.log_id == context.log_id;
        if same_log && context.restored {
            collected.published = collected.published.min(context.committed);
        }
        if !collected.rows.is_empty() && (!same_log || collected.published.txid > context.committed.txid) {
            let message = "the collecting sink has rows that this batch log did not commit; use a new one";
            return Err(Error::new(ErrorKind::Mismatch, message).into());
        }
        if same_log {
            collected.check_fence(context.epoch)?;
        }
        collected.log_id = context.log_id;
        collected.fence = context.epoch;
        collected.settle(context.committed);
        Ok(())
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        let mut collected = self.0.lock();
        collected.check_fence(context.id.epoch)?;
        collected.staged = Some((context.id, rows));
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        let mut collected = self.0.lock();
        collected.check_fence(context.id.epoch)?;
        collected.settle(context.id);
        Ok(())
    }
}

impl<T> Clone for CollectSink<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for CollectSink<T> {
    fn default() -> Self {
        Self::new()
    }
}
