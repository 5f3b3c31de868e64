//! The names of partitions, and their markers.

use std::collections::BTreeSet;
use std::time::Duration;

use harness::eventually;
use harness::sinks::{Log, assert_fails};
use leister::prelude::*;
use leister::testing::{Driver, TestSpout};
use leister::time::{EventTime, Timestamp, Windows};
use leister_core::ErrorKind;
use leister_lake::{ObjectSink, Place, folder};
use tempfile::TempDir;

use crate::attempt::Attempt;
use crate::files;
use crate::memory::Client;

/// The folder that a row goes to.
fn folder_of<T: serde::Serialize + 'static>(row: T, with: impl Fn(ObjectSink<T>) -> ObjectSink<T>) -> String {
    let (out, mut log) = (TempDir::new().unwrap(), Log::new());
    let place = folder(out.path());
    let mut job = Attempt::start(with(ObjectSink::json_lines(place.clone())), &mut log).unwrap();
    job.write(&mut log, vec![row]).unwrap();
    job.stop(&mut log);
    files(&place).pop_first().unwrap().0.rsplit_once('/').unwrap().0.to_owned()
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[test]
fn any_text_stays_one_folder() {
    let of =
        |text: Option<&str>| folder_of(text.map(String::from), |sink| sink.partition_by("k", Clone::clone));
    assert_eq!(of(None), "k=__HIVE_DEFAULT_PARTITION__");
    for (text, expected) in [
        ("", "k=__HIVE_DEFAULT_PARTITION__"),
        ("__HIVE_DEFAULT_PARTITION__", "k=%5F_HIVE_DEFAULT_PARTITION__"),
        ("..", "k=.."),
        ("../../x", "k=..%2F..%2Fx"),
        ("a=b\\c:d%2F\0\n", "k=a%3Db%5Cc%3Ad%252F%00%0A"),
        ("*?[]{}#'\"^", "k=%2A%3F%5B%5D%7B}%23%27%22%5E"),
        ("São Paulo", "k=São Paulo"),
    ] {
        assert_eq!(of(Some(text)), expected);
    }
    assert_eq!(of(Some(&"x".repeat(253))), format!("k={}", "x".repeat(253)));
    let long = ["x", "é", "/"].map(|letter| ["a", "b"].map(|end| of(Some(&(letter.repeat(5000) + end)))));
    assert_eq!(BTreeSet::from_iter(long.as_flattened()).len(), 6);
    assert!(long.as_flattened().iter().all(|name| name.len() <= 255 && !name.contains('/')));
    assert!(long[2][0].contains("%2F~"), "{}", long[2][0]);
    assert_eq!(folder_of(-1.5, |sink| sink.partition_by("a/n", |&number| number)), "a%2Fn=-1.5");
}

#[test]
fn a_path_that_could_never_show_is_refused_before_the_commit() {
    let (client, mut log) = (Client::default(), Log::new());
    let sink = ObjectSink::json_lines(client.place());
    let sink = ["a", "b", "c", "d"].iter().fold(sink, |sink, name| sink.partition_by(name, String::clone));
    let job = Attempt::start(sink, &mut log).unwrap();
    assert_fails(job.part(&log, 0, vec!["x".repeat(300)]), ErrorKind::Input, &["a=xxx", "1024 bytes"]);
}

#[test]
fn days_and_hours_go_by_the_zone() {
    let night = time("2026-03-31T23:30:00Z");
    assert_eq!(folder_of(night, |sink| sink.partition_by_day(|&time| time)), "day=2026-03-31");
    let in_berlin = folder_of(night, |sink| sink.partition_by_hour(|&time| time).time_zone("Europe/Berlin"));
    assert_eq!(in_berlin, "day=2026-04-01/hour=01");
    let nowhere = ObjectSink::<u8>::csv(Client::default().place()).time_zone("Europe/Atlantis");
    assert_fails(Attempt::start(nowhere, &mut Log::new()), ErrorKind::Config, &["Europe/Atlantis"]);
}

/// By folder, how many rows show, and whether the marker does.
fn summary(place: &Place) -> Vec<(String, usize, bool)> {
    let files = files(place);
    let folders = BTreeSet::from_iter(files.keys().map(|path| path.rsplit_once('/').unwrap().0));
    let rows = |folder| {
        files.iter().filter(|file| file.0.starts_with(folder)).flat_map(|file| file.1.lines()).count()
    };
    let sum_up =
        |folder| (String::from(folder), rows(folder), files.contains_key(&format!("{folder}/_SUCCESS")));
    folders.into_iter().map(sum_up).collect()
}

