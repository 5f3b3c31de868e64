//! Builds each [`Verb`] with the public verbs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::super::process::ProcessId;
use super::super::scenario::{Scenario, Tuple};
use super::super::store::FakeStore;
use super::sink::RowSink;
use super::{AFTER, Action, BEFORE, DAY, DISORDER, Hasty, POISON, Row, SHORT, Shape, TTL, Verb, WITHIN};
use crate::aggregate::{Combiner, fold};
use crate::state::{MapState, Opaque, StateSpec};
use crate::time::{Closed, EventTime, Pattern, TimedStream, Timestamp, Windowed, Windows};
use crate::{Stream, Text};

/// A tuple's id, as a value holds it.
#[derive(Clone, Serialize, Deserialize)]
struct Label(u64, Option<Text>);

impl Label {
    fn of(tuple: &Tuple) -> Self {
        // Of rows, a store is asked only about those that are larger than a page.
        Self(tuple.id, tuple.poisoned.then(|| POISON.repeat(210).as_str().into()))
    }
}

fn ids(labels: &[Label]) -> Vec<u64> {
    let mut ids: Vec<u64> = labels.iter().map(|label| label.0).collect();
    ids.sort_unstable();
    ids
}

struct Labels;

impl Combiner<Tuple> for Labels {
    type Value = Vec<Label>;

    fn zero(&self) -> Vec<Label> {
        Vec::new()
    }

    fn init(&self, tuple: &Tuple) -> Vec<Label> {
        vec![Label::of(tuple)]
    }

    fn combine(&self, total: &mut Vec<Label>, part: Vec<Label>) {
        total.extend(part);
    }
}

fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

fn in_event_time(tuples: Stream<Tuple>, lateness: i64) -> TimedStream<Tuple> {
    tuples.event_time(EventTime::lateness(ms(lateness)), |tuple| Timestamp::from_millis(tuple.time)).0
}

pub(in crate::simulation) fn add(
    scenario: &Scenario,
    process: ProcessId,
    tuples: &Stream<Tuple>,
    #[cfg_attr(not(feature = "views"), allow(unused_variables))] trails: &MapState<u8, u64>,
) {
    let spec = Opaque::in_store(FakeStore { process, number: scenario.states[0].store });
    let rows = scenario.verbs.iter().enumerate().map(|(index, &verb)| {
        let name = &*format!("verb{index}");
        let tuples = tuples.clone();
        let spec = spec.clone();
        let rows = match verb {
            Verb::Window { shape, reducer, retained, early } => {
                let (lateness, retention) = if retained { (0, DISORDER + 1) } else { (DISORDER, 0) };
                window(in_event_time(tuples, lateness), name, spec, (shape, retention), reducer, early)
            }
            Verb::Hasty(verb) => hasty(in_event_time(tuples, 0), name, spec, verb),
            Verb::Timers => timers(tuples, name, spec),
            Verb::Composed { kind, strict } => kind.add(strict, tuples, name, spec),
            Verb::Ttl => {
                let state = tuples.group_by(Tuple::own_key).persistent_aggregate(name, spec, Labels);
                let changes = state.ttl(ms(TTL)).changes_stream();
                let changes = changes.map(|(key, labels)| Row::Changed(key, labels.as_deref().map(ids)));
                changes.merge(state.rejected_stream().map(|rejected| Row::Rejected(rejected.tuple)))
            }
            Verb::Dedup => {
                tuples.dedup(name, spec, ms(TTL), Tuple::own_key).map(|tuple| Row::First(tuple.id))
            }
            Verb::Join => {
                let timed = in_event_time(tuples, DISORDER);
                let [left, right] = [0, 1].map(|side| {
                    timed
                        .clone()
                        .filter(move |it| it.partition == side)
                        .group_by(Tuple::shared_key)
                        .map(|it| it.id)
                });
                let joined = left.left_join_within(name, spec, right, ms(BEFORE), ms(AFTER));
                let late = joined.late_left.merge(joined.late_right).map(|(_, id)| Row::Late(id));
                joined.pairs.map(|(_, left, right)| Row::Pair(left, right)).merge(late)
            }
            #[cfg(feature = "views")]
            Verb::Durable { of_stream } => super::changes::listed(trails, name, spec, of_stream),
            #[cfg(feature = "views")]
            Verb::View => {
                use crate::view::ToView;
                let by_parity = trails.view().regroup(|key, trail| (key % 2, trail));
                let lists =
                    by_parity.reduce(|_, trails| trails.iter().map(|trail| **trail).collect::<Vec<u64>>());
                lists.materialize(name).changes_stream().map(|(key, trails)| Row::Changed(key, trails))
            }
        };
        rows.map(move |row| (index, row))
    });
    if let Some(rows) = rows.reduce(Stream::merge) {
        rows.sink("rows", RowSink(process));
    }
}

