//! The rows of one key's sessions. Their layout is part of the stored format.
//!
//! A session's row is under its end. Its value is its start, how often it has been emitted, and then its total.

use std::ops::Range;

use crate::Error;
use crate::rows::{Tree, damaged, read_time, time_key};
use crate::state::show_packed;
use crate::time::Timestamp;
use crate::time::waiting::{Timeline, show_waiting, time_of, within_budget};

const OPEN: Timeline = Timeline(0);

/// Those that have not changed since they were emitted.
const CLOSED: Timeline = Timeline(1);

/// A reducer cannot join two sessions, and takes tuples in time order, so they wait here.
pub(super) const WAITING: Timeline = Timeline(2);

/// How many of a session's tuples wait although they are behind the horizon, since one may yet come before them.
const HELD_BACK: u64 = 1000;

/// All of a session but its total.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: i64,
    pub end: i64,
    /// How often it, or a session that it has absorbed, has been emitted.
    pub emitted: u32,
    pub closed: bool,
}

/// Takes a session and its total.
type Visit<'a> = dyn FnMut(Span, &[u8]) -> Result<(), Error> + 'a;

/// The same, with the tree for the tuples that wait.
type Emit<'a> = dyn FnMut(&mut Tree<'_>, Span, &[u8]) -> Result<(), Error> + 'a;

impl Span {
    /// What comes before the total in its row.
    pub fn prefix(self) -> [u8; 12] {
        let mut prefix = [0; 12];
        prefix[..8].copy_from_slice(&time_key(self.start));
        prefix[8..].copy_from_slice(&self.emitted.to_be_bytes());
        prefix
    }

    fn read<'a>(key: &[u8], value: &'a [u8]) -> Result<(Self, &'a [u8]), Error> {
        let (start, rest) = value.split_first_chunk::<8>().ok_or_else(damaged)?;
        let (emitted, total) = rest.split_first_chunk().ok_or_else(damaged)?;
        let start = read_time(start).ok_or_else(damaged)?;
        let closed = key.starts_with(&[CLOSED.0]);
        Ok((Self { start, end: time_of(key)?, emitted: u32::from_be_bytes(*emitted), closed }, total))
    }

    fn timeline(self) -> Timeline {
        if self.closed { CLOSED } else { OPEN }
    }

    /// Writes its row, in place of those of the sessions that it covers.
    pub fn write(self, tree: &mut Tree<'_>, row: &[u8]) -> Result<(), Error> {
        for timeline in [OPEN, CLOSED] {
            let covered = timeline.ranks(tree, self.start + 1..self.end + 1)?;
            tree.remove_ranks(covered)?;
        }
        tree.insert(&self.timeline().key(self.end), row).map(drop)
    }
}

/// Stores a session that a batch has changed, whose total has the waiting tuples of the `folded` times. If it could never
/// be stored, it says why, and takes back the tuples that the batch has `added` to it, which are the last of their times.
pub(super) fn replace(
    tree: &mut Tree<'_>,
    span: Span,
    row: anyhow::Result<&[u8]>,
    folded: Option<Range<i64>>,
    added: &[i64],
) -> Result<anyhow::Result<()>, Error> {
    match row.and_then(|row| tree.check(&[0; 9], row).map(|()| row)) {
        Ok(row) => {
            folded.map_or(Ok(()), |times| remove_waiting(tree, times))?;
            span.write(tree, row).map(Ok)
        }
        Err(cause) => {
            for time in added.iter().filter(|time| (span.start..span.end).contains(time)) {
                let after = tree.rank(&WAITING.key(time + 1))?;
                tree.remove_ranks(after.saturating_sub(1)..after)?;
            }
            Ok(Err(cause))
        }
    }
}

/// Of a session's times that are `behind` the horizon, those whose tuples wait no longer.
pub(super) fn settled(tree: &mut Tree<'_>, behind: Range<i64>) -> Result<Range<i64>, Error> {
    let mut end = behind.start;
    if tree.len() > HELD_BACK && !behind.is_empty() {
        let ranks = WAITING.ranks(tree, behind.clone())?;
        if ranks.end - ranks.start > HELD_BACK {
            let first_held = ranks.end - HELD_BACK;
            tree.visit(first_held..first_held + 1, false, &mut |key, _| time_of(key).map(|time| end = time))?;
        }
    }
    Ok(behind.start..end)
}

