//! The one operator behind every stored state.

use std::rc::Rc;

use super::logic::{AnyLogic, Update};
use crate::Error;
use crate::clock::Now;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::StateId;
use crate::rows::{DueStatus, TimeIndex};
use crate::shard::{Sealer, Table};
use crate::tuples::Tuples;

pub(super) struct Persister {
    pub state: StateId,
    /// For the changes, and for the table.
    pub ports: [usize; 2],
    pub logic: Box<dyn AnyLogic>,
}

#[derive(Default)]
struct Progress {
    now: Now,
    phase: Phase,
    sealer: Sealer,
    index: Option<TimeIndex>,
    logic: Local,
}

/// What comes next, once a batch's tuples are applied.
#[derive(Default)]
enum Phase {
    #[default]
    Close,
    Expire,
    Seal,
    SealIndex,
}

impl Persister {
    fn ttl(&self, cx: &Context) -> Option<i64> {
        cx.plan.states[self.state].ttl()
    }

    fn update<'a>(&self, cx: &'a Context, progress: &'a mut Progress) -> Result<Update<'a>, Error> {
        let now = progress.now.for_ttl(cx, self.state)?;
        Ok(Update { cx, txid: cx.txid(), local: &mut progress.logic, index: progress.index.as_mut(), now })
    }

    fn expire(&self, cx: &Context, progress: &mut Progress) -> Result<Step, Error> {
        let (Some(ttl), Some(index)) = (self.ttl(cx), &mut progress.index) else { return Ok(Step::Done) };
        let shard = cx.shard(self.state);
        let now = progress.now.save(cx)?;
        if !index.expire(&mut shard.erased(), now)? {
            return Ok(Step::More);
        }
        shard.erased().renew(cx.txid(), now.saturating_add(ttl));
        Ok(Step::Done)
    }

    fn seal(&self, cx: &Context, Progress { sealer, index, .. }: &mut Progress) -> Result<Step, Error> {
        let refused = &mut |table: &dyn Table, place, cause| self.logic.reject(cx, table, place, cause);
        let Some(index) = index else { return seal(cx, self.state, self.ports, sealer, refused) };
        std::mem::swap(&mut sealer.due_edits, index.edits());
        let step = seal(cx, self.state, self.ports, sealer, refused);
        std::mem::swap(&mut sealer.due_edits, index.edits());
        step
    }

    fn seal_index(&self, cx: &Context, progress: &mut Progress) -> Result<Step, Error> {
        let Some(index) = &mut progress.index else {
            self.logic.after_seal(cx, DueStatus { next: None, backlog: None });
            return Ok(Step::Done);
        };
        let Some((sealed, status)) = index.seal(self.state)? else { return Ok(Step::More) };
        progress.index = None;
        let mut report = cx.report.borrow_mut();
        report.states.push(sealed);
        report.unfinished |= status.backlog.is_some();
        self.ttl(cx).and(status.next).into_iter().for_each(|due| report.wake_at(due));
        drop(report);
        self.logic.after_seal(cx, status);
        Ok(Step::Done)
    }
}

impl Operator for Persister {
    fn is_blocked(&self, cx: &Context, local: &mut Local) -> bool {
        // Once the state is sealed, a scan could wait for this batch for ever.
        !matches!(local.get::<Progress>().phase, Phase::SealIndex)
            && cx.shard(self.state).erased().holds_batch_up()
    }

    fn prepare(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        if self.logic.port().is_some_and(|port| cx.is_read(port)) {
            cx.shard(self.state).erased().expect_refusals();
        }
        let cache_bytes = cx.resources.bindings[self.state].cache_bytes;
        let index = cx.resources.index_shard(self.state);
        local.get::<Progress>().index =
            index.map(|it| TimeIndex::new(it, cx.site.worker, cx.txid(), cache_bytes));
        Ok(Step::Done)
    }

    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let progress = local.get::<Progress>();
        progress.index.iter_mut().for_each(|index| index.count_input(tuples.count()));
        self.logic.push(&mut self.update(cx, progress)?, &cx.shard(self.state), tuples)
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let progress = local.get::<Progress>();
        loop {
            let (step, next) = match progress.phase {
                Phase::Close => (
                    self.logic.finish(&mut self.update(cx, progress)?, &cx.shard(self.state))?,
                    Phase::Expire,
                ),
                Phase::Expire => (self.expire(cx, progress)?, Phase::Seal),
                Phase::Seal => (self.seal(cx, progress)?, Phase::SealIndex),
                Phase::SealIndex => (self.seal_index(cx, progress)?, Phase::Close),
            };
            if step == Step::More {
                return Ok(Step::More);
            }
            progress.phase = next;
            if matches!(progress.phase, Phase::Close) {
                return Ok(Step::Done);
            }
        }
    }
}

/// Does a slice of the end of a map's batch: it reports the changes, and fills the ports for them and for the table.
pub(super) fn seal(
    cx: &Context,
    state: StateId,
    [changes, table]: [usize; 2],
    sealer: &mut Sealer,
    refused: &mut dyn FnMut(&dyn Table, usize, anyhow::Error),
) -> Result<Step, Error> {
    let shard = cx.shard(state);
    let mut shard = shard.erased();
    let is_read = cx.is_read(changes);
    let changed = &mut |entries: &dyn Table, place| {
        if is_read {
            cx.fill(changes, &mut |out| entries.push_change(place, out));
        }
    };
    let watched = cx.header.borrow().watched.contains(&state);
    let Some(report) = shard.seal(state, watched, sealer, changed, refused)? else { return Ok(Step::More) };
    cx.report.borrow_mut().states.push(report);
    if cx.is_read(table) {
        shard.scan_table(cx.txid(), &mut |entries, place, at| {
            cx.fill(table, &mut |out| entries.push_row(place, at, out))
        })?;
    }
    Ok(Step::Done)
}
