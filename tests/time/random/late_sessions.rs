//! Sessions under tuples that are far behind the watermark, against a model that knows the batches.

use fastrand::Rng;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout};
use leister::time::{EventTime, Timestamp, Windows};

use super::windows::Gather;
use super::{Event, SEEDS, sorted};
use crate::support::{ms, span};

const GAP: i64 = 10;

/// A key, a window, a revision and its events.
type Row = (u8, (i64, i64), u32, Vec<Event>);

#[derive(Default)]
struct Model {
    /// Each with the revision of its next row, and whether it has changed since its last.
    kept: Vec<(Row, bool)>,
    rows: Vec<Row>,
    late: Vec<Event>,
}

impl Model {
    fn add(&mut self, mut batch: Vec<Event>, horizon: i64) {
        self.kept.retain(|((_, (_, end), ..), _)| *end > horizon);
        batch.sort();
        for event in batch.into_iter().rev() {
            let mut merged = (event.key, (event.time, event.time + GAP), 0, vec![event]);
            let touches = |((key, (start, end), ..), _): &mut (Row, bool)| {
                *key == event.key && *start < event.time + GAP && event.time < *end
            };
            for ((_, (start, end), revision, events), _) in self.kept.extract_if(.., touches) {
                merged.1 = (merged.1.0.min(start), merged.1.1.max(end));
                merged.2 = merged.2.max(revision);
                merged.3 = sorted(merged.3.into_iter().chain(events));
            }
            if merged.1.1 > horizon {
                self.kept.push((merged, true));
            } else {
                self.late.push(event);
            }
        }
    }

    fn close(&mut self, watermark: i64) {
        for (row, changed) in self.kept.iter_mut().filter(|(row, changed)| *changed && row.1.1 <= watermark) {
            self.rows.push(row.clone());
            row.2 += 1;
            *changed = false;
        }
    }
}

#[test]
fn a_tuple_is_accepted_if_its_merged_session_ends_beyond_the_horizon() {
    let mut late_tuples = 0;
    for seed in 0..2 * SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (retention, reduces) = ([0, 0, 15][rng.usize(..3)], rng.bool());
        let (input, closed, late) = (TestSpout::<Event>::new(), CollectSink::new(), CollectSink::new());
        let (mut driver, ()) = Driver::start_with(Driver::config().workers(rng.usize(1..4)), |topology| {
            let events = topology.new_stream("in", input.clone());
            let (timed, _) =
                events.event_time(EventTime::lateness(ms(0)), |it| Timestamp::from_millis(it.time));
            let (groups, windows) =
                (timed.group_by(|it| it.key), Windows::session(ms(GAP)).retention(ms(retention)));
            let sessions = match reduces {
                true => groups.window("sessions", Opaque::with_log(), windows, fold(Vec::new(), Vec::push)),
                false => groups.window("sessions", Opaque::with_log(), windows, Gather),
            };
            let events = move |events| if reduces { events } else { sorted(events) };
            let rows =
                sessions.closed.map(move |it| (it.key, span(it.window), it.revision, events(it.value)));
            rows.sink("closed", closed.clone());
            sessions.late.map(|(_, event)| event).sink("late", late.clone());
        })
        .unwrap();
        let mut model = Model::default();
        let (mut head, mut watermark, mut id) = (0, -1000, 0);
        for _ in 0..20 {
            let event = |_| {
                head += rng.i64(0..7);
                id += 1;
                Event { time: head - if rng.bool() { rng.i64(0..45) } else { 0 }, id, key: rng.u8(..2) }
            };
            let batch: Vec<Event> = (0..4).map(event).collect();
            if rng.u8(..5) == 0 {
                driver.inject(if rng.bool() { Fault::CrashBeforeCommit } else { Fault::CrashAfterCommit });
            }
            driver.feed(&input, batch.clone()).unwrap();
            model.add(batch.clone(), watermark - retention);
            watermark = batch.iter().map(|event| event.time).fold(watermark, i64::max);
            model.close(watermark);
            assert_eq!(sorted(closed.rows()), sorted(model.rows.clone()), "seed {seed}");
            assert_eq!(sorted(late.rows()), sorted(model.late.clone()), "seed {seed}");
        }
        late_tuples += model.late.len();
    }
    assert!(late_tuples > 100);
}