fn visit_ranks(tree: &mut Tree<'_>, ranks: Range<u64>, visit: &mut Visit<'_>) -> Result<(), Error> {
    tree.visit(ranks, false, &mut |key, value| {
        Span::read(key, value).and_then(|(span, total)| visit(span, total))
    })
}

/// Visits the sessions that overlap these times, and perhaps two more. The open ones come first.
pub(super) fn visit_near(tree: &mut Tree<'_>, times: Range<i64>, visit: &mut Visit<'_>) -> Result<(), Error> {
    if tree.len() == 0 {
        return Ok(());
    }
    for timeline in [OPEN, CLOSED] {
        let ending = timeline.ranks(tree, times.start + 1..times.end)?;
        let last = tree.rank(&[timeline.0 + 1])?;
        visit_ranks(tree, ending.start..last.min(ending.end + 1), visit)?;
    }
    Ok(())
}

pub(super) fn visit_open(tree: &mut Tree<'_>, emit: &mut Emit<'_>) -> Result<(), Error> {
    let open = OPEN.ranks(tree, i64::MIN..i64::MAX)?;
    copy_out(tree, open)?.iter().try_for_each(|(span, total)| emit(tree, *span, total))
}

fn copy_out(tree: &mut Tree<'_>, ranks: Range<u64>) -> Result<Vec<(Span, Vec<u8>)>, Error> {
    let mut sessions = Vec::new();
    visit_ranks(tree, ranks, &mut |span, total| {
        sessions.push((span, total.to_vec()));
        Ok(())
    })?;
    Ok(sessions)
}

/// Emits the sessions that end by `through`, and lets go of those that end by `gone_by`. Returns whether the budget was
/// too small.
pub(super) fn close(
    tree: &mut Tree<'_>,
    [through, gone_by]: [i64; 2],
    retention: i64,
    budget: &mut usize,
    emit: &mut Emit<'_>,
) -> Result<bool, Error> {
    let mut ended = OPEN.ranks(tree, i64::MIN..through.saturating_add(1))?;
    let mut is_cut = within_budget(&mut ended, budget);
    let sessions = copy_out(tree, ended.clone())?;
    tree.remove_ranks(ended)?;
    for (span, total) in sessions {
        emit(tree, span, &total)?;
        if span.end <= gone_by {
            remove_waiting(tree, span.start..span.end)?;
        } else {
            let closed = Span { emitted: span.emitted + 1, closed: true, ..span };
            tree.insert(&CLOSED.key(span.end), &[&closed.prefix()[..], &total].concat())?;
        }
    }
    let mut gone = CLOSED.ranks(tree, i64::MIN..gone_by.saturating_add(1))?;
    is_cut |= within_budget(&mut gone, budget);
    let sessions = copy_out(tree, gone.clone())?;
    tree.remove_ranks(gone)?;
    sessions.iter().try_for_each(|(span, _)| remove_waiting(tree, span.start..span.end))?;
    set_due(tree, retention).map(|()| is_cut)
}

pub(super) fn set_due(tree: &mut Tree<'_>, retention: i64) -> Result<(), Error> {
    let expiry = CLOSED.first(tree, i64::MIN)?.map(|end| end + retention);
    let due = OPEN.first(tree, i64::MIN)?.into_iter().chain(expiry).min();
    tree.set_due(due);
    Ok(())
}

fn remove_waiting(tree: &mut Tree<'_>, times: Range<i64>) -> Result<(), Error> {
    let ranks = WAITING.ranks(tree, times)?;
    tree.remove_ranks(ranks)
}

/// A row as text.
pub(super) fn show_row(key: &[u8], value: &[u8]) -> String {
    match Span::read(key, value) {
        Ok((span, total)) if !key.starts_with(&[WAITING.0]) => {
            let [start, end] = [span.start, span.end].map(Timestamp::from_millis);
            format!("{start} to {end}{}: {}", if span.closed { ", closed" } else { "" }, show_packed(total))
        }
        _ => show_waiting(key, value),
    }
}
