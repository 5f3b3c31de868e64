use leister::prelude::*;
use leister::sink::CollectSink;
use leister::time::{Closed, Windows};

use super::{Event, KEYS, Run, SEEDS, of_key, sorted};
use crate::support::{ms, span};

/// A key, a window and its events.
type Row = (u8, (i64, i64), Vec<Event>);

pub(super) struct Gather;

impl Combiner<Event> for Gather {
    type Value = Vec<Event>;

    fn zero(&self) -> Vec<Event> {
        Vec::new()
    }

    fn init(&self, event: &Event) -> Vec<Event> {
        vec![*event]
    }

    fn combine(&self, total: &mut Vec<Event>, part: Vec<Event>) {
        total.extend(part);
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// A length, a slide and an offset.
    Sliding(i64, i64, i64),
    Session(i64),
    Count(usize, usize),
}

impl Kind {
    fn windows(self) -> Windows {
        match self {
            Self::Sliding(length, slide, offset) => {
                Windows::sliding(ms(length), ms(slide)).offset(ms(offset))
            }
            Self::Session(gap) => Windows::session(ms(gap)),
            Self::Count(length, slide) => Windows::sliding_count(length as u64, slide as u64),
        }
    }

    /// One key's windows, from its events in order.
    fn recompute(self, events: &[Event]) -> Vec<((i64, i64), Vec<Event>)> {
        let around = |events: &[Event], after| {
            ((events[0].time, events[events.len() - 1].time + after), events.to_vec())
        };
        match self {
            Self::Sliding(length, slide, offset) => {
                let holding = |event: &Event| {
                    (event.time - length + 1..=event.time).filter(|start| (start - offset) % slide == 0)
                };
                let mut starts = sorted(events.iter().flat_map(holding));
                starts.dedup();
                let within = |start| {
                    events.iter().copied().filter(move |event| (start..start + length).contains(&event.time))
                };
                starts.into_iter().map(|start| ((start, start + length), within(start).collect())).collect()
            }
            Self::Session(gap) => {
                events.chunk_by(|a, b| b.time - a.time < gap).map(|run| around(run, gap)).collect()
            }
            Self::Count(length, slide) => (1..=events.len().div_ceil(slide))
                .map(|nth| {
                    around(&events[(nth * slide).saturating_sub(length)..events.len().min(nth * slide)], 1)
                })
                .collect(),
        }
    }

    fn expected(self, events: &[Event]) -> Vec<Row> {
        let rows = |key| {
            self.recompute(&of_key(events, key)).into_iter().map(move |(span, events)| (key, span, events))
        };
        sorted((0..KEYS).flat_map(rows))
    }
}

/// What a reader ends up with who lets each correction replace what it covers.
fn latest(emitted: Vec<Closed<u8, Vec<Event>>>, corrects: bool) -> Vec<Closed<u8, Vec<Event>>> {
    let mut kept: Vec<Closed<u8, Vec<Event>>> = Vec::new();
    for new in emitted {
        assert!(corrects || new.revision == 0);
        kept.retain(|old| {
            let covered = new.window.start <= old.window.start && old.window.end <= new.window.end;
            let replaced = corrects && old.key == new.key && covered;
            assert!(!replaced || old.revision < new.revision);
            !replaced
        });
        kept.push(new);
    }
    kept
}

fn check(choose: impl Fn(&mut fastrand::Rng) -> Kind, retention: i64) {
    for (seed, reduces) in (0..SEEDS).flat_map(|seed| [(seed, false), (seed, true)]) {
        let mut run = Run::new(seed, retention);
        let closed = CollectSink::new();
        let late = CollectSink::new();
        let early = CollectSink::new();
        let kind = choose(&mut run.rng);
        let counts = matches!(kind, Kind::Count(..));
        let in_time_order = counts || reduces && matches!(kind, Kind::Session(_));
        let row =
            |key, window, events| (key, span(window), if in_time_order { events } else { sorted(events) });
        let results =
            || latest(closed.rows(), retention > 0).into_iter().map(|c| row(c.key, c.window, c.value));
        let case = format!("seed {seed}, {kind:?}, reducer: {reduces}");

        let build = |topology: &Topology| {
            let mut groups = run.events(topology).group_by(|event| event.key);
            if counts {
                groups = groups.in_order("waiting", run.spec.clone()).0;
            }
            let spec = run.spec.clone();
            let windows = kind.windows().retention(ms(retention));
            let windowed = match reduces {
                true => groups.window("windows", spec, windows, fold(Vec::new(), Vec::push)),
                false => groups.window("windows", spec, windows, Gather),
            };
            windowed.closed.sink("closed", closed.clone());
            windowed.late.sink("late", late.clone());
            if seed % 2 == 0 {
                windowed.early.sink("early", early.clone());
            }
            let get =
                topology.new_function("get", |keys: Stream<u8>| keys.state_query(&windowed.open, MapGet));
            (get, topology.new_function("scan", |all: Stream<()>| all.state_query(&windowed.open, MapScan)))
        };
        let events = run.drive(build, |driver, (get, scan), events| {
            let by_key = (0..KEYS).flat_map(|key| driver.call(get, key).unwrap());
            let by_key = sorted(by_key.flat_map(|(key, open)| {
                open.into_iter().map(move |(window, events)| row(key, window, events))
            }));
            let open = sorted(
                driver
                    .call(scan, ())
                    .unwrap()
                    .into_iter()
                    .map(|((), key, window, events)| row(key, window, events)),
            );
            assert_eq!(by_key, open, "{case}");
            if seed % 2 == 0 && !counts {
                // The last early row of each open window is what a query shows.
                let rows: Vec<Row> =
                    early.rows().into_iter().map(|it| row(it.key, it.window, it.so_far)).collect();
                for window in &open {
                    let last = rows.iter().rfind(|row| (row.0, row.1) == (window.0, window.1));
                    assert_eq!(last, Some(window), "{case}");
                }
                assert!(sorted(rows).windows(2).all(|pair| pair[0] != pair[1]), "{case}");
            }
            if !counts && retention == 0 {
                assert_eq!(sorted(results().chain(open)), kind.expected(events), "{case}");
            }
        });
        assert_eq!(sorted(results()), kind.expected(&events), "{case}");
        assert_eq!(late.rows(), [], "{case}");
    }
}

fn sliding(rng: &mut fastrand::Rng) -> Kind {
    let slide = rng.i64(4..30);
    Kind::Sliding(slide + rng.i64(0..50), slide, if rng.bool() { rng.i64(0..slide) } else { 0 })
}

#[test]
fn tumbling_windows_match_a_recomputation() {
    let tumbling = |rng: &mut fastrand::Rng| {
        let length = rng.i64(1..60);
        Kind::Sliding(length, length, if rng.bool() { rng.i64(0..length) } else { 0 })
    };
    check(tumbling, 0);
}

#[test]
fn sliding_windows_match_a_recomputation() {
    check(sliding, 0);
}

#[test]
fn sessions_match_a_recomputation() {
    check(|rng| Kind::Session(rng.i64(1..50)), 0);
}

#[test]
fn count_windows_match_a_recomputation() {
    let count = |rng: &mut fastrand::Rng| {
        let slide = rng.usize(1..4);
        Kind::Count(slide + rng.usize(0..4), slide)
    };
    check(count, 0);
}

#[test]
fn corrected_sliding_windows_match_a_recomputation() {
    check(sliding, 90);
}

#[test]
fn corrected_sessions_match_a_recomputation() {
    check(|rng| Kind::Session(rng.i64(1..50)), 90);
}
