//! A job that stops halfway, with many kinds of stored thing. The fixtures hold its states, so add to it only with `add_state`.

use std::fmt::Debug;
use std::fs;
use std::path::Path;
use std::time::Duration;

use harness::programs::Folder;
use leister::prelude::*;
use leister::sink::{Close, Delivery, FileSink, Publish, Recover, Sink, Stage};
use leister::time::{EventTime, TimedStream, Timestamp, Windows};
use leister::{Error, ErrorKind, Function, Key, Value};

const EVENTS: i64 = 40;

/// A time in seconds, a user and an amount.
type Event = (i64, Text, i64);

/// The sink's rows and the states' entries, sorted.
type Outcome = Vec<String>;

/// Commits the first half of the input, and stops before its rows are published.
pub fn stop_halfway(folder: &Path, config: Config) {
    let (topology, _) = build(folder, EVENTS / 2);
    let error = topology.start(config.workers(2)).unwrap().wait().unwrap_err();
    assert!(error.to_string().contains("halfway"), "{error}");
}

pub fn try_to_finish(folder: &Path, config: Config) -> Result<(), Error> {
    build(folder, EVENTS).0.start(config.workers(2))?.wait().map(drop)
}

pub fn finish(folder: &Path, config: Config) -> Outcome {
    let (topology, states) = build(folder, EVENTS);
    let running = topology.start(config.workers(3)).unwrap();
    running.client().drained().wait().unwrap();
    let mut rows = running.client().call(&states, ()).wait().unwrap().value;
    running.shutdown().unwrap();
    let files = fs::read_dir(folder.join("out")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|path| path.is_file()) {
        let text = fs::read_to_string(file).unwrap();
        rows.extend(text.lines().map(|line| serde_json::from_str::<String>(line).unwrap()));
    }
    rows.sort();
    rows
}

pub fn uninterrupted() -> Outcome {
    let outcome = finish(&Folder::new().path(""), Config::new());
    for row in ["opaque (\"u0\", 14)", "unique ((), 25)", "tumbling (\"u1\", 16000, 57)"] {
        assert!(outcome.contains(&row.to_owned()), "no `{row}` in {outcome:#?}");
    }
    outcome
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn build(folder: &Path, events: i64) -> (Topology, Function<(), String>) {
    let input = folder.join("events.jsonl");
    let halfway = events < EVENTS;
    let lines: Vec<_> = (0..events).map(|time| format!("[{time},\"u{}\",{time}]\n", time % 3)).collect();
    fs::write(&input, lines.concat()).unwrap();

    let topology = Topology::new("format");
    topology.accept_inexact();
    let spout = FileSpout::json_lines::<Event>(input);
    let events = topology.new_stream("events", if halfway { spout.follow() } else { spout });
    let rule = EventTime::lateness(seconds(2));
    let (timed, _) = events.clone().event_time(rule, |event| Timestamp::from_millis(1000 * event.0));
    let stops_at: fn(&[u8]) -> bool = if halfway { |outbox: &[u8]| !outbox.is_empty() } else { NEVER };
    timed_rows(&timed).sink("rows", Stalling { sink: FileSink::json_lines(folder.join("out")), stops_at });
    let states = topology.new_function("states", |once| entries(&events, &once));
    (topology, states)
}

fn entries(events: &Stream<Event>, once: &Stream<()>) -> Stream<String> {
    fn scan<K: Key + Debug, V: Value + Debug>(
        once: &Stream<()>,
        name: &'static str,
        state: &MapState<K, V>,
    ) -> Stream<String> {
        once.clone()
            .state_query(state, MapScan)
            .map(move |((), key, value)| format!("{name} {:?}", (key, value)))
    }
    let amounts = || events.clone().map(|(_, user, amount)| (user, amount)).group_by_key();
    let kinds = [
        ("opaque", Opaque::with_log()),
        ("transactional", Transactional::with_log()),
        ("non_transactional", NonTransactional::with_log()),
    ];
    let counts =
        kinds.map(|(name, spec)| scan(once, name, &amounts().persistent_aggregate(name, spec, Count)));

    let chain = amounts().chained_agg().aggregate(Sum).named("sum").aggregate(Min).named("min");
    let chain = chain.aggregate(Max).named("max").aggregate(Mean).named("mean");
    let sketches = (TopN::new(20), ApproxDistinct, ApproxQuantiles, Latest);
    let century = seconds(100 * 365 * 24 * 3600);
    let unique = events.clone().dedup("seen", Opaque::with_log(), century, |event| event.0 % 25);
    let others = [
        scan(once, "chain", &chain.persistent_aggregate("chain", Opaque::with_log())),
        scan(once, "sketches", &amounts().persistent_aggregate("sketches", Opaque::with_log(), sketches)),
        scan(once, "unique", &unique.persistent_aggregate("unique", Opaque::with_log(), Count)),
    ];
    counts.into_iter().chain(others).reduce(Stream::merge).unwrap()
}

fn timed_rows(events: &TimedStream<Event>) -> Stream<String> {
    let amounts = || events.clone().group_by(|event| event.1.clone()).map(|event| event.2);
    let (ordered, _) = amounts().in_order("waiting", Opaque::with_log());
    let kinds = [
        ("tumbling", amounts(), Windows::tumbling(seconds(8))),
        ("sliding", amounts(), Windows::sliding(seconds(12), seconds(4)).retention(seconds(5))),
        ("days", amounts(), Windows::days("Europe/Berlin")),
        ("sessions", amounts(), Windows::session(seconds(4))),
        ("fours", ordered.clone(), Windows::count(4)),
    ];
    let windows = kinds.map(|(name, amounts, windows)| {
        let sums = amounts.window(name, Opaque::with_log(), windows, Sum).closed;
        sums.map(move |sum| format!("{name} {:?}", (sum.key, sum.window.start.as_millis(), sum.value)))
    });

    let (_, alarms) = ordered.persistent_each(
        "alarms",
        Opaque::with_log(),
        |_, first, timer, amount, _| {
            if first.get().is_none() {
                first.set(amount);
                timer.set(timer.now() + seconds(7));
            }
        },
        |user, first, _, out| out.emit(format!("alarm {user} {:?}", first.remove())),
    );
    let pairs = amounts().join_within("pairs", Opaque::with_log(), amounts(), seconds(0), seconds(3)).pairs;
    windows.into_iter().fold(alarms.merge(pairs.map(|pair| format!("pair {pair:?}"))), Stream::merge)
}

pub const NEVER: fn(&[u8]) -> bool = |_| false;

/// It stops the job instead of publishing an outbox that `stops_at` picks.
pub struct Stalling<S> {
    pub sink: S,
    pub stops_at: fn(&[u8]) -> bool,
}

impl<S: Sink<String>> Sink<String> for Stalling<S> {
    fn delivery(&self) -> Delivery {
        self.sink.delivery()
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.sink.recover(context)
    }

    fn stage(&mut self, rows: Vec<String>, context: &mut Stage) -> anyhow::Result<()> {
        self.sink.stage(rows, context)
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        if (self.stops_at)(context.outbox) {
            return Err(Error::new(ErrorKind::Config, "it stops halfway").into());
        }
        self.sink.publish(context)
    }

    fn close(&mut self, context: &Close) -> anyhow::Result<()> {
        self.sink.close(context)
    }
}
