//! Session windows.

use std::cmp::Reverse;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use smallvec::SmallVec;

use super::closed::{Closed, Window};
use super::folding::Folding;
use super::open::{OpenWindows, View};
use super::runs::{CombineRuns, KeyedRun, Rules, Run};
use super::session_rows::{self, Span, WAITING};
use super::windowed::{Results, WindowSpec, Windowed, shape};
use crate::exec::{Context, Step};
use crate::ids::StateId;
use crate::keys::Groups;
use crate::plan::{Dues, Verb};
use crate::rows::{DueStatus, PageShard, Roots, RowEncoder, Tree, Upgrade, decode_row};
use crate::shard::SharedShard;
use crate::state::{AnyLogic, KeyRejects, StateHandle, Update};
use crate::store::Codec;
use crate::time::late::Late;
use crate::time::waiting::repack_key;
use crate::time::watermark::{Tracker, Watermark, unforced_end};
use crate::tuples::{CHUNK, Tuples, WireCodec};
use crate::{Error, Key, Value};

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    WindowSpec { groups, name, spec, folding, retention }: WindowSpec<'_, K, T, F>,
    gap: i64,
) -> Windowed<K, T, F::Value> {
    let mut tracker = Tracker::new(&groups.sources, name);
    tracker.retention = retention;
    let by_key = groups.stream.group_pairs();
    let sender = by_key.node.clone();
    let rules = Rules { gap, retention, watermark: tracker.watermark.clone() };
    let combiner = folding.clone();
    let runs = by_key.exchange_through::<KeyedRun<K, T, F::Part<T>>>(
        WireCodec::of_parts::<KeyedRun<K, T, F::Part<T>>>(),
        Box::new(move |cx| Box::new(CombineRuns::new(cx, rules.clone(), combiner.clone()))),
    );
    let node = runs.receiver(Verb::Window);
    let (rejected, rejects) = KeyRejects::new(&node);
    let state = StateHandle::with_rows(&node, name, spec, rejected.id);
    if F::MERGES {
        // What may be late depends on the watermark of the batch before, so the sender waits for that batch.
        sender.uses(&node, state.id);
    }
    let (closed, results) = Results::new(&node, &tracker.watermark, 1, retention > 0);
    let (late_stream, late) = Late::new(&node, &tracker.watermark);
    let totals = || Totals::<K, T, F> { state: state.id, folding: folding.clone(), types: PhantomData };
    state.keep_with(Box::new(Sessions { gap, retention, totals: totals(), results, late, rejects }));
    state.show_rows::<K>(super::session_rows::show_row);
    state.upgraded_by(Box::new(totals()));
    let shape = shape(&format_args!("sessions with a gap of {gap} ms"), F::MERGES);
    tracker.serve(&state, Dues::Timers, shape, unforced_end());
    closed.with(OpenWindows::new(&state, Arc::new(totals())), late_stream, rejected)
}

/// Reads what sessions add up to.
struct Totals<K, T, F> {
    state: StateId,
    folding: Arc<F>,
    types: PhantomData<fn(K, T)>,
}

impl<K: Key, T: Value, F: Folding<T>> Totals<K, T, F> {
    /// Gives a reducer the tuples of these times that wait.
    fn fold_waiting(
        &self,
        tree: &mut Tree<'_>,
        times: Range<i64>,
        total: &mut F::Value,
    ) -> Result<(), Error> {
        if F::MERGES {
            return Ok(());
        }
        let ranks = WAITING.ranks(tree, times)?;
        tree.visit(ranks, false, &mut |_, tuple| self.folding.add(total, decode_row(tuple)?))
    }

    fn result(&self, tree: &mut Tree<'_>, span: Span, total: &[u8]) -> Result<(Window, F::Value), Error> {
        let mut total = decode_row(total)?;
        self.fold_waiting(tree, span.start..span.end, &mut total)?;
        Ok((Window::of(span.start, span.end), total))
    }
}

