//! Matches riders with drivers and prices each ride: a state machine for each city block, over events in order.

use std::collections::{BTreeMap, VecDeque};
use std::process::ExitCode;

use clap::Parser;
use leister::cli::{FileFlags, Program};
use leister::prelude::*;
use leister::sink::StdoutSink;
use serde::{Deserialize, Serialize};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples/rides.jsonl");

#[derive(Parser)]
struct RideFlags {
    /// Read the topics `driver-locations` and `events` instead of files, and write `match-stream`
    #[arg(long, value_name = "BROKERS", conflicts_with = "files")]
    kafka: Option<String>,
    #[command(flatten)]
    common: FileFlags,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    block_id: i64,
    #[serde(flatten)]
    change: Change,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "SCREAMING_SNAKE_CASE", rename_all_fields = "camelCase")]
enum Change {
    EnteringBlock(Status),
    RideComplete(Driver),
    LeavingBlock { driver_id: i64 },
    DriverLocation { driver_id: i64, latitude: f64, longitude: f64 },
    RideRequest(Request),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "UPPERCASE", rename_all_fields = "camelCase")]
enum Status {
    Available(Driver),
    Unavailable { driver_id: i64 },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Gender {
    M,
    F,
    N,
}

#[derive(Clone, Serialize, Deserialize)]
struct Driver {
    #[serde(rename = "driverId")]
    id: i64,
    latitude: f64,
    longitude: f64,
    gender: Gender,
    rating: f64,
    salary: f64,
}

#[derive(Serialize, Deserialize)]
struct Request {
    #[serde(rename = "clientId")]
    client_id: i64,
    latitude: f64,
    longitude: f64,
    gender_preference: Gender,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Match {
    client_id: i64,
    driver_id: Option<i64>,
    price_factor: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Block {
    available: BTreeMap<i64, Driver>,
    /// How many drivers were available at each of the last five requests.
    supply: VecDeque<usize>,
}

impl Block {
    fn apply(&mut self, change: Change) -> Option<Match> {
        match change {
            Change::RideRequest(request) => return Some(self.serve(&request)),
            Change::EnteringBlock(Status::Available(driver)) | Change::RideComplete(driver) => {
                self.available.insert(driver.id, driver);
            }
            Change::EnteringBlock(Status::Unavailable { driver_id }) | Change::LeavingBlock { driver_id } => {
                self.available.remove(&driver_id);
            }
            Change::DriverLocation { driver_id, latitude, longitude } => {
                let driver = self.available.get_mut(&driver_id)?;
                driver.latitude = latitude;
                driver.longitude = longitude;
            }
        }
        None
    }

    fn serve(&mut self, request: &Request) -> Match {
        self.supply.push_front(self.available.len());
        self.supply.truncate(5);
        // With A the mean of five counts, 4·(3.6 − A)/0.8 is 18 less their sum.
        let surge = if self.supply.len() < 5 { 0 } else { 18_usize.saturating_sub(self.supply.iter().sum()) };

        // Of equal scores the last wins, so the lowest id comes last.
        let best =
            self.available.values().rev().max_by(|a, b| score(a, request).total_cmp(&score(b, request)));
        let driver_id = best.map(|driver| driver.id);
        self.available.retain(|&id, _| Some(id) != driver_id);
        Match { client_id: request.client_id, driver_id, price_factor: 1.0 + surge as f64 }
    }
}

fn score(driver: &Driver, request: &Request) -> f64 {
    let distance = (driver.latitude - request.latitude).hypot(driver.longitude - request.longitude);
    let gender = f64::from([Gender::N, driver.gender].contains(&request.gender_preference));
    0.4 * (1.0 - distance / 500.0)
        + 0.2 * gender
        + 0.2 * driver.rating / 5.0
        + 0.2 * (1.0 - driver.salary / 100.0)
}

fn matches(events: Stream<Event>) -> Stream<Match> {
    let by_block = events.group_by(|event| event.block_id);
    let (_, matches) =
        by_block.persistent_each::<Block, _>("blocks", Opaque::with_log(), |_, block, event, out| {
            out.emit_all(block.get_or_default().apply(event.change));
        });
    matches
}

fn main() -> anyhow::Result<ExitCode> {
    let RideFlags { kafka, common: flags } = RideFlags::parse();
    let flags = flags.or_input(SAMPLE);
    let topology = Topology::new("ride_matching");
    let bad = match kafka {
        None => {
            let spout = flags.input(FileSpout::json_lines)?;
            let (events, bad) = topology.new_stream_with_rejects("events", spout);
            matches(events).sink("matches", StdoutSink::json_lines());
            bad
        }
        #[cfg(feature = "kafka")]
        Some(brokers) => {
            let spout = leister::spout::KafkaSpout::new(&brokers, ["driver-locations", "events"]);
            let (events, bad) = topology
                .new_stream("topics", if flags.serve { spout } else { spout.bounded() })
                .filter(|record| record.value.is_some())
                .sorted_by(|a, b| a.timestamp.cmp(&b.timestamp))
                .try_map(|record| serde_json::from_slice(record.value.as_deref().unwrap_or_default()));
            matches(events).sink("match-stream", leister::sink::KafkaSink::json(brokers, "match-stream"));
            bad.map(|bad| {
                let partition = format!("{}-{}", bad.tuple.topic, bad.tuple.partition);
                let offset = bad.tuple.offset;
                bad.at(partition, offset as u64).map(|_| String::new())
            })
        }
        #[cfg(not(feature = "kafka"))]
        Some(_) => anyhow::bail!("this build has no Kafka; build it with `--features kafka`"),
    };
    Program::new(&flags, topology).report(bad).run()
}
