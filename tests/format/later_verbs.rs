//! The states that the stopped job lacks, and a fill that is under way. The fixture holds them, so add to this job only
//! with `add_state`.

use std::fmt::Debug;
use std::time::Duration;

use harness::fixtures::{unpacked, written};
use harness::programs::Folder;
use leister::inspect::Reader;
use leister::prelude::*;
use leister::state::Rows;
use leister::store::EmbeddedStore;
use leister::testing::{Driver, TestSpout};
use leister::time::{EventTime, Pattern, TimedStream, Timestamp, Windows, Within};
use leister::{Change, Emitter, RowChange};

/// How often each row has been emitted, and the state that is filled.
type States = (MapState<String, u64>, Option<MapState<i64, u64>>);

/// Each number is a time in seconds too. They come ten to a batch.
fn input(batches: i64) -> TestSpout<i64> {
    let input = TestSpout::new();
    (0..batches).for_each(|batch| input.push(10 * batch..10 * batch + 10));
    input
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn named<T: Debug + Send + 'static>(name: &'static str, rows: Stream<T>) -> Stream<String> {
    rows.map(move |row| format!("{name} {row:?}"))
}

fn signed<T>(change: Change<T>) -> (i8, T) {
    match change {
        Change::Insert(row) => (1, row),
        Change::Retract(row) => (-1, row),
    }
}

fn build(topology: &Topology, input: &TestSpout<i64>, fills: bool) -> States {
    topology.accept_inexact();
    let numbers = topology.new_stream("numbers", input.clone());
    let rule = EventTime::lateness(seconds(2));
    let (timed, _) = numbers.clone().event_time(rule, |number| Timestamp::from_millis(1000 * number));
    let rows = [timed_rows(&timed), joined_rows(&timed), table_rows(&numbers), view_rows(&numbers)];
    let rows = rows.into_iter().flatten().reduce(Stream::merge).unwrap();
    let emitted = rows.group_by(String::clone).persistent_aggregate("emitted", Opaque::with_log(), Count);
    let filled = fills.then(|| {
        topology.fill_state("filled");
        numbers.group_by(|number| number / 10).persistent_aggregate("filled", Opaque::with_log(), Count)
    });
    (emitted, filled)
}

fn timed_rows(timed: &TimedStream<i64>) -> Vec<Stream<String>> {
    let spec = Opaque::with_log;
    let groups = || timed.clone().group_by(|number| number % 3);
    let pattern =
        Pattern::within(seconds(25)).then(|it: &i64| it % 2 == 0).at_least(2).then(|it| it % 5 == 0);
    let matches = groups().pattern("pattern", spec(), pattern).matches.into_stream();
    let (firsts, _) = timed.clone().dedup_within("firsts", spec(), seconds(15), |number| number % 7);
    let (ordered, ..) = timed.clone().group_by(|number| number / 7).in_order_by("ordered", spec(), |it| -it);
    let expiring = ordered.expiring_aggregate("expiring", spec(), seconds(10), Sum);
    let mut rows = vec![
        named("pattern", matches.map(|(_, found)| found.steps)),
        named("firsts", firsts.into_stream().map(|(_, number)| number)),
        named("expiring", expiring.changes_stream()),
    ];
    for (name, windows) in [
        ("hours", Windows::hours("Asia/Kolkata")),
        ("weeks", Windows::weeks("Europe/Berlin")),
        ("offset", Windows::tumbling(seconds(8)).offset(seconds(5))),
    ] {
        let sums = groups().window(name, spec(), windows, Sum).closed;
        rows.push(named(name, sums.map(|sum| (sum.key, sum.window.start.as_millis(), sum.value))));
    }
    rows
}

fn joined_rows(timed: &TimedStream<i64>) -> Vec<Stream<String>> {
    let spec = Opaque::with_log;
    let every =
        |step: i64| timed.clone().filter(move |number| number % step == 0).group_by(|number| number % 3);
    let near = Within::interval(seconds(4), seconds(4));
    let same_window = Within::window(Windows::tumbling(seconds(12)));
    vec![
        named("right", every(2).right_join("right", spec(), every(1), near).pairs),
        named("outer", every(2).outer_join("outer", spec(), every(5), same_window).pairs),
        named("as_of", every(1).join_as_of("as_of", spec(), every(7)).pairs),
    ]
}

