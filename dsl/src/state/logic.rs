//! What each kind of stored state supplies to the operator that they share.

use crate::data::{Key, Value};
use crate::draft::Draft;
use crate::encoding::Encode;
use crate::exec::{Context, Local, Step};
use crate::rows::{DueStatus, PageShard, TimeIndex, Tree};
use crate::shard::{AnyShard, DueEdits, Shard, SharedShard, Table};
use crate::stream::Stream;
use crate::tuples::Tuples;
use crate::verbs::{Rejects, note_rejected_key};
use crate::{Error, ErrorKind, Rejected, Txid};

/// What a state does with a batch on one worker.
pub(crate) trait Logic: Send + Sync + 'static {
    type Key: Key;
    type Value: Value;
    type Input: 'static;

    /// Applies one chunk.
    fn apply(
        &self,
        update: &mut Update<'_>,
        shard: &mut Shard<Self::Key, Self::Value>,
        tuples: std::vec::Drain<'_, (Self::Key, Self::Input)>,
        places: Places<'_>,
    ) -> Result<(), Error>;

    /// Does a slice of what is due after the batch's last tuple.
    fn close(&self, _: &mut Update<'_>, _: &mut Shard<Self::Key, Self::Value>) -> Result<Step, Error> {
        Ok(Step::Done)
    }

    /// Ends the batch.
    fn sealed(&self, _: &Context, _: DueStatus) {}

    /// Hears of a record that the store refused at the end of the batch.
    fn refused(&self, cx: &Context, key: &Self::Key, cause: anyhow::Error);

    /// The output that [`refused`](Self::refused) tells.
    fn rejected_port(&self) -> usize;
}

/// One batch's work on a state. A key keeps its place for one call or, once it has changed, for the batch.
pub(crate) struct Update<'a> {
    pub cx: &'a Context,
    pub txid: Txid,
    pub local: &'a mut Local,
    pub(super) index: Option<&'a mut TimeIndex>,
    /// The time, if the state has a `ttl`.
    pub(super) now: Option<i64>,
}

impl Update<'_> {
    /// Shows `visit` some more of the keys that are due by `through`. It sets each one's next due time.
    #[allow(clippy::type_complexity)]
    pub(crate) fn visit_due<K: Key, V: Value>(
        &mut self,
        shard: &mut Shard<K, V>,
        through: i64,
        visit: &mut dyn FnMut(&mut Shard<K, V>, usize) -> Result<(), Error>,
    ) -> Result<Step, Error> {
        let Some(index) = &mut self.index else { return Ok(Step::Done) };
        let visit = &mut |shard: &mut Shard<K, V>, place, _: &mut usize| visit(shard, place).map(|()| false);
        index.visit_due(shard, through, visit).map(Step::done_if)
    }

    /// The same for keys with rows. `visit` deals with no more rows than its budget, and lowers that. It returns
    /// whether it has had to stop early.
    pub(crate) fn visit_due_trees(
        &mut self,
        shard: &mut PageShard,
        through: i64,
        visit: &mut dyn FnMut(&mut Tree<'_>, &mut usize) -> Result<bool, Error>,
    ) -> Result<Step, Error> {
        let txid = self.txid;
        let Some(index) = &mut self.index else { return Ok(Step::Done) };
        let visit = &mut |shard: &mut PageShard, root, budget: &mut usize| {
            visit(&mut Tree::new(shard, root, txid, &[]), budget)
        };
        index.visit_due(shard, through, visit).map(Step::done_if)
    }

    /// For a state that lists its keys in the time index itself.
    pub(crate) fn index_edits(&mut self) -> &mut DueEdits {
        self.index.as_mut().expect("the state has a time index").edits()
    }

    /// A key that has expired is absent for the batch's tuples, whether or not its turn to be removed has come.
    fn expire(&self, shard: &mut AnyShard, places: &[u32]) {
        if let Some(now) = self.now {
            places.iter().for_each(|&place| shard.expire(place as usize, self.txid, now));
        }
    }
}

/// The places of a chunk's keys, in the order of its tuples.
pub(crate) struct Places<'a>(std::slice::Iter<'a, u32>);

impl Places<'_> {
    #[inline]
    pub(crate) fn take(&mut self) -> usize {
        *self.0.next().expect("each tuple has a place") as usize
    }
}

/// A state's stream of the keys whose update is set aside.
pub(crate) struct KeyRejects<K>(Rejects<K>);

impl<K: Key> KeyRejects<K> {
    pub(crate) fn new(node: &Draft) -> (Stream<Rejected<K>>, Self) {
        let remedy = "read the state's rejected stream or, if it has none, filter the key out before it";
        let (stream, rejects) = Rejects::new(node, remedy);
        (stream, Self(rejects))
    }

    #[cold]
    pub(crate) fn emit(&self, cx: &Context, key: &K, cause: anyhow::Error) {
        note_rejected_key(cx, key, &cause);
        self.0.pass_on(cx, Rejected::new(key.clone(), explain(key, cause)));
    }

    pub(crate) fn port(&self) -> usize {
        self.0.port.index
    }
}

impl<K> Clone for KeyRejects<K> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

fn explain(key: &dyn Encode, cause: anyhow::Error) -> String {
    Error::from(key.blame(cause)).to_string()
}

/// A [`Logic`] without its types, or the logic of a state with rows.
pub(crate) trait AnyLogic: Send + Sync + 'static {
    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error>;

    fn finish(&self, _: &mut Update<'_>, _: &SharedShard) -> Result<Step, Error> {
        Ok(Step::Done)
    }

    fn after_seal(&self, _: &Context, _: DueStatus) {}

    /// A page cannot be taken back alone, so its refusal stops the job.
    fn reject(&self, cx: &Context, _: &dyn Table, _: usize, cause: anyhow::Error) {
        cx.fail(Error::new(ErrorKind::Input, Error::from(cause).at("the store refuses a page of rows")));
    }

    /// The output that [`reject`](Self::reject) tells.
    fn port(&self) -> Option<usize> {
        None
    }
}

impl<L: Logic> AnyLogic for L {
    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error> {
        let shard = &mut *shard.typed();
        let tuples = tuples.typed();
        let places = shard.locate(tuples)?;
        update.expire(shard, &places);
        self.apply(update, shard, tuples.drain(..), Places(places.iter()))
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        self.close(update, &mut shard.typed())
    }

    fn after_seal(&self, cx: &Context, status: DueStatus) {
        self.sealed(cx, status);
    }

    fn reject(&self, cx: &Context, table: &dyn Table, place: usize, cause: anyhow::Error) {
        self.refused(cx, Shard::<L::Key, L::Value>::key_in(table, place), cause);
    }

    fn port(&self) -> Option<usize> {
        Some(self.rejected_port())
    }
}