/// Lets the clock run until the folders are so. That takes well under the minute after which all files roll.
#[track_caller]
fn settles(driver: &mut Driver<'_>, place: &Place, expected: &[(&str, usize, bool)]) {
    let expected =
        Vec::from_iter(expected.iter().map(|&(folder, rows, marked)| (folder.to_owned(), rows, marked)));
    driver.advance(Duration::from_secs(2)).unwrap();
    eventually("no file is being written", || {
        let before = driver.run().unwrap();
        std::thread::sleep(Duration::from_millis(20));
        driver.advance(Duration::from_millis(200)).unwrap() == before
    });
    assert_eq!(summary(place), expected);
}

#[test]
fn a_marker_follows_the_watermark_and_the_files() {
    let (place, input) = (Client::default().place(), TestSpout::<Timestamp>::new());
    let (mut driver, ()) = Driver::start(|topology| {
        let rule = EventTime::lateness(Duration::from_secs(600));
        let (times, _) = topology.new_stream("times", input.clone()).event_time(rule, |&time| time);
        let sink = ObjectSink::json_lines(place.clone()).partition_by_hour(|&time| time);
        times.sink_in_parts("times", sink.time_zone("Europe/Berlin").with_success_markers());
    })
    .unwrap();
    let feed = |driver: &mut Driver<'_>, times: &[&str]| {
        driver.feed(&input, times.iter().map(|text| time(&format!("2026-10-25T{text}:00Z")))).unwrap();
    };
    // The clocks go back, so the hour from 02:00 lasts from 00:00 to 02:00 in UTC.
    let (two, three) = ("day=2026-10-25/hour=02", "day=2026-10-25/hour=03");
    feed(&mut driver, &["00:30", "01:30", "02:09"]);
    settles(&mut driver, &place, &[]);
    driver.restart().unwrap();
    settles(&mut driver, &place, &[(two, 2, false), (three, 1, false)]);
    feed(&mut driver, &["01:59", "02:10"]);
    settles(&mut driver, &place, &[(two, 3, true), (three, 1, false)]);

    feed(&mut driver, &["00:01"]);
    settles(&mut driver, &place, &[(two, 3, true), (three, 1, false)]);
    driver.advance(Duration::from_secs(60)).unwrap();
    settles(&mut driver, &place, &[(two, 4, true), (three, 2, false)]);
    input.close();
    settles(&mut driver, &place, &[(two, 4, true), (three, 2, true)]);
}

#[test]
fn a_rerun_on_more_input_marks_only_what_is_complete() {
    let (place, input) = (Client::default().place(), TestSpout::<Timestamp>::new());
    let (mut driver, ()) = Driver::start(|topology| {
        let rule = EventTime::lateness(Duration::ZERO);
        let (times, _) = topology.new_stream("times", input.clone()).event_time(rule, |&time| time);
        let sink = ObjectSink::json_lines(place.clone()).partition_by_day(|&time| time);
        times.resumable().sink_in_parts("times", sink.with_success_markers());
    })
    .unwrap();
    input.push(["2026-03-01T12:00:00Z", "2026-03-02T12:00:00Z"].map(time));
    input.close();
    driver.run().unwrap();
    driver.shutdown().unwrap();
    let expected = [("day=2026-03-01".to_owned(), 1, true), ("day=2026-03-02".to_owned(), 1, false)];
    assert_eq!(summary(&place), expected);
}

#[test]
fn the_results_of_windows_are_marked_by_their_own_watermark() {
    let (place, input) = (Client::default().place(), TestSpout::<Timestamp>::new());
    let (mut driver, ()) = Driver::start(|topology| {
        let rule = EventTime::lateness(Duration::ZERO);
        let (times, _) = topology.new_stream("times", input.clone()).event_time(rule, |&time| time);
        let hours = times.group_by(|_| 0).window("hours", Opaque::memory(), Windows::hours("UTC"), Count);
        let sink = ObjectSink::json_lines(place.clone()).partition_by_day(|&start| start);
        hours
            .closed_timed
            .map(|closed| closed.window.start)
            .sink_in_parts("hours", sink.with_success_markers());
    })
    .unwrap();
    driver.feed(&input, ["2026-03-01T12:00:00Z", "2026-03-01T23:59:00Z"].map(time)).unwrap();
    settles(&mut driver, &place, &[]);
    driver.feed(&input, [time("2026-03-02T00:00:01Z")]).unwrap();
    settles(&mut driver, &place, &[("day=2026-03-01", 2, true)]);
}