/// A session while a batch adds to it.
struct Session<V> {
    span: Span,
    total: V,
    changed: bool,
}

struct Sessions<K, T, F: Folding<T>> {
    gap: i64,
    retention: i64,
    totals: Totals<K, T, F>,
    results: Results<K, F::Value>,
    late: Late<(K, T)>,
    rejects: KeyRejects<K>,
}

/// A batch's tuples are gathered by key, so that each key's sessions are decoded and encoded once.
struct Gathered<K, T, P> {
    groups: Groups<K, Runs<T, P>>,
    /// The keys that are left, last first.
    applying: Vec<(K, Runs<T, P>)>,
    /// For totals, and for tuples.
    encoders: [RowEncoder; 2],
}

type Runs<T, P> = SmallVec<[Run<T, P>; 1]>;

impl<K, T, P> Default for Gathered<K, T, P> {
    fn default() -> Self {
        Self { groups: Groups::default(), applying: Vec::new(), encoders: Default::default() }
    }
}

impl<K: Key, T: Value, F: Folding<T>> Sessions<K, T, F> {
    fn apply(
        &self,
        cx: &Context,
        tree: &mut Tree<'_>,
        (key, mut runs): (K, Runs<T, F::Part<T>>),
        (horizon, watermark): (i64, Watermark),
        [totals, waiting]: &mut [RowEncoder; 2],
    ) -> Result<(), Error> {
        let mut first = i64::MAX;
        let mut last = i64::MIN;
        for run in &runs {
            first = first.min(run.times().0);
            last = last.max(run.times().1);
        }
        if first < horizon {
            // Sessions that are over may still wait for their turn to close, and must not be joined.
            self.close(cx, tree, [horizon; 2], &mut { usize::MAX })?;
        }
        if first + self.gap <= horizon {
            // Those that can only join a session go last, latest first, so that the order within a batch makes none late.
            runs.sort_by_key(|run| (run.times().0 + self.gap <= horizon).then_some(Reverse(run.times().0)));
        }
        let mut sessions = Vec::<Session<F::Value>>::new();
        session_rows::visit_near(tree, first..last + self.gap, &mut |span, total| {
            let index = first_ending_after(&sessions, span.end);
            sessions.insert(index, Session { span, total: decode_row(total)?, changed: false });
            Ok(())
        })?;
        let mut added = Vec::new();
        for run in runs {
            let (time, last) = run.times();
            let first = first_ending_after(&sessions, time);
            let mut touched = first..first;
            let mut touches_closed = false;
            while let Some(next) = sessions.get(touched.end).filter(|next| next.span.start < last + self.gap)
            {
                touches_closed |= next.span.closed;
                touched.end += 1;
            }
            let part = match run {
                Run::Several(_, _, part) => part,
                // Without a retention, the only closed sessions that are kept are those that the end of an input closed.
                Run::One(_, tuple)
                    if touched.is_empty() && time + self.gap <= horizon
                        || self.retention == 0 && touches_closed =>
                {
                    self.late.emit(cx, time, (key.clone(), tuple));
                    continue;
                }
                Run::One(_, tuple) => {
                    if !F::MERGES {
                        if let Err(cause) = WAITING.push(tree, time, waiting.encode(&[], &tuple))? {
                            self.rejects.emit(cx, &key, cause);
                            continue;
                        }
                        added.push(time);
                    }
                    self.totals.folding.part(tuple)
                }
            };
            self.add(cx, &key, &mut sessions, touched, time..last + self.gap, part);
        }
        for Session { span, mut total, changed } in sessions {
            if !changed {
                continue;
            }
            let behind = span.start..span.end.min(horizon);
            let settled = if F::MERGES { behind } else { session_rows::settled(tree, behind)? };
            self.totals.fold_waiting(tree, settled.clone(), &mut total)?;
            let row = totals.encode(&span.prefix(), &total);
            // One that comes and goes in this batch needs no row.
            let is_over = F::MERGES && self.retention == 0 && span.end <= watermark.time && tree.len() == 0;
            if is_over && row.as_ref().is_ok_and(|row| tree.check(&[0; 9], row).is_ok()) {
                self.emit(cx, key.clone(), span, total, watermark.through());
                continue;
            }
            if let Err(cause) =
                session_rows::replace(tree, span, row, (!F::MERGES).then_some(settled), &added)?
            {
                self.rejects.emit(cx, &key, cause);
            } else if span.end > watermark.through() && self.results.wants_early(cx) {
                self.totals.fold_waiting(tree, span.start..span.end, &mut total)?;
                self.results.emit_early(cx, key.clone(), Window::of(span.start, span.end), total);
            }
        }
        if tree.len() == 0 { Ok(()) } else { session_rows::set_due(tree, self.retention) }
    }

