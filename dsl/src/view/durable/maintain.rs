//! The node that remembers a durable view's rows. It sees only bytes, so it is compiled once.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::view::{DurableView, adopt, next_state};
use crate::encoding::{Encode, refuse_some_null};
use crate::exec::{Context, Local, Operator, Output, Site, Step};
use crate::plan::{Port, Verb};
use crate::rows::{Roots, Tree, damaged, decode_row};
use crate::shard::SharedShard;
use crate::state::{AnyLogic, KeyRejects, Opaque, StateHandle, Update};
use crate::store::Codec;
use crate::stream::Exchange;
use crate::tuples::{CHUNK, Tuples};
use crate::verbs::each_of;
use crate::{Error, ErrorKind, Key, Stream, Value};

/// A key's MessagePack and a row, and what is added to the row's weight.
#[derive(Serialize, Deserialize)]
pub(super) struct Packed {
    #[serde(with = "inline_bytes")]
    bytes: Bytes,
    key_length: usize,
    pub diff: i128,
    /// How many values come with it, or go. Only a sum tells that from the weight.
    pub values: i64,
}

/// Most edits take no allocation.
type Bytes = SmallVec<[u8; 72]>;

mod inline_bytes {
    use super::Bytes;

    pub fn serialize<S: serde::Serializer>(bytes: &Bytes, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
        serde_bytes::deserialize(from).map(Bytes::from_vec)
    }
}

impl Packed {
    pub fn new(key: &[u8], row: &[u8], diff: i128) -> Self {
        let mut bytes = Bytes::with_capacity(key.len() + row.len());
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(row);
        Self { bytes, key_length: key.len(), diff, values: 0 }
    }

    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length]
    }

    pub fn row(&self) -> &[u8] {
        &self.bytes[self.key_length..]
    }
}

/// Takes a row and its weight.
pub(super) type Emit<'a> = dyn FnMut(&[u8], i128) + 'a;

/// Applies a key's edits to its rows, and emits how its results change. Those are values in MessagePack.
pub(super) type Recipe =
    Box<dyn Fn(&mut Tree<'_>, &[Packed], &mut Emit<'_>) -> Result<(), Error> + Send + Sync>;

