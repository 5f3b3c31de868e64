//! Sliding windows keep running totals, which tuples that come too late for some windows must not spoil.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leister::prelude::*;
use leister::testing::collect;
use leister::time::{Timestamp, Windows};

use crate::support::{ms, prompt, span};

/// A time, a key, and a number in the order of arrival.
type Event = (i64, u8, u32);

/// Lists events in the order in which they are combined, and counts its calls.
#[derive(Clone, Default)]
struct List(Arc<AtomicUsize>);

impl Combiner<Event> for List {
    type Value = Vec<Event>;

    fn zero(&self) -> Vec<Event> {
        Vec::new()
    }

    fn init(&self, event: &Event) -> Vec<Event> {
        vec![*event]
    }

    fn combine(&self, total: &mut Vec<Event>, part: Vec<Event>) {
        self.0.fetch_add(1, Relaxed);
        total.extend(part);
    }
}

type Rows = BTreeMap<(u8, (i64, i64)), Vec<Event>>;

fn run(batches: Vec<Vec<Event>>, windows: Windows, list: List) -> Rows {
    let rows = collect(batches, |events| {
        let (timed, _) = events.event_time(prompt(), |event| Timestamp::from_millis(event.0));
        let lists = timed.group_by(|event| event.1).window("lists", Opaque::memory(), windows, list);
        lists.closed.map(|closed| ((closed.key, span(closed.window)), closed.value))
    })
    .unwrap();
    let distinct = Rows::from_iter(rows.clone());
    assert_eq!(distinct.len(), rows.len());
    distinct
}

#[test]
fn a_straggler_counts_in_the_windows_that_are_open_and_in_the_order_of_panes() {
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let slide = rng.i64(2..8);
        let length = slide * rng.i64(2..9);
        let mut expected = Rows::new();
        let mut batches = Vec::new();
        let (mut now, mut number, mut watermark) = (100, 0, i64::MIN);
        for _ in 0..25 {
            let size = [1, 2, 5, 120][rng.usize(..4)];
            let event = |_| {
                now += i64::from(rng.u8(..3) == 0);
                number += 1;
                (now - if rng.u8(..5) == 0 { rng.i64(0..length + 5) } else { 0 }, rng.u8(..6), number)
            };
            let batch: Vec<Event> = (0..size).map(event).collect();
            for &event in &batch {
                let starts = (event.0 - length + 1..=event.0).filter(|start| start % slide == 0);
                for start in starts.filter(|start| start + length > watermark) {
                    expected.entry((event.1, (start, start + length))).or_default().push(event);
                }
            }
            watermark = batch.iter().map(|event| event.0).fold(watermark, i64::max);
            batches.push(batch);
        }
        expected.values_mut().for_each(|events| events.sort_by_key(|event| event.0.div_euclid(slide)));
        assert_eq!(
            run(batches, Windows::sliding(ms(length), ms(slide)), List::default()),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn closing_a_window_takes_a_few_calls_however_many_panes_it_has() {
    let list = List::default();
    let batches = (0..400).map(|time| vec![(time, 0, 0)]).collect();
    let rows = run(batches, Windows::sliding(ms(100), ms(1)), list.clone());
    assert_eq!(rows.len(), 499);
    assert!(list.0.load(Relaxed) < 5 * rows.len(), "{:?} calls", list.0);
}
