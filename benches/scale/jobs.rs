//! The jobs. Each runs in a process of its own, and prints the figures that only it can take.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use leister::Running;
use leister::prelude::*;
use leister::time::{EventTime, Timestamp, Windows};

use crate::support::Numbers;

const CACHE_BYTES: usize = 64 << 20;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

fn start(topology: Topology, dir: &Path) -> Result<Running> {
    Ok(topology.start(Config::new().data_dir(dir).workers(2).cache_bytes(CACHE_BYTES))?)
}

fn count<T: leister::Data>(rows: Stream<T>, name: &str) -> MapState<(), u64> {
    rows.map(drop).persistent_aggregate(name, Opaque::with_log(), Count)
}

/// Adds a job to the topology, and gives its results. With `hot`, all tuples have one key and wait to the end.
fn results(job: &str, numbers: Stream<u64>) -> Result<Stream<()>> {
    let spec = Opaque::with_log;
    let timed = |lateness| {
        let rule = EventTime::lateness(lateness);
        numbers.clone().event_time(rule, |&number| Timestamp::from_millis(number as i64)).0
    };
    let hot = || timed(YEAR).group_by(|_| 0_u8);
    let ms = Duration::from_millis;
    Ok(match job {
        "hot join" => {
            let (groups, none) = (hot(), Duration::ZERO);
            groups.clone().join_within("pairs", spec(), groups, none, none).pairs.map(drop)
        }
        "hot in_order" => {
            let (ordered, _) = hot().in_order("waiting", spec());
            ordered.window("ones", spec(), Windows::count(1), Count).closed.map(drop)
        }
        "hot sessions" => {
            let apart =
                numbers.event_time(EventTime::lateness(YEAR), |&it| Timestamp::from_millis(3 * it as i64));
            apart
                .0
                .group_by(|_| 0_u8)
                .window("sessions", spec(), Windows::session(ms(2)), Count)
                .closed
                .map(drop)
        }
        "hot rows" => {
            let one = numbers.group_by(|_| 0_u8);
            let (_, added) = one.persistent_rows("rows", spec(), |_, rows, number, out| {
                out.emit_all(rows.insert(&number, &number).then_some(()));
            });
            added
        }
        "sessions" => {
            let users = timed(ms(0)).group_by(|&number| number);
            users.window("sessions", spec(), Windows::session(YEAR), Count).closed.map(drop)
        }
        "ids" => numbers.dedup("ids", spec(), YEAR, |&number| number).map(drop),
        "view rows" => {
            let counts = numbers.group_by(|&number| number).persistent_aggregate("counts", spec(), Count);
            let by_group = counts.durable_view("groups", 1).regroup(|number, _| (number / 1000, number));
            by_group.count_distinct().retract_stream().map(drop)
        }
        _ => bail!("there is no job \"{job}\""),
    })
}

/// Carries on to tuple number `end`. Prints the seconds to the first commit, and the bytes written.
pub fn run(job: &str, dir: &Path, end: u64, is_bounded: bool) -> Result<()> {
    let began = Instant::now();
    let topology = Topology::new("scale");
    let mut spout = Numbers::up_to(end);
    spout.is_bounded = is_bounded;
    let numbers = topology.new_stream("numbers", spout);
    let (read, results) = (count(numbers.clone(), "read"), count(results(job, numbers)?, "results"));
    let running = start(topology, dir)?;
    let client = running.client();
    while client.get(&read, ()).wait()?.value != Some(end) {
        std::thread::sleep(Duration::from_millis(2));
    }
    let seconds = began.elapsed().as_secs_f64();
    if is_bounded {
        client.drained().wait()?;
        let results = client.get(&results, ()).wait()?.value;
        ensure!(results == Some(end), "{end} tuples gave {results:?} results");
    }
    running.shutdown()?;
    println!("{seconds} {}", bytes_written());
    Ok(())
}

/// Only Linux tells.
fn bytes_written() -> f64 {
    let io = std::fs::read_to_string("/proc/self/io").unwrap_or_default();
    io.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap_or(f64::NAN)
}

/// Prints the p99 of a `get` in milliseconds, by itself and during scans.
pub fn get_during_scan(dir: &Path, keys: u64) -> Result<()> {
    let topology = Topology::new("scale");
    let numbers = topology.new_stream("numbers", Numbers::up_to(keys)).group_by(|&number| number);
    let counts = numbers.persistent_aggregate("counts", Opaque::with_log(), Count);
    let total = topology.new_function("total", |once: Stream<()>| {
        once.state_query(&counts, MapScan).map(|((), _, count)| count).aggregate(Sum)
    });
    let running = start(topology, dir)?;
    let client = running.client();
    client.drained().wait()?;

    let p99 = |goes_on: &dyn Fn(usize) -> bool| -> Result<f64> {
        let mut random = fastrand::Rng::with_seed(keys);
        let mut millis = Vec::new();
        while millis.is_empty() || goes_on(millis.len()) {
            std::thread::sleep(Duration::from_micros(500));
            let began = Instant::now();
            ensure!(client.get(&counts, random.u64(..keys)).wait()?.value == Some(1), "a count is wrong");
            millis.push(began.elapsed().as_secs_f64() * 1e3);
        }
        millis.sort_by(f64::total_cmp);
        Ok(millis[millis.len() * 99 / 100])
    };
    let alone = p99(&|done| done < keys.min(3000) as usize)?;
    let scanning = AtomicBool::new(true);
    let (during, sum) = std::thread::scope(|scope| {
        let scan = scope.spawn(|| {
            let sum = client.call(&total, ()).wait();
            scanning.store(false, Ordering::Relaxed);
            sum
        });
        (p99(&|_| scanning.load(Ordering::Relaxed)), scan.join())
    });
    ensure!(sum.is_ok_and(|sum| sum.is_ok_and(|sum| sum.value == [keys])), "the scan has failed");
    println!("{alone} {}", during?);
    Ok(running.shutdown()?)
}