fn window(
    tuples: TimedStream<Tuple>,
    name: &str,
    spec: StateSpec,
    (shape, retention): (Shape, i64),
    reducer: bool,
    reads_early: bool,
) -> Stream<Row> {
    let mut groups = tuples.group_by(Tuple::shared_key);
    let windows = match shape {
        Shape::Sliding(length, slide) if length == slide => Windows::tumbling(ms(length)),
        Shape::Sliding(length, slide) => Windows::sliding(ms(length), ms(slide)),
        Shape::Days => Windows::days("UTC"),
        Shape::Shifted(length, offset) => Windows::tumbling(ms(length)).offset(ms(offset)),
        Shape::Hours => Windows::hours("Asia/Kolkata").offset(ms(DAY / 48)),
        Shape::Weeks => Windows::weeks("UTC").offset(ms(4 * DAY)),
        Shape::Session(gap) => Windows::session(ms(gap)),
        Shape::Count(length, slide) => {
            groups = groups.in_order(&format!("{name}_waiting"), spec.clone()).0;
            Windows::sliding_count(length as u64, slide as u64)
        }
    };
    let windows = windows.retention(ms(retention));
    let Windowed { closed, early, late, rejected, .. } = if reducer {
        groups.window(name, spec, windows, fold(Vec::new(), |labels, tuple| labels.push(Label::of(&tuple))))
    } else {
        groups.window(name, spec, windows, Labels)
    };
    let closed = closed.map(|Closed { key, window, value, revision, .. }| Row::Window {
        key,
        start: window.start.as_millis(),
        end: window.end.as_millis(),
        revision,
        ids: ids(&value),
    });
    let late = late.map(|(_, tuple)| Row::Late(tuple.id));
    let rows = closed.merge(late).merge(rejected.map(|rejected| Row::Rejected(rejected.tuple)));
    if !reads_early {
        return rows;
    }
    rows.merge(early.map(|it| {
        Row::Early(it.key, (it.window.start.as_millis(), it.window.end.as_millis()), ids(&it.so_far))
    }))
}

fn hasty(tuples: TimedStream<Tuple>, name: &str, spec: StateSpec, verb: Hasty) -> Stream<Row> {
    match verb {
        Hasty::Sessions { reducer } => window(tuples, name, spec, (Shape::Session(SHORT), 0), reducer, false),
        Hasty::Pattern { absence } => {
            let opens = |step: &(bool, Label)| step.0;
            let first = Pattern::within(ms(WITHIN)).then(opens);
            let pattern = if absence { first.without(|it| !it.0) } else { first.times(2).then(|it| !it.0) };
            let steps = tuples.group_by(Tuple::shared_key).map(|tuple| (tuple.opens(), Label::of(&tuple)));
            let matched = steps.pattern(name, spec, pattern);
            let matches = matched.matches.into_stream().map(|(time, found)| {
                Row::Matched(found.key, time.as_millis(), found.tuples().map(|step| step.1.0).collect())
            });
            let late = matched.late.map(|(_, (_, label))| Row::Late(label.0));
            matches.merge(late).merge(matched.rejected.map(|rejected| Row::Rejected(rejected.tuple)))
        }
        Hasty::Dedup => {
            let (firsts, late) = tuples.dedup_within(name, spec, ms(SHORT), Tuple::repeated_id);
            firsts.into_stream().map(|(_, tuple)| Row::First(tuple.id)).merge(late.map(|it| Row::Late(it.id)))
        }
        Hasty::Ttl => {
            let (sorted, late) =
                tuples.group_by(Tuple::shared_key).in_order(&format!("{name}_waiting"), spec.clone());
            let state = sorted.expiring_aggregate(name, spec, ms(TTL), Labels);
            let changes =
                state.changes_stream().map(|(key, labels)| Row::Changed(key, labels.as_deref().map(ids)));
            let rejected = state.rejected_stream().map(|rejected| Row::Rejected(rejected.tuple));
            changes.merge(late.map(|(_, tuple)| Row::Late(tuple.id))).merge(rejected)
        }
    }
}

fn timers(tuples: Stream<Tuple>, name: &str, spec: StateSpec) -> Stream<Row> {
    let corrections = tuples.clone().filter_map(|tuple| match tuple.action() {
        Action::Remove => Some((tuple.own_key(), None)),
        Action::Overwrite => Some((tuple.own_key(), Some(vec![Label::of(&tuple)]))),
        _ => None,
    });
    let steps = tuples.filter(|tuple| !matches!(tuple.action(), Action::Remove | Action::Overwrite));
    let (state, fired) = steps.processing_time().group_by(Tuple::own_key).persistent_each(
        name,
        spec,
        |_, slot, timer, tuple, _| {
            slot.get_or_insert_with(Vec::new).push(Label::of(&tuple));
            match tuple.action() {
                Action::Set(delay) => timer.set(timer.now() + ms(delay)),
                Action::Cancel => timer.cancel(),
                _ => {}
            }
        },
        |&key, slot, timer, out| {
            let ids = ids(slot.get().unwrap());
            if ids.len().is_multiple_of(2) {
                slot.remove();
            }
            out.emit(Row::Fired(key, timer.now().as_millis(), ids));
        },
    );
    fired.merge(
        state.correct_from(corrections).rejected_stream().map(|rejected| Row::Rejected(rejected.tuple)),
    )
}
