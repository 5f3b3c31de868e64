//! Hours and weeks in a zone, and offsets.

use leister::ErrorKind;
use leister::prelude::*;
use leister::testing::collect;
use leister::time::{Timestamp, Windows};

use crate::support::{Counting, ms, prompt, span, tens, timed};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// The start of the first whole window, and the minutes of each. They must tile the time, and hold what is in them.
fn cut(windows: Windows, from: &str, hours: i64) -> (String, Vec<i64>) {
    let from = from.parse::<Timestamp>().unwrap().as_millis();
    let rows = collect([(0..hours * 4).map(|quarter| from + quarter * HOUR / 4)], |times| {
        let counts = timed(times, 0).window("counts", Opaque::memory(), windows, Count);
        counts.closed.map(|closed| (span(closed.window), closed.value as i64))
    })
    .unwrap();
    assert!(rows.windows(2).all(|pair| pair[0].0.1 == pair[1].0.0), "{rows:?}");
    let whole = &rows[1..rows.len() - 1];
    assert!(whole.iter().all(|((start, end), count)| end - start == count * HOUR / 4), "{rows:?}");
    let minutes = whole.iter().map(|((start, end), _)| (end - start) / MINUTE).collect();
    (Timestamp::from_millis(whole[0].0.0).to_string()[..16].to_owned(), minutes)
}

#[test]
fn hours_follow_the_local_clock() {
    for (zone, from, start, minutes) in [
        ("Asia/Kathmandu", "2024-01-01T00:00Z", "2024-01-01T00:15", &[60, 60, 60][..]),
        ("Europe/Berlin", "2024-10-26T22:30Z", "2024-10-26T23:00", &[60, 60, 60]),
        // Clocks go on by half an hour, and then back.
        ("Australia/Lord_Howe", "2024-10-05T14:00Z", "2024-10-05T14:30", &[60, 30, 60]),
        ("Australia/Lord_Howe", "2024-04-06T13:30Z", "2024-04-06T14:00", &[60, 30, 60]),
    ] {
        assert_eq!(
            cut(Windows::hours(zone), from, 4),
            (start.to_owned(), minutes.to_vec()),
            "{zone} from {from}"
        );
    }
    let quarter_past = Windows::hours("Australia/Lord_Howe").offset(ms(15 * MINUTE));
    assert_eq!(cut(quarter_past, "2024-10-05T14:00Z", 3), ("2024-10-05T14:45".to_owned(), vec![45, 45]));
}

#[test]
fn weeks_begin_on_monday_or_as_much_later_as_the_offset() {
    let weeks = Windows::weeks("Europe/Berlin");
    let long = 7 * 1440;
    assert_eq!(
        cut(weeks.clone(), "2024-03-22T00:00Z", 500),
        ("2024-03-24T23:00".to_owned(), vec![long - 60, long])
    );
    let from_sunday = weeks.offset(ms(6 * 24 * HOUR));
    assert_eq!(
        cut(from_sunday, "2024-03-22T00:00Z", 500),
        ("2024-03-23T23:00".to_owned(), vec![long, long - 60])
    );
}

#[test]
fn an_offset_in_a_zone_goes_by_the_local_clock() {
    let days = |minutes| Windows::days("Europe/Berlin").offset(ms(minutes * MINUTE));
    assert_eq!(cut(days(360), "2024-03-29T12:00Z", 72), ("2024-03-30T05:00".to_owned(), vec![1380, 1440]));
    // 02:30 is skipped, and then it is repeated.
    assert_eq!(cut(days(150), "2024-03-29T12:00Z", 72), ("2024-03-30T01:30".to_owned(), vec![1440, 1380]));
    assert_eq!(cut(days(150), "2024-10-25T12:00Z", 72), ("2024-10-26T00:30".to_owned(), vec![1440, 1500]));
    let from_the_15th = Windows::months("UTC").offset(ms(14 * 24 * HOUR));
    assert_eq!(
        cut(from_the_15th, "2024-02-10T00:00Z", 900),
        ("2024-02-15T00:00".to_owned(), vec![29 * 1440])
    );
}

#[test]
fn a_senseless_offset_is_refused() {
    for (windows, cause) in [
        (tens().offset(ms(10)), "under the 10 ms"),
        (Windows::days("UTC").offset(ms(24 * HOUR)), "under the 86400000 ms"),
        (Windows::session(ms(10)).offset(ms(1)), "remove the offset"),
    ] {
        let error = Counting::new(1).try_start(Some(prompt()), windows).map(drop).unwrap_err();
        assert!(error.kind() == ErrorKind::Topology && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn another_offset_does_not_fit_stored_windows() {
    let job = Counting::new(1);
    let (mut driver, _) = job.start(prompt(), tens());
    driver.feed(&job.inputs[0], [1]).unwrap();
    let shifted = |topology: &Topology| job.build(topology, Some(prompt()), tens().offset(ms(3)));
    driver.restart_with(leister::testing::Driver::config(), shifted).unwrap();
    let error = driver.feed(&job.inputs[0], [2]).unwrap_err();
    assert!(error.kind() == ErrorKind::Mismatch && error.to_string().contains("offset of 3 ms"), "{error}");
}
