//! The sink and the stream spout in whole jobs, beside a bare client of the stream protocol in the same run.
//!
//! The bare publisher is named, as the sink is, has its messages encoded beforehand, and never waits for a confirmation
//! until the end. The bare consumer parses the same JSON as the job, on one thread. Leister's time is that of the whole
//! job, from start to stop, with its log on disk. `connectors/rabbitmq/install` must have run.
#![allow(clippy::unwrap_used)]

use std::time::Instant;

use harness::measure::median;
use leister::prelude::*;
use leister_formats::Format;
use leister_rabbitmq::{RabbitSink, RabbitStreamSpout};
use serde::{Deserialize, Serialize};
use test_rabbitmq::{Bare, Rabbit};

const MESSAGES: u64 = if cfg!(debug_assertions) { 20_000 } else { 1_000_000 };
const RUNS: usize = if cfg!(debug_assertions) { 1 } else { 3 };
const BATCH: usize = 50_000;
const TARGET: f64 = 0.7;

#[derive(Clone, Serialize, Deserialize)]
struct Ride {
    id: u64,
    rider: Text,
    zone: u32,
    cents: u64,
}

fn main() {
    let ride = |id| Ride {
        id,
        rider: format!("rider-{}", id % 9973).into(),
        zone: id as u32 % 100,
        cents: id % 5000,
    };
    let rides: Vec<_> = (0..MESSAGES).map(ride).collect();
    let entries: Vec<_> =
        rides.iter().map(|ride| Bare::message(&serde_json::to_vec(ride).unwrap())).collect();
    let cents: u64 = rides.iter().map(|ride| ride.cents).sum();
    let rabbit = Rabbit::start();

    let runs = Vec::from_iter((0..RUNS).map(|_| {
        let [bare, ours] = ["bare", "ours"].map(|name| rabbit.stream(name));
        let times = [
            seconds(|| rabbit.bare(&bare.name).publish("bare", &entries)),
            write(&rabbit, &ours.name, rides.clone()),
            seconds(|| assert_eq!(consume(&rabbit, &ours.name), cents)),
            seconds(|| assert_eq!(read(&rabbit, &ours.name), cents)),
        ];
        [bare, ours].iter().for_each(|stream| stream.delete());
        times
    }));

    println!(
        "Thousands of messages a second; the median of {RUNS} alternating runs. The target ratio is {TARGET}.\n"
    );
    println!("| | Bare client | Leister | Ratio |\n|---|---|---|---|");
    let rate = |at: usize| MESSAGES as f64 / median(runs.iter().map(|times| times[at]).collect()) / 1000.0;
    for (name, bare, ours) in [("Sink", rate(0), rate(1)), ("Stream spout", rate(2), rate(3))] {
        println!("| {name} | {bare:.0} | {ours:.0} | {:.2} |", ours / bare);
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn write(rabbit: &Rabbit, stream: &str, rides: Vec<Ride>) -> f64 {
    let (topology, data) = (Topology::new("write"), tempfile::tempdir().unwrap());
    let rides = topology.new_stream("rides", FixedBatchSpout::new(BATCH, rides));
    rides.sink("out", RabbitSink::json(rabbit.stream_url(), stream));
    seconds(|| topology.start(Config::new().data_dir(data.path())).unwrap().wait().unwrap())
}

fn consume(rabbit: &Rabbit, stream: &str) -> u64 {
    let mut cents = 0;
    rabbit
        .bare(stream)
        .consume(MESSAGES as usize, |body| cents += serde_json::from_slice::<Ride>(body).unwrap().cents);
    cents
}

fn read(rabbit: &Rabbit, stream: &str) -> u64 {
    let (topology, data) = (Topology::new("read"), tempfile::tempdir().unwrap());
    let spout =
        RabbitStreamSpout::new(rabbit.stream_url(), [stream]).decode(Format::<Ride>::json()).bounded();
    let cents = topology.new_stream("rides", spout).map(|ride| ride.cents);
    let total = cents.persistent_aggregate("total", Opaque::embedded(), Sum);
    let running = topology.start(Config::new().data_dir(data.path())).unwrap();
    running.client().drained().wait().unwrap();
    let total = running.client().get(&total, ()).wait().unwrap().value.unwrap();
    running.shutdown().unwrap();
    total
}
