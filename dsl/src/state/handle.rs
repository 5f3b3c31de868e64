use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::reads::Reads;
use crate::draft::Draft;
use crate::encoding::{Encode, RoundTrip};
use crate::ids::StateId;
use crate::plan::{Dues, Followable, Seed, Storage, StoredState, Verb};
use crate::shard::{EntryType, MapType, Merge, ValueFormat, WithSerde};
use crate::tuples::mismatch;
use crate::{Key, Rejected, Stream, Value};

/// A state that maps keys to values. Streams query it with `state_query`, and a client reads it directly.
#[doc(alias = "TridentState")]
pub struct MapState<K, V> {
    pub(crate) handle: StateHandle,
    changes: Stream<(K, Option<V>)>,
    table: Stream<(K, V)>,
    rejected: Stream<Rejected<K>>,
}

/// A [`MapState`] without its types.
#[derive(Clone)]
pub(crate) struct StateHandle {
    pub node: Draft,
    pub id: StateId,
    pub changes_port: usize,
    pub table_port: usize,
    /// `None` if users do not see the state.
    pub reads: Option<Reads>,
}

impl<K: Key, V: Value> MapState<K, V> {
    /// Makes `node` the owner of a new map.
    #[track_caller]
    pub(super) fn new(node: &Draft, name: &str, storage: Storage, rejected: Stream<Rejected<K>>) -> Self {
        let (changes, changes_port) = node.labelled_output("changes");
        let (table, table_port) = node.labelled_output("table");
        let entries = Box::new(MapType::<K, V> {
            format: Arc::new(WithSerde),
            merge: None,
            routing_key: None,
            page_of: None,
        });
        let handle = StateHandle::new(node, name, storage, entries, [changes_port.index, table_port.index]);
        Self { handle, changes, table, rejected }
    }

    /// Lets clients read the state.
    #[track_caller]
    pub(super) fn readable(mut self) -> Self {
        let (topology, id) = (&self.handle.node.topology, self.handle.id);
        let reads = Reads::add(topology, id);
        topology.plan().followable.push(Followable::new::<K, V>(id, reads.get, reads.scan));
        self.handle.reads = Some(reads);
        self
    }

    /// For each batch, each key that it wrote, with the new value.
    ///
    /// Cost: a copy of each changed key and value.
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
        self.changes_stream().per_tuple(Verb::NewValuesStream, |(key, value), out| {
            if let Some(value) = value {
                out.emit((key, value));
            }
        })
    }

    /// For each batch, each key that it wrote or removed, with the new value or `None`.
    ///
    /// Cost: a copy of each changed key and value.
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
        let format = self.map_type().format;
        let seed: Seed = Arc::new(move |codec, put| {
            let mut bytes = Vec::new();
            let [mut keys, mut values]: [RoundTrip; 2] = Default::default();
            for (key, value) in entries()? {
                let key_bytes = (&key as &dyn Encode).key_bytes(codec)?;
                bytes.clear();
                format.encode(codec, &value, &mut bytes)?;
                keys.check_key(codec, &key, &key_bytes)
                    .and_then(|()| values.check(codec, &value, &|| format.decode(codec, &bytes)))
                    .map_err(|cause| (&key as &dyn Encode).blame(cause))?;
                put(&key_bytes, &bytes)?;
            }
            Ok(())
        });
        self.handle.edit_stored("seed_with", &mut |stored| stored.seed = Some(seed.clone()));
        self
    }

    /// Removes each key once it has not been written for `ttl`, by the clock. That happens in a
    /// batch, which opens for it if there is no input, and shows in [`changes_stream`](Self::changes_stream).
    ///
    /// Keys that were stored without a `ttl` are written once more, and live from then.
    ///
    /// Cost: a timer for each key.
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
        self.handle.set_dues("ttl", Dues::Ttl(crate::clock::millis(self.node(), "the `ttl`", ttl, 1)));
        self
    }

    /// At every start, reads all that the state's own spouts have before any other spout is read. So a stream that looks
    /// keys up in a table finds all that the table's input held by then.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([[2]], |ids| {
    ///     let rows = FixedBatchSpout::new(1, [(1, Some('a')), (2, Some('b'))]);
    ///     let names = ids.topology().new_stream("rows", rows).persistent_upsert("names", Opaque::memory());
    ///     ids.state_query(names.load_first(), MapGet)
    /// })?;
    /// assert_eq!(rows, [(2, Some('b'))]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "bootstrap")]
    pub fn load_first(&self) -> &Self {
        self.node().topology.plan().loaded_first.push(self.handle.id);
        self
    }

    pub(crate) fn node(&self) -> &Draft {
        &self.handle.node
    }

    /// Says how two values become one, should their keys turn out to be equal.
    pub(crate) fn merged_by(&self, merge: Box<dyn Merge<V>>) {
        self.handle.set_entries(Box::new(MapType { merge: Some(merge.into()), ..self.map_type() }));
    }

    /// Places keys by a part of them.
    pub(crate) fn routed_by(&self, part: fn(&K) -> &dyn Encode) {
        self.handle.set_entries(Box::new(MapType { routing_key: Some(part), ..self.map_type() }));
    }

    pub(crate) fn stored_as(self, format: impl ValueFormat<V> + 'static) -> Self {
        self.handle.set_entries(Box::new(MapType { format: Arc::new(format), ..self.map_type() }));
        self
    }

    fn map_type(&self) -> MapType<K, V> {
        match (&*self.handle.entries() as &dyn Any).downcast_ref::<MapType<K, V>>() {
            Some(map_type) => map_type.clone(),
            None => mismatch(),
        }
    }
}