/// Adds the one row for a value, with its weight.
pub(super) type Pack<V> = Box<dyn Fn(&V, &mut Emit<'_>) -> anyhow::Result<()> + Send + Sync>;

pub(super) fn pack_value<T: Serialize>(value: &T) -> anyhow::Result<Vec<u8>> {
    let packed = (value as &dyn Encode).key_bytes(Codec::MessagePack)?;
    refuse_some_null(value, &packed).map_err(cannot_be_kept)?;
    Ok(packed)
}

#[cold]
fn cannot_be_kept(cause: anyhow::Error) -> Error {
    Error::new(ErrorKind::Input, format!("a row of the view cannot be kept: {cause}"))
}

impl<K: Key, V: Value> DurableView<K, V> {
    #[track_caller]
    pub(super) fn pack(self, verb: Verb, pack: Pack<V>) -> Stream<Packed> {
        each_of(&self.changes.node(verb).internal(), move |_, (key, value, diff): (K, V, i64), out| {
            let key = pack_value(&key)?;
            let edit = |row: &[u8], weight| Packed {
                values: diff,
                ..Packed::new(&key, row, weight * i128::from(diff))
            };
            Ok(pack(&value, &mut |row, weight| out.emit(edit(row, weight)))?)
        })
    }

    /// Keeps the rows that `pack` makes, and gives what the recipe makes of those.
    #[track_caller]
    pub(super) fn maintain<W: Value>(self, verb: Verb, pack: Pack<V>, recipe: Recipe) -> DurableView<K, W> {
        let name = self.name.clone();
        DurableView { changes: unpack(maintain(&name, verb, self.pack(verb, pack), recipe), verb), name }
    }
}

#[track_caller]
pub(super) fn unpack<K: Key, V: Value>(packed: Stream<Packed>, verb: Verb) -> Stream<(K, V, i64)> {
    each_of(&packed.node(verb).internal(), |_, packed: Packed, out| {
        out.emit((decode_row(packed.key())?, decode_row(packed.row())?, packed.diff as i64));
        Ok(())
    })
}

#[track_caller]
fn by_owner(edits: Stream<Packed>, verb: Verb) -> Exchange<Packed> {
    edits.exchange(verb, |edit, sender, all, _| sender.send(Site::owner(edit.key(), all.len()), edit))
}

#[track_caller]
pub(super) fn maintain(view: &str, verb: Verb, edits: Stream<Packed>, recipe: Recipe) -> Stream<Packed> {
    let name = next_state(view, &edits);
    let node = by_owner(edits, verb).receiver(verb);
    let state = StateHandle::with_rows(&node, &name, Opaque::with_log(), KeyRejects::<()>::new(&node).0.id);
    adopt(view, &state);
    let (results, out) = node.output();
    state.keep_with(Box::new(Maintain { recipe, out }));
    results
}

/// Gives each batch's net changes, with the rows that a key loses before those that it gains.
#[track_caller]
pub(super) fn netted(edits: Stream<Packed>, verb: Verb) -> Stream<Packed> {
    let node = by_owner(edits, verb).receiver(verb).internal();
    let (net, out) = node.output();
    node.run(Box::new(Net(out)));
    net
}

/// Sorts edits, and adds up those of one row.
fn net(edits: &mut Vec<Packed>) {
    // No key's MessagePack begins another's, so this is the order of keys and then of rows.
    edits.sort_unstable_by(|a, b| a.bytes[..].cmp(&b.bytes[..]));
    edits.dedup_by(|later, first| {
        let is_same = later.bytes == first.bytes;
        if is_same {
            first.diff = first.diff.wrapping_add(later.diff);
            first.values += later.values;
        }
        is_same
    });
    edits.retain(|edit| edit.diff != 0 || edit.values != 0);
}

fn losses_first(edits: &mut Vec<Packed>, out: &mut Output<'_, Packed>) {
    edits.extract_if(.., |edit| edit.diff < 0).for_each(out.outlet());
    edits.drain(..).for_each(out.outlet());
}

struct Net(Port<Packed>);

impl Operator for Net {
    fn push(&self, _: &Rc<Context>, local: &mut Local, edits: &mut dyn Tuples) -> Result<(), Error> {
        edits.move_to(local.get::<Vec<Packed>>());
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let mut edits = std::mem::take(local.get::<Vec<Packed>>());
        net(&mut edits);
        losses_first(&mut edits, &mut cx.output(self.0));
        Ok(Step::Done)
    }
}

struct Maintain {
    recipe: Recipe,
    out: Port<Packed>,
}

/// The batch's edits, and how many are done once they are netted.
type Progress = (Vec<Packed>, Option<usize>);

impl AnyLogic for Maintain {
    fn push(&self, update: &mut Update<'_>, _: &SharedShard, edits: &mut dyn Tuples) -> Result<(), Error> {
        edits.move_to(&mut update.local.get::<Progress>().0);
        Ok(())
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        let progress = update.local.get::<Progress>();
        let done = progress.1.get_or_insert_with(|| {
            net(&mut progress.0);
            0
        });
        let by_key: Vec<_> =
            progress.0[*done..].chunk_by(|a, b| a.key() == b.key()).take(CHUNK / 4).collect();
        if by_key.is_empty() {
            *progress = Progress::default();
            return Ok(Step::Done);
        }
        let shard = &mut *shard.typed();
        let roots = Roots::locate_with(shard, by_key.len(), &|index, out| {
            out.extend_from_slice(by_key[index][0].key());
            Ok(())
        })?;
        let mut results = Vec::new();
        let mut out = update.cx.output(self.out);
        for (index, edits) in by_key.into_iter().enumerate() {
            let emit = &mut |value: &[u8], diff| results.push(Packed::new(edits[0].key(), value, diff));
            (self.recipe)(&mut roots.tree(shard, index, update.txid), edits, emit)?;
            net(&mut results);
            losses_first(&mut results, &mut out);
            *done += edits.len();
        }
        Ok(Step::More)
    }
}

/// A row's value: its weight, zigzagged, without its high zero bytes.
pub(super) fn weight(value: &[u8]) -> Result<i128, Error> {
    let mut bytes = [0; 16];
    bytes.get_mut(..value.len()).ok_or_else(damaged)?.copy_from_slice(value);
    let zigzag = u128::from_le_bytes(bytes);
    Ok((zigzag >> 1) as i128 ^ -((zigzag & 1) as i128))
}

/// Adds to a row's weight, and gives the new one. A row without weight is removed.
pub(super) fn add_weight(tree: &mut Tree<'_>, row: &[u8], diff: i128) -> Result<i128, Error> {
    let total = tree.get(row)?.map_or(Ok(0), weight)?.wrapping_add(diff);
    let zigzag = (total << 1 ^ total >> 127) as u128;
    let value = &zigzag.to_le_bytes()[..16 - zigzag.leading_zeros() as usize / 8];
    tree.check(row, value).map_err(|cause| Error::new(ErrorKind::Input, Error::from(cause)))?;
    if diff != 0 {
        if total == 0 { tree.remove(row) } else { tree.insert(row, value) }?;
    }
    Ok(total)
}

/// For rows whose weight is how many copies of them there are.
pub(super) fn add_copies(tree: &mut Tree<'_>, row: &[u8], diff: i128) -> Result<(), Error> {
    if add_weight(tree, row, diff)? >= 0 {
        return Ok(());
    }
    let message = "a row was taken back that the view does not have; make its functions depend on their arguments \
                   alone, and raise its version when they change; a stream must retract only what it has inserted";
    Err(Error::new(ErrorKind::Topology, message))
}
