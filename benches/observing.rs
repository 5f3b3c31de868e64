//! What hot keys, tuples' text and an open dashboard cost, on a count and on a window.
//!
//! `cargo bench --bench observing` fails if they take more than 2% of the throughput. Runs with and without them take
//! turns, and the figure is the median of the ratios within each pair.

mod support;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use harness::measure::median;
use leister::metrics::Status;
use leister::prelude::*;
use leister::time::{EventTime, Timestamp, Windows};
use support::Numbers;

const TUPLES: u64 = 30_000_000;
const PAIRS: usize = 21;
const MAX_RATIO: f64 = 1.02;

/// Of 10,000 keys, one gets a tenth of the tuples.
fn key(number: &u64) -> u64 {
    if number.is_multiple_of(10) { 0 } else { number.wrapping_mul(0x9e37_79b9_7f4a_7c15) % 10_000 }
}

fn count(numbers: Stream<u64>) {
    numbers.group_by(key).persistent_aggregate("counts", Opaque::with_log(), Count);
}

fn window(numbers: Stream<u64>) {
    let time = |number: &u64| Timestamp::from_millis(*number as i64 / 1000);
    let (timed, _) = numbers.event_time(EventTime::lateness(Duration::ZERO), time);
    let _ = timed.group_by(key).window(
        "counts",
        Opaque::with_log(),
        Windows::tumbling(Duration::from_secs(5)),
        Count,
    );
}

fn seconds(job: fn(Stream<u64>), observed: bool) -> Result<f64> {
    let topology = Topology::new("observed");
    job(topology.new_stream("numbers", Numbers::up_to(TUPLES)));
    let data = tempfile::tempdir()?;
    let config = Config::new().data_dir(data.path()).workers(2).http("127.0.0.1:0");
    let running = topology.start(config.hot_keys(observed).tuple_text(observed).browse_states(observed))?;
    let began = Instant::now();
    let client = running.client();
    if let Some(address) = running.http_addr().filter(|_| observed) {
        let client = client.clone();
        std::thread::spawn(move || {
            while client.status() == Status::Running {
                let _ = harness::http::Client::new(address).get("/dashboard/metrics.json");
                std::thread::sleep(Duration::from_secs(1));
            }
        });
    }
    client.drained().wait()?;
    let took = began.elapsed().as_secs_f64();
    ensure!(client.metrics().states[0].hot_keys.first().is_some_and(|hot| hot.key == "0") == observed);
    running.shutdown()?;
    Ok(took)
}

fn main() -> Result<()> {
    let mut worst = 0.0_f64;
    for (name, job) in [("count", count as fn(_)), ("window", window)] {
        let mut ratios = Vec::new();
        for pair in 0..PAIRS {
            let observed_first = pair % 2 == 0;
            let ratio = seconds(job, observed_first)? / seconds(job, !observed_first)?;
            ratios.push(if observed_first { ratio } else { 1.0 / ratio });
        }
        let ratio = median(ratios);
        println!("{name}: {ratio:.3} times as long when observed");
        worst = worst.max(ratio);
    }
    ensure!(worst <= MAX_RATIO, "observing costs more than 2%");
    Ok(())
}