impl StateHandle {
    pub(super) fn new(
        node: &Draft,
        name: &str,
        storage: Storage,
        entries: Box<dyn EntryType>,
        [changes_port, table_port]: [usize; 2],
    ) -> Self {
        let id = node.add_state(name, storage, Some(entries));
        Self { node: node.clone(), id, changes_port, table_port, reads: None }
    }

    pub(crate) fn entries(&self) -> Arc<dyn EntryType> {
        self.node.topology.plan().states[self.id].entries.clone().expect("a map has entries")
    }

    fn set_entries(&self, entries: Box<dyn EntryType>) {
        self.node.topology.plan().states[self.id].entries = Some(entries.into());
    }

    pub(crate) fn set_replayable(&self, replayable: bool) {
        self.edit_stored("persistent_aggregate", &mut |stored| stored.replayable = replayable);
    }

    /// Makes the state one that follows time.
    pub(crate) fn set_dues(&self, verb: &str, dues: Dues) {
        let mut before = Dues::Unused;
        self.edit_stored(verb, &mut |stored| {
            stored.replayable = false;
            before = std::mem::replace(&mut stored.dues, dues);
        });
        self.node.lock().parameters = format!("{dues:?}");
        self.node.topology.plan().timed = true;
        if before == Dues::Timers {
            self.node.misuse("a state with timers cannot have a `ttl`; remove the key when its timer fires");
        }
    }

    pub(crate) fn edit_stored(&self, verb: &str, edit: &mut dyn FnMut(&mut StoredState)) {
        let mut plan = self.node.topology.plan();
        if let Storage::Engine(stored) = &mut plan.states[self.id].storage {
            return edit(stored);
        }
        drop(plan);
        self.node.misuse(format_args!("`{verb}` needs a stored state, and this one is derived"));
    }
}

impl<K: Key, V: Value> Clone for MapState<K, V> {
    fn clone(&self) -> Self {
        Self {
            handle: self.handle.clone(),
            changes: self.changes.clone(),
            table: self.table.clone(),
            rejected: self.rejected.clone(),
        }
    }
}

impl<K, V> fmt::Debug for MapState<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changes.source.describe(f, "MapState(")
    }
}
