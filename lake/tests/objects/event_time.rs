//! Objects in event time, in a running job. Each line is a time in milliseconds.

use std::time::Duration;

use harness::eventually;
use leister::Running;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::spout::ObjectSpout;
use leister::time::{EventTime, Timestamp, Windows};

use crate::memory::{Memory, gzip};

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
const BATCH: usize = 200;

/// Counts lines by the hour.
#[derive(Default)]
struct Hours {
    closed: CollectSink<u64>,
    late: CollectSink<i64>,
    /// For each batch, how many more tuples are in open windows than before it.
    changes: CollectSink<i64>,
}

impl Hours {
    fn start(&self, spout: ObjectSpout, rule: EventTime, window: Duration) -> Running {
        let topology = Topology::new("hours");
        let times = topology.new_stream("in", spout).filter_map(|line| line.parse::<i64>().ok());
        let (times, _) = times.event_time(rule, |&time| Timestamp::from_millis(time));
        let counts = times.clone().window("counts", Opaque::with_log(), Windows::tumbling(window), Count);
        let closed = counts.closed.map(|closed| closed.value);
        let released = closed.clone().map(|count| -(count as i64));
        times.into_stream().map(|_| 1).merge(released).aggregate(Sum).sink("changes", self.changes.clone());
        closed.sink("closed", self.closed.clone());
        counts.late.map(|((), time)| time).sink("late", self.late.clone());
        topology.start(Config::new().workers(2).batch_records(BATCH)).unwrap()
    }

    /// Reads all with none late, and gives the most tuples that waited for the watermark.
    #[track_caller]
    fn most_waiting(memory: &Memory, lines: u64) -> usize {
        let job = Self::default();
        job.start(memory.lines("in/"), strict(), Duration::from_secs(3600)).wait().unwrap();
        assert_eq!((job.total(), job.late.rows()), (lines, vec![]));
        let sums = job.changes.rows().into_iter().scan(0, |sum, change| {
            *sum += change;
            Some(*sum)
        });
        sums.max().unwrap() as usize
    }

    fn total(&self) -> u64 {
        self.closed.rows().iter().sum()
    }
}

fn strict() -> EventTime {
    EventTime::lateness(Duration::ZERO)
}

fn day(day: i64, count: i64) -> String {
    (0..count).map(|at| format!("{}\n", day * DAY + at * DAY / count)).collect()
}

#[test]
fn objects_are_read_in_the_order_of_their_times_whatever_their_keys() {
    let memory = Memory::default();
    for number in 1..=100 {
        memory.put(&format!("in/part-{}", number * 37 % 101), day(number, 100));
    }
    let most = Hours::most_waiting(&memory, 10_000);
    assert!(most < 12 * BATCH, "{most} tuples waited");
}

#[test]
fn objects_over_the_same_hours_are_read_side_by_side() {
    let memory = Memory::default();
    for (host, count) in [4000, 3000, 1000, 4000].into_iter().enumerate() {
        let text = day(1, count);
        memory.put(&format!("in/web{host}"), if host == 1 { gzip(text) } else { text.into() });
    }
    let most = Hours::most_waiting(&memory, 12_000);
    assert!(most < 16 * BATCH, "{most} tuples waited");
}

#[test]
fn a_long_dated_series_moves_the_watermark() {
    let memory = Memory::default();
    for number in 1..=1100 {
        let date = Timestamp::from_millis(number * DAY).strftime("%Y-%m-%d", "UTC").unwrap();
        memory.put(&format!("in/day={date}/part-0"), day(number, 1 + number % 2));
    }
    let most = Hours::most_waiting(&memory, 1650);
    assert!(most < 300, "{most} tuples waited");
}

#[test]
fn too_many_objects_to_align_hold_the_watermark() {
    let memory = Memory::default();
    // They are still too many after a full batch.
    (0..1300).for_each(|number| memory.put(&format!("in/{number:04}x"), day(2000 - number, 1)));
    Hours::most_waiting(&memory, 1300);
}

#[test]
fn a_followed_object_that_has_been_read_keeps_no_window_open() {
    let (memory, job) = (Memory::with(&[("in/b", &day(1, 24))]), Hours::default());
    let _running = job.start(memory.lines("in/").follow(), strict(), Duration::from_secs(3600));
    eventually("all but the last hour have closed", || job.total() == 23);
    memory.put("in/a", day(2, 24));
    eventually("the next day's have too", || job.total() == 47);

    let (memory, job) = (Memory::with(&[("in/a", "1000")]), Hours::default());
    let rule = strict().idle_after(Duration::from_millis(50));
    let _running = job.start(memory.lines("in/").follow(), rule, Duration::from_millis(100));
    eventually("an idle input closes its last window", || job.total() == 1);
}
