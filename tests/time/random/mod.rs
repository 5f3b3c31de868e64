//! Every timed verb against a recomputation, under disorder, failures and a changing number of workers.

mod chains;
mod join;
mod join_kinds;
mod late_sessions;
mod patterns;
mod timers;
mod windows;

use fastrand::Rng;
use leister::prelude::*;
use leister::state::StateSpec;
use leister::testing::{Driver, Fault, TestSpout};
use leister::time::{EventTime, TimedStream, Timestamp};
use serde::{Deserialize, Serialize};

use crate::support::ms;

const SEEDS: u64 = 25;
const PARTITIONS: usize = 3;
const KEYS: u8 = 4;

/// Ordered as time order is defined. No two partitions share a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Event {
    time: i64,
    id: u32,
    key: u8,
}

struct Run {
    rng: Rng,
    lateness: i64,
    /// How much later than that a tuple may be.
    excess: i64,
    spec: StateSpec,
    general_path: bool,
    inputs: [TestSpout<Event>; PARTITIONS],
}

impl Run {
    fn new(seed: u64, excess: i64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let spec = if rng.bool() { Opaque::with_log() } else { Transactional::with_log() };
        Self {
            lateness: rng.i64(0..30),
            excess,
            spec,
            general_path: rng.bool(),
            inputs: Default::default(),
            rng,
        }
    }

    fn events(&self, topology: &Topology) -> TimedStream<Event> {
        let inputs = self.inputs.iter().enumerate();
        let streams = inputs.map(|(index, input)| topology.new_stream(&format!("in{index}"), input.clone()));
        let rule = EventTime::lateness(ms(self.lateness));
        streams.reduce(Stream::merge).unwrap().event_time(rule, |event| Timestamp::from_millis(event.time)).0
    }

    fn config(&self, rng: &mut Rng) -> Config {
        let cache = if rng.bool() { 1 } else { 1 << 20 };
        Driver::config().workers(rng.usize(1..5)).general_path(self.general_path).cache_bytes(cache)
    }

    /// The events that were not reported as late. Each report must be of another event that may be so.
    fn without(&self, mut events: Vec<Event>, late: &[Event]) -> Vec<Event> {
        assert!(self.excess > 0 || late.is_empty(), "{late:?} kept within the lateness");
        let all = events.len();
        events.retain(|event| !late.contains(event));
        assert_eq!(events.len() + late.len(), all, "{late:?}");
        events
    }

    /// Feeds random batches and ends the input. `look` sees the events so far after each batch. Gives all, in order.
    fn drive<H>(
        &self,
        build: impl Fn(&Topology) -> H,
        mut look: impl FnMut(&mut Driver<'_>, &H, &[Event]),
    ) -> Vec<Event> {
        let mut rng = self.rng.clone();
        let mut fed = Vec::new();
        let mut heads = [-100; PARTITIONS];
        let (mut driver, mut handles) = Driver::start_with(self.config(&mut rng), &build).unwrap();
        for _ in 0..12 {
            for (partition, head) in heads.iter_mut().enumerate() {
                let first = fed.len();
                for _ in 0..rng.usize(0..5) {
                    *head += if rng.u8(0..12) == 0 { 80 } else { rng.i64(0..12) };
                    let time = *head - rng.i64(0..=self.lateness + self.excess);
                    if time.rem_euclid(PARTITIONS as i64) == partition as i64
                        || rng.bool() && time + 3 <= *head
                    {
                        let time = time + (partition as i64 - time).rem_euclid(PARTITIONS as i64);
                        fed.push(Event { time, id: fed.len() as u32, key: rng.u8(0..KEYS) });
                    }
                }
                self.inputs[partition].push(fed[first..].iter().copied());
            }
            match rng.u8(0..8) {
                0 => driver.inject(Fault::ErrorBeforeCommit),
                1 => driver.inject(Fault::CrashBeforeCommit),
                2 => driver.inject(Fault::CrashAfterCommit),
                3 => handles = driver.restart_with(self.config(&mut rng), &build).unwrap(),
                _ => {}
            }
            driver.run().unwrap();
            fed.sort();
            look(&mut driver, &handles, &fed);
        }
        self.inputs.iter().for_each(TestSpout::close);
        driver.inject(Fault::CrashBeforeCommit);
        driver.run().unwrap();
        driver.restart().unwrap();
        driver.run().unwrap();
        fed
    }
}

fn of_key(events: &[Event], key: u8) -> Vec<Event> {
    events.iter().copied().filter(|event| event.key == key).collect()
}

fn sorted<T: Ord>(rows: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut rows: Vec<T> = rows.into_iter().collect();
    rows.sort();
    rows
}
