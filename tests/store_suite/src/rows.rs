//! A job with rows and a time index, which any store must keep.

use harness::eventually;
use leister::prelude::*;
use leister::state::{Rows, ScanCursor};
use leister::time::{EventTime, Timestamp, Windows};
use leister::{Emitter, Running};

use crate::job::{Input, TOTAL};

/// Text that JSON in PostgreSQL could not hold, and long enough to fill many pages.
fn text(number: u64) -> String {
    format!("\0{number:>80}")
}

/// Runs the job in three parts, with other numbers of workers and next to no cache.
pub fn check(config: impl Fn() -> Config) {
    for (workers, arrived) in [(2, 300), (3, 700), (1, TOTAL)] {
        let topology = Topology::new("job");
        let numbers = Input::of(arrived).stream(&topology);
        let step = |_: &u64, rows: &mut Rows<'_, u64, String>, number: u64, _: &mut Emitter<'_, ()>| {
            rows.insert(&number, &text(number));
            rows.remove_range(..number.saturating_sub(500));
        };
        let (rows, _) =
            numbers.clone().group_by(|number| number % 2).persistent_rows("rows", Opaque::with_log(), step);
        let counts = numbers.clone().group_by(|number| *number).persistent_aggregate(
            "counts",
            Opaque::with_log(),
            Count,
        );
        let gap = std::time::Duration::from_millis(400);
        let (timed, _) =
            numbers.event_time(EventTime::lateness(gap), |&it| Timestamp::from_millis(it as i64));
        let sessions = timed.group_by(|number| number / 10).window(
            "sessions",
            Opaque::with_log(),
            Windows::session(gap),
            Count,
        );
        let sizes =
            sessions.closed.group_by(|it| it.value).persistent_aggregate("sizes", Opaque::with_log(), Count);

        let running = topology.start(config().workers(workers).cache_bytes(1 << 16)).unwrap();
        let client = running.client();
        eventually("the input is read", || client.get(&counts, arrived - 1).wait().unwrap().value.is_some());
        let odd = client.range(&rows, 1, RowRange::all()).wait().unwrap().value;
        let expected = (arrived.saturating_sub(501)..arrived).filter(|number| number % 2 == 1);
        assert_eq!(odd, Vec::from_iter(expected.map(|number| (number, text(number)))));
        assert_eq!(paged_keys(&running, &counts), Vec::from_iter(0..arrived));
        if arrived == TOTAL {
            client.drained().wait().unwrap();
            assert_eq!(client.scan(&sizes).wait().unwrap().value, [(10, TOTAL / 10)]);
        }
        running.shutdown().unwrap();
    }
}

fn paged_keys(running: &Running, counts: &MapState<u64, u64>) -> Vec<u64> {
    let mut keys = Vec::new();
    let mut next = Some(ScanCursor::default());
    while let Some(cursor) = next {
        let page = running.client().scan_page(counts, cursor, 64).wait().unwrap().value;
        keys.extend(page.entries.into_iter().map(|(key, _)| key));
        next = page.next;
    }
    keys.sort_unstable();
    keys
}
