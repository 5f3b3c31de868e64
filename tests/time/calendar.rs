//! Days and months where clocks change.

use leister::prelude::*;
use leister::testing::collect;
use leister::time::{Timestamp, Windows};

use crate::support::{span, timed};

const HOUR: i64 = 3_600_000;

/// The length in minutes of each whole window over `days` days, which must hold as many half hours as fit it.
fn lengths(windows: Windows, from: &str, days: i64) -> Vec<i64> {
    let from = from.parse::<Timestamp>().unwrap().as_millis();
    let times = (0..days * 48).map(|half_hour| from + half_hour * HOUR / 2);
    let rows = collect([times], |times| {
        let counts = timed(times, 0).window("counts", Opaque::memory(), windows, Count);
        counts.closed.map(|closed| (span(closed.window), closed.value as i64))
    })
    .unwrap();
    assert!(rows.windows(2).all(|pair| pair[0].0.1 == pair[1].0.0), "{rows:?}");
    let whole = &rows[1..rows.len() - 1];
    assert!(whole.iter().all(|((start, end), count)| end - start == count * HOUR / 2), "{rows:?}");
    whole.iter().map(|((start, end), _)| (end - start) / 60_000).collect()
}

#[test]
fn days_are_as_long_as_the_zone_makes_them() {
    for (zone, from, minutes) in [
        ("Europe/Berlin", "2024-03-29T12:00Z", [1440, 1380, 1440]),
        ("America/New_York", "2024-11-01T12:00Z", [1440, 1500, 1440]),
        ("Australia/Lord_Howe", "2024-10-04T03:00Z", [1440, 1410, 1440]),
        // Midnight is skipped, and then midnight is repeated.
        ("America/Havana", "2024-03-08T17:00Z", [1440, 1380, 1440]),
        ("America/Havana", "2024-11-01T17:00Z", [1440, 1500, 1440]),
        // At one minute past midnight, clocks went back to the day before.
        ("America/St_Johns", "2006-10-27T15:00Z", [1440, 1500, 1440]),
        // There was no 30 December.
        ("Pacific/Apia", "2011-12-28T00:00Z", [1440, 1440, 1440]),
    ] {
        assert_eq!(lengths(Windows::days(zone), from, 4), minutes, "{zone} from {from}");
    }
}

#[test]
fn months_follow_leap_years_and_clock_changes() {
    let minutes = lengths(Windows::months("Europe/Berlin"), "2024-01-20T00:00Z", 110);
    assert_eq!(minutes, [29 * 1440, 31 * 1440 - 60, 30 * 1440]);
}