fn table_rows(numbers: &Stream<i64>) -> Vec<Stream<String>> {
    let spec = Opaque::with_log;
    let every =
        |step: i64| numbers.clone().filter(move |number| number % step == 0).group_by(|number| number % 3);
    let keep_recent =
        |_: &i64, rows: &mut Rows<'_, i64, i64>, number: i64, out: &mut Emitter<'_, Vec<i64>>| {
            rows.insert(&-number, &number);
            rows.remove_range(10 - number..);
            out.emit(rows.range(i64::MIN..i64::MAX).map(|(_, number)| number).collect());
        };
    let changes = numbers.clone().map(|row| match (Text::from(format!("[{}]", row % 11)), row % 4) {
        (key, 0) => RowChange::Delete { key, old: None },
        (key, _) => RowChange::Insert { key, row },
    });
    vec![
        named("recent", every(1).persistent_rows("recent", spec(), keep_recent).1),
        named("both", every(4).persistent_join("both", spec(), every(5)).0),
        named("table", changes.into_table("table", spec()).map(signed)),
    ]
}

fn view_rows(numbers: &Stream<i64>) -> Vec<Stream<String>> {
    let writes = numbers.clone().map(|number| (number % 11, (number % 4 != 0).then_some(number)));
    let table = writes.persistent_upsert("upserts", Opaque::with_log());
    let view = |name| table.durable_view(name, 2).regroup(|key, number| (key % 3, number));
    let joined = view("joined").count().left_join(view("joined").max());
    let of_stream =
        numbers.clone().map(|number| Change::Insert((number % 2, number % 13))).into_view("different");
    vec![
        named("sums", view("sums").sum().materialize().changes_stream()),
        named("top", view("top").top(2, |number| *number).retract_stream().map(signed)),
        named("joined", joined.retract_stream().map(signed)),
        named("different", of_stream.count_distinct().retract_stream().map(signed)),
    ]
}

fn config(folder: &Folder) -> Config {
    Driver::config().store(EmbeddedStore::open(folder.path("data")).unwrap())
}

fn stop_halfway(folder: &Folder) {
    let (input, config) = (input(2), config(folder).workers(2));
    let (mut driver, _) = Driver::start_with(config.clone(), |it| build(it, &input, false)).unwrap();
    driver.run().unwrap();
    let (_, filled) = driver.restart_with(config.batch_records(3), |it| build(it, &input, true)).unwrap();
    driver.step().unwrap();
    let so_far: u64 = driver.scan(&filled.unwrap()).unwrap().iter().map(|(_, count)| count).sum();
    assert!((1..20).contains(&so_far), "the fill has read {so_far} numbers");
}

fn finish(folder: &Folder) -> Vec<(String, u64)> {
    let input = input(4);
    let (mut driver, (emitted, filled)) =
        Driver::start_with(config(folder), |it| build(it, &input, true)).unwrap();
    driver.run().unwrap();
    input.close();
    driver.run().unwrap();
    assert_eq!(driver.scan(&filled.unwrap()).unwrap(), [0, 1, 2, 3].map(|key| (key, 10)));
    driver.scan(&emitted).unwrap()
}

fn carries_on(folder: &Folder) {
    // A job that started over would have the same results.
    let reader = Reader::open(EmbeddedStore::open(folder.path("data")).unwrap(), "test").unwrap();
    assert!(!reader.scan::<String, u64>("emitted").unwrap().value.is_empty());
    drop(reader);
    let rows = finish(folder);
    assert_eq!(rows, finish(&Folder::new()));
    // Each of these needs a number from before the stop.
    for row in [
        "pattern [[18, 24], [30]]",
        "expiring (2, Some(119))",
        "hours (0, -1800000, 273)",
        "weeks (1, -262800000, 247)",
        "offset (2, 13000, 51)",
        "right (0, Some(18), 21)",
        "outer (2, Some(14), Some(20))",
        "as_of (2, 20, Some(14))",
        "recent [21, 18, 15, 12]",
        "both (0, 0, 30)",
        "table (-1, 10)",
        "different (1, (0, 13))",
    ] {
        assert!(rows.contains(&(row.to_owned(), 1)), "no `{row}` in {rows:?}");
    }
}

#[test]
fn version_2_opens_and_carries_on() {
    carries_on(&unpacked("tests/format/v2/later-verbs.tar.gz"));
}

#[test]
fn what_is_written_today_opens_and_carries_on() {
    carries_on(&written("later-verbs", stop_halfway));
}
