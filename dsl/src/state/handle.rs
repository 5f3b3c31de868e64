use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::binding::WithSerde;
use super::persister::blame_key;
use super::{Dues, MapScan, Shard, Slot, StoredState, ValueFormat};
use crate::encoding::RoundTrip;
use crate::exec::{Router, Step, Wiring};
use crate::plan::{Draft, StateId, Storage};
use crate::{Function, Key, Rejected, Stream, Value};

/// A state that maps keys to values. Streams query it with `state_query`, and a client reads it directly.
#[doc(alias = "TridentState")]
pub struct MapState<K, V> {
    id: StateId,
    changes: Stream<(K, Option<V>)>,
    table: Stream<(K, V)>,
    rejected: Stream<Rejected<K>>,
    /// The functions behind a client's typed reads.
    #[allow(clippy::type_complexity)]
    reads: Option<(Function<Vec<K>, (usize, Option<V>)>, Function<(), (K, V)>)>,
}

impl<K: Key, V: Value> MapState<K, V> {
    #[doc(hidden)]
    #[track_caller]
    pub fn new(
        id: StateId,
        changes: Stream<(K, Option<V>)>,
        table: Stream<(K, V)>,
        rejected: Stream<Rejected<K>>,
    ) -> Self {
        let state = Self { id, changes, table, rejected, reads: None };
        let topology = &state.node().topology;
        let get = topology.add_function(None, |keys: Stream<Vec<K>>| {
            let numbered = keys.flat_map(|keys| keys.into_iter().enumerate());
            numbered.state_query_by(&state, |(_, key)| key.clone()).map(|((index, _), value)| (index, value))
        });
        let scan = topology
            .add_function(None, |all| all.state_query(&state, MapScan).map(|((), key, value)| (key, value)));
        Self { reads: Some((get, scan)), ..state }
    }

    /// For each batch, each key that it wrote, with the new value.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([['a'], ['b'], ['a']], |letters| {
    ///     let counts = letters.group_by(|letter| *letter).persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.new_values_stream()
    /// })?;
    /// assert_eq!(rows, [('a', 1), ('b', 1), ('a', 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "newValuesStream")]
    #[track_caller]
    pub fn new_values_stream(&self) -> Stream<(K, V)> {
        self.changes_stream()
            .per_tuple("new_values_stream", |(key, value), out| out.emit_all(value.map(|value| (key, value))))
    }

    /// For each batch, each key that it wrote or removed, with the new value or `None`.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([['a', 'a']], |letters| {
    ///     let counts = letters.group_by(|letter| *letter).persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.changes_stream()
    /// })?;
    /// assert_eq!(rows, [('a', Some(2))]);
    /// # anyhow::Ok(())
    /// ```
    pub fn changes_stream(&self) -> Stream<(K, Option<V>)> {
        self.changes.clone()
    }

