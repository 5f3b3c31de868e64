use std::marker::PhantomData;
use std::rc::Rc;

use super::handle::MapState;
use crate::exec::{Context, Local, Operator};
use crate::ids::StateId;
use crate::plan::Verb;
use crate::tuples::Tuples;
use crate::{Error, Key, Stream, Value};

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
        let node = corrections
            .exchange_by_key(Verb::CorrectFrom, |(key, _)| key.clone())
            .receiver(Verb::CorrectFrom);
        node.batches_only();
        if node.uses(self.node(), self.handle.id) {
            self.handle.edit_stored("correct_from", &mut |stored| stored.replayable = false);
            self.node().after(node.id);
            node.run(Box::new(Correct::<K, V>(self.handle.id, PhantomData)));
        }
        self
    }
}

struct Correct<K, V>(StateId, PhantomData<fn(K, V)>);

impl<K: Key, V: Value> Operator for Correct<K, V> {
    fn is_blocked(&self, cx: &Context, _: &mut Local) -> bool {
        cx.shard(self.0).erased().holds_batch_up()
    }

    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let txid = cx.txid();
        let shard = cx.shard(self.0);
        let mut shard = shard.typed::<K, V>();
        let corrections = tuples.typed::<(K, Option<V>)>();
        for (place, (_, value)) in shard.locate(corrections)?.into_iter().zip(corrections.drain(..)) {
            let place = place as usize;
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
}
