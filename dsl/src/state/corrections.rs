use std::marker::PhantomData;
use std::rc::Rc;

use super::handle::MapState;
use crate::clock::Now;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::StateId;
use crate::plan::{Storage, Verb};
use crate::tuples::Tuples;
use crate::{Data, Error, Key, Stream, Value};

impl<K: Key, V: Value> MapState<K, V> {
    /// Overwrites keys from another stream, or removes them with `None`, as part of an ordinary commit. A batch's
    /// corrections apply before its own tuples. Feed it from a `PushSpout` to mend a key while the job runs.
    ///
    /// Cost: an exchange and a write for each correction.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let fixes = TestSpout::<(char, Option<u64>)>::new();
    /// let input = TestSpout::<char>::new();
    /// let (mut driver, counts) = Driver::start(|topology| {
    ///     let letters = topology.new_stream("letters", input.clone()).group_by(|letter| *letter);
    ///     let counts = letters.persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.correct_from(topology.new_stream("fixes", fixes.clone()));
    ///     counts
    /// })?;
    /// driver.feed(&input, ['a'])?;
    /// driver.feed(&fixes, [('a', Some(7))])?;
    /// assert_eq!(driver.get(&counts, 'a')?, Some(7));
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn correct_from(&self, corrections: Stream<(K, Option<V>)>) -> &Self {
        self.correct(Verb::CorrectFrom, corrections, |_, value| value)
    }

    /// Like [`correct_from`](Self::correct_from), where `function` makes the key's new value of its old one and the
    /// correction. So it can add to a total that is changing, which an overwrite would race with.
    ///
    /// Cost: an exchange and a write for each correction.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let fixes = TestSpout::<(char, i64)>::new();
    /// let input = TestSpout::<char>::new();
    /// let (mut driver, counts) = Driver::start(|topology| {
    ///     let letters = topology.new_stream("letters", input.clone()).group_by(|letter| *letter);
    ///     let counts = letters.persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.correct_with(topology.new_stream("fixes", fixes.clone()), |count, more| {
    ///         Some(count.unwrap_or(&0).saturating_add_signed(more))
    ///     });
    ///     counts
    /// })?;
    /// driver.feed(&input, ['a', 'a'])?;
    /// driver.feed(&fixes, [('a', 7), ('a', -1)])?;
    /// assert_eq!(driver.get(&counts, 'a')?, Some(8));
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn correct_with<T: Data>(
        &self,
        corrections: Stream<(K, T)>,
        function: impl Fn(Option<&V>, T) -> Option<V> + Send + Sync + 'static,
    ) -> &Self {
        self.correct(Verb::CorrectWith, corrections, function)
    }

    #[track_caller]
    fn correct<T: Data>(
        &self,
        verb: Verb,
        corrections: Stream<(K, T)>,
        function: impl Fn(Option<&V>, T) -> Option<V> + Send + Sync + 'static,
    ) -> &Self {
        let node = corrections.exchange_by_key(verb, |(key, _)| key.clone()).receiver(verb);
        node.batches_only();
        if node.uses(self.node(), self.handle.id) {
            self.handle.edit_stored(verb.name(), &mut |stored| stored.replayable = false);
            self.node().after(node.id);
            node.run(Box::new(Correct::<K, V, T>(self.handle.id, Box::new(function), PhantomData)));
        }
        self
    }
}

type Function<V, T> = Box<dyn Fn(Option<&V>, T) -> Option<V> + Send + Sync>;

struct Correct<K, V, T>(StateId, Function<V, T>, PhantomData<fn(K)>);

impl<K: Key, V: Value, T: Data> Operator for Correct<K, V, T> {
    fn is_blocked(&self, cx: &Context, _: &mut Local) -> bool {
        cx.shard(self.0).erased().holds_batch_up()
    }

    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let txid = cx.txid();
        let now = local.get::<Now>().for_ttl(cx, self.0)?;
        let shard = cx.shard(self.0);
        let mut shard = shard.typed::<K, V>();
        // The state says so too, but only after the corrections of an attempt's first batch.
        if let Storage::Engine(stored) = &cx.plan.states[self.0].storage
            && cx.plan.is_read(stored.rejected)
        {
            shard.expect_refusals();
        }
        let corrections = tuples.typed::<(K, T)>();
        for (place, (_, correction)) in shard.locate(corrections)?.into_iter().zip(corrections.drain(..)) {
            let place = place as usize;
            if let Some(now) = now {
                shard.expire(place, txid, now);
            }
            let value = (self.1)(shard.latest(place), correction);
            if value.is_some() {
                *shard.change(place, txid) = value;
                let due = shard.due(place);
                shard.save(place, due);
            } else if shard.latest(place).is_some() {
                shard.remove(place, txid);
            }
        }
        Ok(())
    }

    /// Reads the clock in every batch, as the state does, so that they agree if it is set back.
    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        local.get::<Now>().for_ttl(cx, self.0).map(|_| Step::Done)
    }
}
