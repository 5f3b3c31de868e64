//! The rows of one key in an interval join. A row's value is its [`Fate`] and then its tuple.

use serde::Deserialize;
use smallvec::SmallVec;

use super::waiting::{RowKey, Timeline, within_budget};
use super::watermark::Watermark;
use crate::Error;
use crate::rows::{Tree, damaged};

pub(super) const LEFT: Timeline = Timeline(0);
pub(super) const RIGHT: Timeline = Timeline(1);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum Fate {
    Open = 0,
    Paired = 1,
    /// The end of an input had it emitted without a partner, so one that comes in a later run is late.
    Alone = 2,
}

#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub before: i64,
    pub after: i64,
    /// A left tuple without a partner is emitted too.
    pub outer: bool,
}

/// Takes the partner's tuple.
type Pair<'a> = dyn FnMut(&[u8]) -> Result<(), Error> + 'a;

/// Takes the key and the tuple.
type Alone<'a> = dyn FnMut(&[u8], &[u8]) -> Result<(), Error> + 'a;

fn row(fate: Fate, tuple: &[u8]) -> SmallVec<[u8; 128]> {
    let mut row = SmallVec::from_slice(&[fate as u8]);
    row.extend_from_slice(tuple);
    row
}

impl Interval {
    /// How long after its own time a tuple of this side can find a partner.
    fn reach(self, side: Timeline) -> i64 {
        if side == LEFT { self.after } else { self.before }
    }

    /// Pairs a new tuple, and has it wait. Gives whether it has missed a partner, or why it could never be stored.
    pub fn add(
        self,
        tree: &mut Tree<'_>,
        side: Timeline,
        time: i64,
        tuple: anyhow::Result<&[u8]>,
        pair: &mut Pair<'_>,
    ) -> Result<anyhow::Result<bool>, Error> {
        let tuple = match tuple.and_then(|tuple| tree.check(&[0; 19], tuple).map(|()| tuple)) {
            Ok(tuple) => tuple,
            Err(cause) => return Ok(Err(cause)),
        };
        let other = if side == LEFT { RIGHT } else { LEFT };
        let partners = other.ranks(tree, time - self.reach(other)..time + self.reach(side) + 1)?;
        let mut fate = Fate::Open;
        let mut missed = false;
        let mut first_paired = Vec::new();
        tree.visit(partners, false, &mut |key, value| {
            let (&theirs, partner) = value.split_first().ok_or_else(damaged)?;
            if theirs == Fate::Alone as u8 {
                missed = true;
                return Ok(());
            }
            if theirs == Fate::Open as u8 {
                first_paired.push((RowKey::from_slice(key), row(Fate::Paired, partner)));
            }
            fate = Fate::Paired;
            pair(partner)
        })?;
        first_paired.iter().try_for_each(|(key, value)| tree.insert(key, value).map(drop))?;
        let key = side.next_key(tree, time);
        tree.insert(&key, &row(fate, tuple))?;
        tree.advance_due(time + self.reach(side) + 1);
        tree.set_swept(&[]);
        Ok(Ok(missed))
    }

    /// Lets go of the tuples that can find no more partners. Returns whether the budget was too small.
    pub fn settle(
        self,
        tree: &mut Tree<'_>,
        watermark: Watermark,
        budget: &mut usize,
        alone: &mut Alone<'_>,
    ) -> Result<bool, Error> {
        let user_key = SmallVec::<[u8; 32]>::from_slice(tree.key());
        let mut is_cut = false;
        let mut due = None;
        for side in [LEFT, RIGHT] {
            let mut gone = side.ranks(tree, i64::MIN..watermark.time.saturating_sub(self.reach(side)))?;
            is_cut |= within_budget(&mut gone, budget);
            if self.outer && side == LEFT {
                tree.visit(
                    gone.clone(),
                    false,
                    &mut |_, value| match value.strip_prefix(&[Fate::Open as u8]) {
                        Some(tuple) => alone(&user_key, tuple),
                        None => Ok(()),
                    },
                )?;
            }
            tree.remove_ranks(gone)?;
            due = due
                .into_iter()
                .chain(side.first(tree, i64::MIN)?.map(|time| time + self.reach(side) + 1))
                .min();
        }
        tree.set_due(due);
        if self.outer && watermark.has_ended() && !is_cut {
            is_cut = sweep(tree, budget, &mut |tuple| alone(&user_key, tuple))?;
        }
        Ok(is_cut)
    }
}

/// At the end of the input, emits the left tuples that have no partner. They stay, for a later run.
fn sweep(tree: &mut Tree<'_>, budget: &mut usize, alone: &mut Pair<'_>) -> Result<bool, Error> {
    let mut ranks = tree.ranks(&[tree.swept(), &[0]].concat(), &RIGHT.key(i64::MIN))?;
    let is_cut = within_budget(&mut ranks, budget);
    let mut last = tree.swept().to_vec();
    let mut marked = Vec::new();
    tree.visit(ranks, false, &mut |key, value| {
        key.clone_into(&mut last);
        let Some(tuple) = value.strip_prefix(&[Fate::Open as u8]) else { return Ok(()) };
        marked.push((RowKey::from_slice(key), row(Fate::Alone, tuple)));
        alone(tuple)
    })?;
    marked.iter().try_for_each(|(key, value)| tree.insert(key, value).map(drop))?;
    if is_cut || !tree.swept().is_empty() {
        tree.set_swept(&last);
    }
    Ok(is_cut)
}
