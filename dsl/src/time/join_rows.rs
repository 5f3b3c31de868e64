//! The rows of one key in a join by time.
//!
//! A tuple's row is under the latest time that a partner can have. Its value is its [`Fate`], its own time, and the
//! tuple. Two tuples are partners if each is no later than the other's row.

use serde::Deserialize;
use smallvec::SmallVec;

use super::waiting::{RowKey, Timeline, show_waiting, time_of, within_budget};
use super::watermark::Watermark;
use super::within::Reach;
use crate::Error;
use crate::rows::{Tree, damaged, read_time, time_key};

pub(super) const LEFT: Timeline = Timeline(0);
pub(super) const RIGHT: Timeline = Timeline(1);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum Fate {
    Open = 0,
    Paired = 1,
    /// The end of an input had it emitted without a partner, so one that comes in a later run is late.
    Alone = 2,
}

pub(super) struct JoinRows {
    pub reach: Reach,
    /// By side, whether a tuple without a partner is emitted too.
    pub outer: [bool; 2],
}

/// A tuple that has just come.
pub(super) struct Arrival<'a> {
    pub side: Timeline,
    pub time: i64,
    /// The latest time of a partner.
    pub last: i64,
    /// Its [`prefix`] as an open one, and its encoding.
    pub row: anyhow::Result<&'a [u8]>,
}

/// Takes the pair's time and the partner.
type Pair<'a> = dyn FnMut(i64, &[u8]) -> Result<(), Error> + 'a;

/// Takes the key, the side, the result's time and the tuple.
type Alone<'a> = dyn FnMut(&[u8], Timeline, i64, &[u8]) -> Result<(), Error> + 'a;

type Row = SmallVec<[u8; 128]>;

/// What comes before the tuple in its row.
pub(super) fn prefix(fate: Fate, time: i64) -> [u8; 9] {
    let mut prefix = [fate as u8; 9];
    prefix[1..].copy_from_slice(&time_key(time));
    prefix
}

fn parts(row: &[u8]) -> Result<(u8, i64, &[u8]), Error> {
    let (prefix, tuple) = row.split_first_chunk::<9>().ok_or_else(damaged)?;
    Ok((prefix[0], read_time(&prefix[1..]).ok_or_else(damaged)?, tuple))
}

/// A row of a join as of a time, as text.
pub(super) fn show_as_of(key: &[u8], tuple: &[u8]) -> String {
    format!("{}, {}", if key.starts_with(&[LEFT.0]) { "left" } else { "right" }, show_waiting(key, tuple))
}

pub(super) fn show_within(key: &[u8], row: &[u8]) -> String {
    let (_, time, tuple) = parts(row).unwrap_or_default();
    show_as_of(&Timeline(key.first().copied().unwrap_or_default()).key(time), tuple)
}

fn with_fate(row: &[u8], fate: Fate) -> Row {
    let mut row = Row::from_slice(row);
    row[0] = fate as u8;
    row
}

impl JoinRows {
    /// Pairs a new tuple, and has it wait. Gives whether it has missed a partner, or why it could never be stored.
    pub fn add(
        &self,
        tree: &mut Tree<'_>,
        Arrival { side, time, last, row }: Arrival<'_>,
        pair: &mut Pair<'_>,
    ) -> Result<anyhow::Result<bool>, Error> {
        let row = match row.and_then(|row| tree.check(&[0; 18], row).map(|()| row)) {
            Ok(row) => row,
            Err(cause) => return Ok(Err(cause)),
        };
        let other = if side == LEFT { RIGHT } else { LEFT };
        let near = other.ranks(tree, time..last + self.reach.longest()[usize::from(other.0)] + 1)?;
        let mut fate = Fate::Open;
        let mut missed = false;
        let mut first_paired = Vec::new();
        tree.visit(near, false, &mut |key, row| match parts(row)? {
            (_, theirs, _) if theirs > last => Ok(()),
            (fate, ..) if fate == Fate::Alone as u8 => {
                missed = true;
                Ok(())
            }
            (their_fate, theirs, partner) => {
                if their_fate == Fate::Open as u8 {
                    first_paired.push((RowKey::from_slice(key), with_fate(row, Fate::Paired)));
                }
                fate = Fate::Paired;
                pair(time.max(theirs), partner)
            }
        })?;
        first_paired.iter().try_for_each(|(key, row)| tree.insert(key, row).map(drop))?;
        let paired = (fate == Fate::Paired).then(|| with_fate(row, fate));
        let stored = side.push(tree, last, Ok(paired.as_deref().unwrap_or(row)))?;
        tree.advance_due(last + 1);
        tree.set_swept(&[]);
        Ok(stored.map(|()| missed))
    }

    /// Lets go of the tuples that can find no more partners. Returns whether the budget was too small.
    pub fn settle(
        &self,
        tree: &mut Tree<'_>,
        watermark: Watermark,
        budget: &mut usize,
        alone: &mut Alone<'_>,
    ) -> Result<bool, Error> {
        let user_key = Row::from_slice(if self.outer == [false; 2] { &[] } else { tree.key() });
        // Gives whether the row was emitted.
        let mut emit = |key: &[u8], row: &[u8]| {
            let side = Timeline(*key.first().ok_or_else(damaged)?);
            let (fate, time, tuple) = parts(row)?;
            let is_alone = fate == Fate::Open as u8 && self.outer[usize::from(side == RIGHT)];
            if is_alone {
                alone(&user_key, side, time_of(key)?.max(time), tuple)?;
            }
            Ok::<_, Error>(is_alone)
        };
        let mut is_cut = false;
        let mut last = None;
        for side in [LEFT, RIGHT] {
            let mut gone = side.ranks(tree, i64::MIN..watermark.time)?;
            is_cut |= within_budget(&mut gone, budget);
            if self.outer[usize::from(side == RIGHT)] {
                tree.visit(gone.clone(), false, &mut |key, row| emit(key, row).map(drop))?;
            }
            tree.remove_ranks(gone)?;
            last = last.into_iter().chain(side.first(tree, i64::MIN)?).min();
        }
        tree.set_due(last.map(|last| last + 1));
        if self.outer == [false; 2] || !watermark.has_ended() || is_cut {
            return Ok(is_cut);
        }

        // At the end of the input, the tuples without a partner are emitted. They stay, for a later run.
        let mut swept = tree.swept().to_vec();
        let mut ranks = tree.rank(&[&swept[..], &[0]].concat())?..tree.len();
        let is_cut = within_budget(&mut ranks, budget);
        let mut marked = Vec::new();
        tree.visit(ranks, false, &mut |key, row| {
            key.clone_into(&mut swept);
            marked.extend(emit(key, row)?.then(|| (RowKey::from_slice(key), with_fate(row, Fate::Alone))));
            Ok(())
        })?;
        marked.iter().try_for_each(|(key, row)| tree.insert(key, row).map(drop))?;
        // A cut in another key starts the sweep anew, and this one must not use the budget up again.
        tree.set_swept(&swept);
        Ok(is_cut)
    }
}
