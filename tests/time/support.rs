use std::time::Duration;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, TestSpout};
use leister::time::{EventTime, TimedStream, Timestamp, Window, Windows};
use leister::{Error, Function};

pub fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap())
}

/// Each number is its own time.
pub fn timed(times: Stream<i64>, lateness: i64) -> TimedStream<i64> {
    times.event_time(EventTime::lateness(ms(lateness)), |&time| Timestamp::from_millis(time)).0
}

pub fn span(window: Window) -> (i64, i64) {
    (window.start.as_millis(), window.end.as_millis())
}

/// Counts times in global windows, from some partitions.
#[derive(Clone)]
pub struct Counting {
    pub inputs: Vec<TestSpout<i64>>,
    /// Start, count and revision.
    pub closed: CollectSink<(i64, u64, u32)>,
    pub late: CollectSink<i64>,
    pub rejected: CollectSink<i64>,
}

/// Gives the start and count of each open window.
pub type Open = Function<(), (i64, u64)>;

impl Counting {
    pub fn new(partitions: usize) -> Self {
        let inputs = (0..partitions).map(|_| TestSpout::new()).collect();
        Self { inputs, closed: CollectSink::new(), late: CollectSink::new(), rejected: CollectSink::new() }
    }

    /// Without a rule, it is in processing time.
    pub fn build(&self, topology: &Topology, rule: Option<EventTime>, windows: Windows) -> Open {
        let inputs = self.inputs.iter().enumerate();
        let streams = inputs.map(|(index, input)| topology.new_stream(&format!("in{index}"), input.clone()));
        let times = streams.reduce(Stream::merge).unwrap();
        let timed = match rule {
            None => times.processing_time(),
            Some(rule) => {
                let (timed, rejected) = times.event_time(rule, |&time| Timestamp::from_millis(time));
                rejected.map(|rejected| rejected.tuple).sink("rejected", self.rejected.clone());
                timed
            }
        };
        let counts = timed.window("counts", Opaque::with_log(), windows, Count);
        let closed = counts.closed.map(|closed| (span(closed.window).0, closed.value, closed.revision));
        closed.sink("closed", self.closed.clone());
        counts.late.map(|((), time)| time).sink("late", self.late.clone());
        topology.new_function("open", |all: Stream<()>| {
            let windows = all.state_query(&counts.open, SnapshotGet).flat_map(|((), windows)| windows);
            windows.map(|(window, count)| (span(window).0, count))
        })
    }

    pub fn try_start(&self, rule: Option<EventTime>, windows: Windows) -> Result<(Driver<'_>, Open), Error> {
        Driver::start(move |topology| self.build(topology, rule, windows.clone()))
    }

    pub fn start(&self, rule: EventTime, windows: Windows) -> (Driver<'_>, Open) {
        self.try_start(Some(rule), windows).unwrap()
    }
}

pub fn prompt() -> EventTime {
    EventTime::lateness(ms(0))
}

pub fn tens() -> Windows {
    Windows::tumbling(ms(10))
}