    fn emit(&self, cx: &Context, key: K, span: Span, value: F::Value, through: i64) {
        let closed = Closed { key, window: Window::of(span.start, span.end), value, revision: span.emitted };
        cx.output(self.results.port).emit((span.end - 1, closed));
        if through == i64::MAX {
            self.results.onward.note(cx, span.end - 1);
        }
    }

    /// Emits the sessions that end by `through`, and lets go of those that end by `gone_by`. Returns whether the budget
    /// was too small.
    fn close(
        &self,
        cx: &Context,
        tree: &mut Tree<'_>,
        [through, gone_by]: [i64; 2],
        budget: &mut usize,
    ) -> Result<bool, Error> {
        session_rows::close(tree, [through, gone_by], self.retention, budget, &mut |tree, span, total| {
            let (_, value) = self.totals.result(tree, span, total)?;
            self.emit(cx, decode_row(tree.key())?, span, value, through);
            Ok(())
        })
    }

    /// Makes one session of a run and the sessions that it touches.
    fn add(
        &self,
        cx: &Context,
        key: &K,
        sessions: &mut Vec<Session<F::Value>>,
        touched: Range<usize>,
        Range { start: time, end }: Range<i64>,
        part: F::Part<T>,
    ) {
        let folding = &*self.totals.folding;
        let first = touched.start;
        if touched.is_empty() {
            let span = Span { start: time, end, emitted: 0, closed: false };
            sessions.insert(first, Session { span, total: folding.zero(), changed: true });
        }
        // A combiner takes the run first, so that one that does not fit begins, extends and joins nothing.
        if F::MERGES
            && let Err(overflow) =
                folding.add_part(&mut sessions[first + touched.len().max(1) - 1].total, part)
        {
            if touched.is_empty() {
                sessions.remove(first);
            }
            return self.rejects.emit(cx, key, overflow.into());
        }
        for _ in 1..touched.len() {
            // It starts after a session that ends beyond the horizon, so a reducer has folded nothing of it.
            let later = sessions.remove(first + 1);
            let session = &mut sessions[first];
            session.span.end = later.span.end;
            session.span.emitted = session.span.emitted.max(later.span.emitted);
            if F::MERGES
                && let Err(overflow) = folding.merge(&mut session.total, later.total)
            {
                self.rejects.emit(cx, key, overflow.into());
            }
        }
        let Session { span, changed, .. } = &mut sessions[first];
        *span = Span { start: span.start.min(time), end: span.end.max(end), closed: false, ..*span };
        *changed = true;
    }
}

fn first_ending_after<V>(sessions: &[Session<V>], time: i64) -> usize {
    sessions.partition_point(|session| session.span.end <= time)
}