    /// For each batch, the whole state as that batch leaves it. It costs in proportion to the state's size.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([['a'], ['b']], |letters| {
    ///     let counts = letters.group_by(|letter| *letter).persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.table_stream()
    /// })?;
    /// assert_eq!(rows, [('a', 1), ('a', 1), ('b', 1)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn table_stream(&self) -> Stream<(K, V)> {
        self.table.clone()
    }

    /// The keys whose update was set aside, because the store could never take the key or its value or would not give
    /// it back equal, or because the aggregate would overflow. The key keeps the value that it had, and the cause says what could not be added.
    /// If nothing reads this stream, such an update stops the job.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let keys = collect([[('a', u128::MAX)], [('a', 1)]], |amounts| {
    ///     let sums = amounts.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum);
    ///     sums.rejected_stream().map(|rejected| rejected.tuple)
    /// })?;
    /// assert_eq!(keys, ['a']);
    /// # anyhow::Ok(())
    /// ```
    pub fn rejected_stream(&self) -> Stream<Rejected<K>> {
        self.rejected.clone()
    }

    /// Fills the state from existing totals, once: when it is created, before its first batch. If that is cut short
    /// it starts over. Of a repeated key, the last value holds.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([['a']], |letters| {
    ///     let counts = letters.group_by(|letter| *letter).persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.seed_with(|| Ok([('a', 41)])).new_values_stream()
    /// })?;
    /// assert_eq!(rows, [('a', 42)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn seed_with<I>(&self, entries: impl Fn() -> anyhow::Result<I> + Send + Sync + 'static) -> &Self
    where
        I: IntoIterator<Item = (K, V)>,
    {
        self.edit_stored("seed_with", |stored| {
            let format = stored.format::<V>();
            stored.seed = Some(Arc::new(move |codec, put| {
                let mut bytes = Vec::new();
                let [mut keys, mut values]: [RoundTrip; 2] = Default::default();
                for (key, value) in entries()? {
                    let key_bytes = crate::encoding::key_to_vec(codec, &key)?;
                    bytes.clear();
                    format.encode(codec, &value, &mut bytes)?;
                    keys.check_key(codec, &key, &key_bytes)
                        .and_then(|()| values.check(codec, &value, || format.decode(codec, &bytes)))
                        .map_err(|cause| blame_key(&key, cause))?;
                    put(&key_bytes, &bytes)?;
                }
                Ok(())
            }));
        });
        self
    }

    /// Overwrites keys from another stream, or removes them with `None`, as part of an ordinary commit. A batch's
    /// corrections apply before its own tuples. Feed it from a `PushSpout` to mend a key while the job runs.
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
        let node = corrections.post_by_key("correct_from", |(key, _)| key.clone()).receiver("correct_from");
        node.batches_only();
        if !node.shares_topology(self.node()) {
            return self;
        }
        self.edit_stored("correct_from", |stored| stored.replayable = false);
        let state = self.id;
        node.edit(|node| node.uses = Some(state));
        self.node().edit(|state| state.after.push(node.id));
        node.build(move |wiring| {
            let shard = shard::<K, V>(wiring, state);
            let mailbox = wiring.mailbox::<(K, Option<V>)>();
            let env = wiring.env();
            wiring.operator(move || {
                let Some(corrections) = mailbox.next()? else { return Ok(Step::Done) };
                let shard = &mut *shard.borrow_mut();
                let mut places = Vec::new();
                shard.locate(corrections.iter().map(|(key, _)| key.clone()), &mut places)?;
                for (place, (_, value)) in places.into_iter().zip(corrections) {
                    let mut slot = Slot::new(shard, place as usize, env.txid());
                    match value {
                        Some(value) => slot.set(value),
                        None => slot.remove(),
                    };
                    shard.save(place as usize);
                }
                Ok(Step::More)
            });
        });
        self
    }

    /// Removes each key once it has not been written for `ttl`, by the clock. That happens at the start of a
    /// batch, which opens for it if there is no input, and shows in [`changes_stream`](Self::changes_stream).
    ///
    /// Keys that were stored without a `ttl` are written once more, and live from then.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let input = TestSpout::<char>::new();
    /// let (mut driver, counts) = Driver::start(|topology| {
    ///     let letters = topology.new_stream("letters", input.clone()).group_by(|letter| *letter);
    ///     let counts = letters.persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.ttl(ms(1000));
    ///     counts
    /// })?;
    /// driver.feed(&input, ['a'])?;
    /// driver.advance(ms(999))?;
    /// assert_eq!(driver.get(&counts, 'a')?, Some(1));
    /// driver.advance(ms(1))?;
    /// assert_eq!(driver.get(&counts, 'a')?, None);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("expire", "time_to_live"))]
    #[track_caller]
    pub fn ttl(&self, ttl: Duration) -> &Self {
        self.set_dues("ttl", Dues::Ttl(crate::clock::millis(self.node(), "the `ttl`", ttl, 1)));
        self
    }

    pub(crate) fn set_dues(&self, verb: &str, dues: Dues) {
        let mut before = Dues::Unused;
        self.edit_stored(verb, |stored| {
            stored.replayable = false;
            before = std::mem::replace(&mut stored.dues, dues);
        });
        self.node().edit(|node| node.settings = format!("{dues:?}"));
        self.node().topology.edit(|plan| plan.timed = true);
        if before == Dues::Timers {
            self.node()
                .misuse("a state with timers cannot have a `ttl`; remove the key when its timer fires");
        }
    }

    #[doc(hidden)]
    pub fn id(&self) -> StateId {
        self.id
    }

    #[doc(hidden)]
    pub fn node(&self) -> &Draft {
        &self.changes.source
    }

    #[doc(hidden)]
    #[allow(clippy::type_complexity)]
    pub fn reads(&self) -> &(Function<Vec<K>, (usize, Option<V>)>, Function<(), (K, V)>) {
        self.reads.as_ref().expect("they are added before the handle is given out")
    }

    pub(crate) fn replayable(self) -> Self {
        self.edit_stored("persistent_aggregate", |stored| stored.replayable = true);
        self
    }

    /// Says how two values become one, should their keys turn out to be equal.
    pub(crate) fn merged_by(&self, merge: impl Fn(&mut V, V) -> anyhow::Result<()> + Send + Sync + 'static) {
        self.edit_stored("persistent_aggregate", |stored| {
            stored.merge = Some(Arc::new(move |stored, codec, [total, part]| {
                let format = stored.format::<V>();
                let mut merged = Vec::new();
                let mut total = format.decode(codec, total)?;
                merge(&mut total, format.decode(codec, part)?)?;
                format.encode(codec, &total, &mut merged).map(|()| merged)
            }));
        });
    }

    pub(crate) fn stored_as(self, format: impl ValueFormat<V> + 'static) -> Self {
        self.edit_stored("persistent_aggregate", |stored| stored.set_format::<K, V>(Arc::new(format)));
        self
    }

    fn edit_stored(&self, verb: &str, edit: impl FnOnce(&mut StoredState)) {
        let edited = self.node().topology.edit(|plan| match &mut plan.states[self.id].storage {
            Storage::Engine(stored) => {
                edit(stored);
                true
            }
            _ => false,
        });
        if !edited {
            self.node().misuse(format_args!("`{verb}` needs a stored state, and this one is derived"));
        }
    }
}

/// This worker's share of a state.
#[doc(hidden)]
pub fn shard<K: Key, V: Value>(wiring: &Wiring<'_>, state: StateId) -> Rc<RefCell<Shard<K, V>>> {
    wiring.state_value(state, || {
        let site = &wiring.resources.site;
        let binding = wiring.resources.bindings[state].clone();
        let (format, dues) = match &wiring.plan.states[state].storage {
            Storage::Engine(stored) => (stored.format(), stored.dues),
            _ => (Arc::new(WithSerde) as _, Dues::Unused),
        };
        let shard = Shard::new(binding, format, Router::groups_of(site.worker, site.workers));
        if dues == Dues::Unused { shard } else { shard.with_agenda() }
    })
}

impl<K: Key, V: Value> Clone for MapState<K, V> {
    fn clone(&self) -> Self {
        let changes = self.changes.clone();
        let table = self.table.clone();
        let rejected = self.rejected.clone();
        Self { id: self.id, changes, table, rejected, reads: self.reads.clone() }
    }
}

impl<K, V> fmt::Debug for MapState<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changes.source.edit(|node| write!(f, "MapState({node})"))
    }
}
