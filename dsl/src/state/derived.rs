//! A state that lives in the workers' memory, and is worked out anew from other states in every attempt.

use std::marker::PhantomData;
use std::rc::Rc;

use super::handle::MapState;
use super::logic::KeyRejects;
use super::persister::seal;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::StateId;
use crate::keys::Groups;
use crate::plan::{Storage, Verb};
use crate::shard::Sealer;
use crate::stream::Exchange;
use crate::tuples::{CHUNK, Parts, Reader, Tuples, WireCodec, pack, unpack};
use crate::{Error, ErrorKind, Key, Stream, Txid, Value};

/// Rows that come or go.
#[derive(Clone)]
pub(crate) struct Delta<K, V> {
    pub key: K,
    pub value: V,
    /// How many copies come, or go if it is negative.
    pub diff: isize,
    /// The row was there before this batch, which is the first of its attempt.
    pub restored: bool,
}

/// Adds a state that holds the rows. In one batch, a key may lose the row that it has and gain at most one.
#[track_caller]
pub(crate) fn derive<K: Key, V: Value + PartialEq>(
    verb: Verb,
    deltas: Stream<Delta<K, V>>,
    name: &str,
) -> MapState<K, V> {
    let node = deltas.exchange_deltas(verb).receiver(verb);
    let (never_rejected, _) = KeyRejects::new(&node);
    let state = MapState::new(&node, name, Storage::Memory, never_rejected).readable();
    let ports = [state.handle.changes_port, state.handle.table_port];
    node.run(Box::new(Derive::<K, V> { state: state.handle.id, ports, rows: PhantomData }));
    state
}

impl<K: Key, V: Value> Stream<Delta<K, V>> {
    /// Sends each delta to its key's owner.
    #[track_caller]
    pub(crate) fn exchange_deltas(self, verb: Verb) -> Exchange<Delta<K, V>> {
        let codec = WireCodec::of_parts::<Delta<K, V>>();
        self.exchange_with(verb, codec, |delta, sender, receivers, _| {
            let owner = sender.owner(&delta.key, receivers.len());
            sender.send(owner, delta);
        })
    }
}

impl<K: Key, V: Value> Parts for Delta<K, V> {
    fn pack(&self, out: &mut Vec<u8>) -> anyhow::Result<()> {
        pack(&self.key, out)?;
        pack(&self.value, out)?;
        pack(&(self.diff, self.restored), out)
    }

    fn unpack(from: &mut Reader<'_>) -> anyhow::Result<Self> {
        let key = unpack(from)?;
        let value = unpack(from)?;
        let (diff, restored) = unpack(from)?;
        Ok(Self { key, value, diff, restored })
    }
}

struct Derive<K, V> {
    state: StateId,
    ports: [usize; 2],
    rows: PhantomData<fn(K, V)>,
}

struct Progress<K, V> {
    edits: Groups<K, Edit<V>>,
    /// The edits that are left, last first, once the restored rows have been sealed.
    applying: Option<Vec<(K, Edit<V>)>>,
    sealer: Sealer,
}

impl<K, V> Default for Progress<K, V> {
    fn default() -> Self {
        Self { edits: Groups::default(), applying: None, sealer: Sealer::default() }
    }
}

/// What a batch does to one key.
struct Edit<V> {
    value: Option<V>,
    diff: isize,
}

impl<K: Key, V: Value + PartialEq> Operator for Derive<K, V> {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, deltas: &mut dyn Tuples) -> Result<(), Error> {
        let progress = local.get::<Progress<K, V>>();
        let mut earlier = Vec::new();
        for Delta { key, value, diff, restored } in deltas.typed::<Delta<K, V>>().drain(..) {
            if restored {
                earlier.push((key, Edit { value: Some(value), diff }));
                continue;
            }
            let (_, edit) = progress.edits.entry(key, || Edit { value: None, diff: 0 });
            edit.diff += diff;
            if diff > 0 {
                edit.value = Some(value);
            }
        }
        self.apply(cx, &mut earlier, cx.read_txid())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let progress = local.get::<Progress<K, V>>();
        match &mut progress.applying {
            None if seal_restored(cx, self.state, &mut progress.sealer)? => {
                progress.applying.insert(progress.edits.take()).reverse();
            }
            None => {}
            Some(edits) if !edits.is_empty() => {
                let mut some = edits.split_off(edits.len().saturating_sub(CHUNK));
                some.reverse();
                self.apply(cx, &mut some, cx.txid())?;
            }
            Some(_) => {
                let step = seal(cx, self.state, self.ports, &mut progress.sealer, &mut |_, _, _| {})?;
                progress.applying.take_if(|_| step == Step::Done);
                return Ok(step);
            }
        }
        Ok(Step::More)
    }
}

impl<K: Key, V: Value + PartialEq> Derive<K, V> {
    fn apply(&self, cx: &Context, edits: &mut Vec<(K, Edit<V>)>, txid: Txid) -> Result<(), Error> {
        let shard = cx.shard(self.state);
        let mut shard = shard.typed::<K, V>();
        let places = shard.locate(edits)?;
        for (&place, (_, Edit { value, diff })) in places.iter().zip(edits) {
            let latest = shard.latest(place as usize);
            if isize::from(latest.is_some()) + *diff != isize::from(value.is_some()) {
                let message = "a function under this view gave two results for one row; \
                               make it depend on its arguments alone";
                return Err(Error::new(ErrorKind::Topology, message));
            }
            if latest != value.as_ref() {
                *shard.change(place as usize, txid) = value.take();
            }
        }
        Ok(())
    }
}

/// What was restored is no change, so neither the streams nor a subscriber hear of it. Returns whether it is done.
fn seal_restored(cx: &Context, state: StateId, sealer: &mut Sealer) -> Result<bool, Error> {
    let report = cx.shard(state).erased().seal(state, false, sealer, &mut |_, _| {}, &mut |_, _, _| {})?;
    Ok(report.map(|report| sealer.count_keys(report.keys_added)).is_some())
}