impl<K: Key, T: Value, F: Folding<T>> AnyLogic for Sessions<K, T, F> {
    fn push(&self, update: &mut Update<'_>, _: &SharedShard, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let groups = &mut update.local.get::<Gathered<K, T, F::Part<T>>>().groups;
        for KeyedRun(key, run) in tuples.typed().drain(..) {
            groups.entry(key, SmallVec::new).1.push(run);
        }
        Ok(())
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        let &mut Update { cx, txid, .. } = update;
        let shard = &mut *shard.typed();
        let watermarks = self.results.onward.watermark.on(cx);
        let watermark = watermarks.after(txid);
        let Gathered { groups, applying, encoders } = update.local.get::<Gathered<K, T, F::Part<T>>>();
        if applying.is_empty() {
            *applying = groups.take();
            applying.reverse();
        }
        if let Some(last) = applying.len().checked_sub(1) {
            let count = applying.len().min(CHUNK / 4);
            let roots = Roots::locate(shard, count, &|index| &applying[last - index].0)?;
            let horizon = watermarks.horizon(txid, self.retention);
            for (index, group) in applying.drain(last + 1 - count..).rev().enumerate() {
                self.apply(cx, &mut roots.tree(shard, index, txid), group, (horizon, watermark), encoders)?;
            }
            return Ok(Step::More);
        }
        let bounds = [watermark.through(), watermark.time.saturating_sub(self.retention)];
        update.visit_due_trees(shard, watermark.through(), &mut |tree, budget| {
            self.close(cx, tree, bounds, budget)
        })
    }

    fn after_seal(&self, cx: &Context, status: DueStatus) {
        self.results.onward.report_and_wake(cx, status);
    }
}

impl<K: Key, T: Value, F: Folding<T>> View<K, F::Value> for Totals<K, T, F> {
    fn get(&self, cx: &Context, key: &K) -> Result<Vec<(Window, F::Value)>, Error> {
        let shard = cx.shard(self.state);
        let shard: &mut PageShard = &mut shard.typed();
        let roots = Roots::locate(shard, 1, &|_| key)?;
        let mut open = Vec::new();
        session_rows::visit_open(&mut roots.tree(shard, 0, cx.read_txid()), &mut |tree, span, total| {
            open.push(self.result(tree, span, total)?);
            Ok(())
        })?;
        shard.trim();
        Ok(open)
    }

    fn scan(&self, cx: &Context, visit: &mut dyn FnMut(&K, Window, F::Value)) -> Result<(), Error> {
        let shard = cx.shard(self.state);
        let mut scanner = Default::default();
        let each = &mut |tree: &mut Tree<'_>| {
            session_rows::visit_open(tree, &mut |tree, span, total| {
                let (window, value) = self.result(tree, span, total)?;
                visit(&decode_row(tree.key())?, window, value);
                Ok(())
            })
        };
        while !Roots::scan_some(&mut shard.typed(), cx.read_txid(), &mut scanner, each)? {}
        Ok(())
    }
}

/// A key's value in format 1 was a list of these.
#[derive(Deserialize)]
struct Format1<T, V> {
    start: i64,
    end: i64,
    value: V,
    #[serde(default = "Vec::new")]
    waiting: Vec<(i64, T)>,
    #[serde(default)]
    emitted: u32,
    #[serde(default)]
    closed: bool,
}

impl<K: Key, T: Value, F: Folding<T>> Upgrade for Totals<K, T, F> {
    fn key(&self, codec: Codec, key: &[u8]) -> anyhow::Result<Vec<u8>> {
        repack_key::<K>(codec, key)
    }

    fn rows(&self, codec: Codec, value: &[u8], tree: &mut Tree<'_>) -> anyhow::Result<()> {
        let [mut totals, mut tuples]: [RowEncoder; 2] = Default::default();
        for old in &codec.decode::<Vec<Format1<T, F::Value>>>(value)? {
            let span = Span { start: old.start, end: old.end, emitted: old.emitted, closed: old.closed };
            span.write(tree, totals.encode(&span.prefix(), &old.value)?)?;
            for (time, tuple) in &old.waiting {
                WAITING.push(tree, *time, tuples.encode(&[], tuple))??;
            }
        }
        Ok(())
    }
}
