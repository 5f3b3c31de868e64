//! Matching the rows of two durable views by key. A row is its side and then its value.

use std::ops::Range;

use super::maintain::{Emit, Pack, Packed, add_copies, maintain, pack_value, unpack, weight};
use super::view::DurableView;
use crate::plan::Verb;
use crate::rows::Tree;
use crate::{Error, Key, Stream, Value};

const LEFT: u8 = 0;
const RIGHT: u8 = 1;

/// MessagePack's empty list. The next two bytes begin lists of one and two.
const LIST: u8 = 0x90;

impl<K: Key, V: Value> DurableView<K, V> {
    /// Every pair of a value of this view and one of the other under the same key. Both have the same name and version.
    ///
    /// Cost: a row for each value of both. A change costs in proportion to the rows that it pairs with.
    #[track_caller]
    pub fn join<W: Value>(self, other: DurableView<K, W>) -> DurableView<K, (V, W)> {
        let pairs = self.pair_up(Verb::Join, other);
        pairs.flat_map(|key, (left, mut right)| Some((key, (left, right.pop()?))))
    }

    /// [`join`](Self::join), and also each value whose key the other view lacks.
    ///
    /// Cost: as `join`.
    #[track_caller]
    pub fn left_join<W: Value>(self, other: DurableView<K, W>) -> DurableView<K, (V, Option<W>)> {
        self.pair_up(Verb::LeftJoin, other).map(|_, (left, mut right)| (left, right.pop()))
    }

    /// The right value is a list of one or none, since `Some(())` would read back as `None`.
    #[track_caller]
    fn pair_up<W: Value>(self, verb: Verb, other: DurableView<K, W>) -> DurableView<K, (V, Vec<W>)> {
        let name = self.name.clone();
        let is_same = name == other.name;
        let both = self.pack(verb, side(LEFT)).union(other.pack(verb, side(RIGHT))).internal();
        DurableView { changes: unpack(join(&name, is_same, verb, both), verb), name }
    }
}

fn side<V: Value>(side: u8) -> Pack<V> {
    Box::new(move |value, emit| pack_value(value).map(|row| emit(&[&[side], &row[..]].concat(), 1)))
}

#[track_caller]
fn join(view: &str, is_same_view: bool, verb: Verb, both: Stream<Packed>) -> Stream<Packed> {
    let outer = verb == Verb::LeftJoin;
    let pairs =
        maintain(view, verb, both, Box::new(move |tree, edits, emit| apply(tree, edits, outer, emit)));
    if !is_same_view {
        pairs.source.misuse("both sides are stored together, so give them the same name and version; to join a view of a stream with a state, use the state's `retract_stream().into_view(..)`");
    }
    pairs
}

fn ranks(tree: &mut Tree<'_>, side: u8) -> Result<Range<u64>, Error> {
    tree.ranks(&[side], &[side + 1])
}

/// Emits what `pair` makes of each row of a side, with the row's weight times `diff`.
fn emit_each(
    tree: &mut Tree<'_>,
    (side, diff): (u8, i128),
    pair: &dyn Fn(&[u8]) -> Vec<u8>,
    emit: &mut Emit<'_>,
) -> Result<(), Error> {
    let ranks = ranks(tree, side)?;
    tree.visit(ranks, false, &mut |row, copies| {
        weight(copies).map(|copies| emit(&pair(&row[1..]), copies * diff))
    })
}

fn matched(left: &[u8], right: &[u8]) -> Vec<u8> {
    [&[LIST | 2], left, &[LIST | 1], right].concat()
}

fn unmatched(left: &[u8]) -> Vec<u8> {
    [&[LIST | 2], left, &[LIST]].concat()
}

/// The edits of the left side come first, and so meet the old right side.
fn apply(tree: &mut Tree<'_>, edits: &[Packed], outer: bool, emit: &mut Emit<'_>) -> Result<(), Error> {
    let was_unmatched = outer && ranks(tree, RIGHT)?.is_empty();
    for edit in edits {
        let value = &edit.row()[1..];
        if edit.row()[0] == RIGHT {
            emit_each(tree, (LEFT, edit.diff), &|left| matched(left, value), emit)?;
        } else if was_unmatched {
            emit(&unmatched(value), edit.diff);
        } else {
            emit_each(tree, (RIGHT, edit.diff), &|right| matched(value, right), emit)?;
        }
        add_copies(tree, edit.row(), edit.diff)?;
    }
    if outer && was_unmatched != ranks(tree, RIGHT)?.is_empty() {
        emit_each(tree, (LEFT, if was_unmatched { -1 } else { 1 }), &unmatched, emit)?;
    }
    Ok(())
}
