//! The verb, and the state that holds each key's attempts.

use std::collections::BTreeSet;
use std::vec::Drain;

use leister_core::time::Timestamp;

use super::attempts::{Attempts, Found};
use super::builder::Pattern;
use super::results::{Match, Matched};
use super::rules::Rules;
use crate::exec::{Context, Step};
use crate::plan::{Dues, Port, Verb};
use crate::rows::DueStatus;
use crate::shard::Shard;
use crate::state::{KeyRejects, Logic, MapState, Places, StateSpec, Update};
use crate::time::onward::Onward;
use crate::time::stream::{TimedGroups, TimedStream, exchange_pairs};
use crate::time::watermark::{Tracker, unforced_end};
use crate::{Error, Key, Value};

impl<K: Key, T: Value> TimedGroups<K, T> {
    /// Finds a [`Pattern`] among each key's tuples, in time order. The attempts are a state called `name`. Tuples that are
    /// not [`in_order`](Self::in_order) yet wait for the watermark in another, `name_waiting`.
    ///
    /// At the end of a bounded input, the time of every attempt is over.
    ///
    /// Cost: that of `in_order`, and a step of each of its key's attempts for every tuple. Each key that a batch changes
    /// is written whole, once.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// // A time, an order, and whether this is its payment.
    /// type Event = (i64, char, bool);
    /// let unpaid = collect([[(0, 'a', false), (1, 'b', false), (20, 'a', true), (40, 'b', true)]], |events| {
    ///     let (timed, _) = events.event_time(EventTime::lateness(ms(5)), |it| Timestamp::from_millis(it.0));
    ///     let no_payment = Pattern::within(ms(30)).then(|it: &Event| !it.2).without(|it| it.2);
    ///     let unpaid = timed.group_by(|it| it.1).pattern("unpaid", Opaque::memory(), no_payment);
    ///     unpaid.matches.into_stream().map(|(time, found)| (time.as_millis(), found.key))
    /// })?;
    /// assert_eq!(unpaid, [(31, 'b')]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn pattern(self, name: &str, spec: StateSpec, pattern: Pattern<T>) -> Matched<K, T> {
        if self.ordered {
            return self.find(name, spec, pattern);
        }
        let (sorted, late, unstorable) = self.in_order_with_rejects(&format!("{name}_waiting"), spec.clone());
        let Matched { matches, rejected, .. } = sorted.find(name, spec, pattern);
        let rejected = rejected.union(unstorable).internal();
        // Both count as read only if the user reads this one.
        rejected.source.lock().is_projection = true;
        Matched { matches, late, rejected }
    }

    #[track_caller]
    fn find(self, name: &str, spec: StateSpec, pattern: Pattern<T>) -> Matched<K, T> {
        let tracker = Tracker::new(&self.sources, name);
        let (state, rejects) = MapState::stored(Verb::Pattern, exchange_pairs(self.stream), name, spec);
        let rules = pattern.check(state.node());
        let shape = rules.to_string();
        let (stream, out) = state.node().output();
        let (source, onward) = Onward::new(state.node(), &tracker.watermark, 0);
        state.keep_with(Matcher { rules, onward, out, rejects });
        tracker.serve(&state.handle, Dues::Timers, shape, unforced_end());
        Matched {
            matches: TimedStream { stream, sources: vec![source], ordered: false },
            late: state.node().side_output("late").0,
            rejected: state.rejected_stream(),
        }
    }
}

struct Matcher<K, T> {
    rules: Rules<T>,
    onward: Onward,
    out: Port<(i64, Match<K, T>)>,
    rejects: KeyRejects<K>,
}

/// The places of the keys that this batch has changed, if the job goes on after a refusal.
#[derive(Default)]
struct Changed(BTreeSet<usize>);

impl<K: Key, T: Value> Matcher<K, T> {
    /// Changes a key's attempts, emits their matches, and keeps the key only while some are open.
    fn change<R>(
        &self,
        cx: &Context,
        (shard, place, key): (&mut Shard<K, Attempts<T>>, usize, &K),
        change: impl FnOnce(&mut Attempts<T>, &mut Found<'_, T>) -> R,
    ) -> R {
        let record = shard.change(place, cx.txid());
        let attempts = record.get_or_insert_default();
        let result = change(attempts, &mut |time, start, steps| {
            self.onward.note(cx, time);
            cx.output(self.out)
                .emit((time, Match { key: key.clone(), start: Timestamp::from_millis(start), steps }));
        });
        let due = attempts.due(&self.rules);
        if due.is_none() {
            *record = None;
        }
        shard.set_due(place, cx.txid(), due);
        result
    }
}

impl<K: Key, T: Value> Logic for Matcher<K, T> {
    type Key = K;
    type Value = Attempts<T>;
    type Input = (i64, T);

    fn apply(
        &self,
        &mut Update { cx, ref mut local, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Attempts<T>>,
        tuples: Drain<'_, (K, (i64, T))>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let rules = &self.rules;
        let Changed(changed) = local.get();
        let mut fits = Vec::new();
        for (key, (time, tuple)) in tuples {
            let place = places.take();
            fits.clear();
            fits.extend(rules.steps.iter().map(|step| (step.fits)(&tuple)));
            if !fits[0] && shard.latest(place).is_none() {
                continue;
            }
            let is_over = self.change(cx, (shard, place, &key), |attempts, found| {
                attempts.expire(rules, time, found);
                attempts.offer(rules, (time, tuple), &fits, found)
            });
            if is_over {
                let limit = rules.limit;
                let cause = anyhow::anyhow!(
                    "its attempts at the pattern hold more tuples than the `limit` of {limit}"
                );
                self.rejects.emit(cx, &key, cause);
            }
            if shard.expects_refusals() {
                changed.insert(place);
            }
        }
        Ok(())
    }

    fn close(&self, update: &mut Update<'_>, shard: &mut Shard<K, Attempts<T>>) -> Result<Step, Error> {
        let &mut Update { cx, txid, .. } = update;
        for place in std::mem::take(update.local.get::<Changed>()).0 {
            // The earlier value would bring back attempts that have matched or failed, so the key loses them all.
            if let Err(cause) = shard.check(place, txid) {
                self.rejects.emit(cx, shard.key(place), cause);
                shard.remove(place, txid);
            }
        }
        let through = self.onward.watermark.on(cx).after(txid).through();
        update.visit_due(shard, through, &mut |shard, place| {
            let key = shard.key(place).clone();
            self.change(cx, (shard, place, &key), |attempts, found| {
                attempts.expire(&self.rules, through, found)
            });
            Ok(())
        })
    }

    fn sealed(&self, cx: &Context, status: DueStatus) {
        self.onward.report_and_wake(cx, status);
    }

    fn refused(&self, cx: &Context, key: &K, cause: anyhow::Error) {
        self.rejects.emit(cx, key, cause);
    }

    fn rejected_port(&self) -> usize {
        self.rejects.port()
    }
}
