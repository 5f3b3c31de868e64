//! The sink in the real engine.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use harness::eventually;
use harness::sinks::{assert_fails, child, child_argument};
use leister::prelude::*;
use leister::spout::PushSpout;
use leister::time::{EventTime, Timestamp};
use leister::{ErrorKind, Running};
use leister_lake::{ObjectSink, folder};
use tempfile::TempDir;

use crate::memory::Client;
use crate::{assert_tidy, files, numbers};

const ROUNDS: u64 = 8;
const ROWS_PER_ROUND: u64 = 300;

fn start(path: &Path, round: u64) -> Running {
    let topology = Topology::new("numbers");
    let sink =
        ObjectSink::csv(folder(path.join("out"))).partition_by("rest", |row: &u64| row % 3).roll_at_bytes(60);
    let input = FixedBatchSpout::new(20, 0..round * ROWS_PER_ROUND);
    topology.new_stream("in", input).shuffle().sink_in_parts("out", sink);
    let config = Config::new().data_dir(path.join("data")).workers(1 + round as usize % 3);
    topology.start(config.general_path(round.is_multiple_of(2))).unwrap()
}

#[test]
fn rows_show_once_through_kills_and_changes_in_workers() {
    if let Some(argument) = child_argument() {
        let (round, path) = argument.split_once(' ').unwrap();
        let _running = start(Path::new(path), round.parse().unwrap());
        return std::thread::sleep(Duration::from_secs(300));
    }
    let path = TempDir::new().unwrap();
    let place = folder(path.path().join("out"));
    let mut random = fastrand::Rng::with_seed(1);
    for round in 1..ROUNDS {
        let mut job =
            child(&format!("{round} {}", path.path().display())).stdout(Stdio::null()).spawn().unwrap();
        eventually("this round's rows begin to show", || {
            assert_eq!(job.try_wait().unwrap(), None);
            numbers(&place).last().is_some_and(|last| *last >= (round - 1) * ROWS_PER_ROUND)
        });
        std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        job.kill().unwrap();
        job.wait().unwrap();
    }
    start(path.path(), ROUNDS).wait().unwrap();
    assert_eq!(numbers(&place), Vec::from_iter(0..ROUNDS * ROWS_PER_ROUND));
    assert_tidy(&place);
}

#[test]
fn a_bounded_job_has_its_files_and_markers_from_all_workers_when_it_has_drained() {
    let out = TempDir::new().unwrap();
    let place = folder(out.path());
    let topology = Topology::new("numbers");
    let sink = ObjectSink::json_lines(place.clone()).with_success_markers();
    topology.new_stream("in", FixedBatchSpout::new(10, 0..200_u64)).shuffle().sink_in_parts("out", sink);
    let running = topology.start(Config::new().workers(2)).unwrap();
    eventually("the marker shows", || out.path().join("_SUCCESS").exists());
    assert_eq!(numbers(&place), Vec::from_iter(0..200));
    running.shutdown().unwrap();
    let names = Vec::from_iter(files(&place).into_keys());
    assert!(names.len() == 3 && names.iter().any(|name| name.contains(".000001.")), "{names:?}");
    assert_tidy(&place);
}

#[test]
fn an_outage_is_waited_out_and_a_file_shows_in_time_while_nothing_comes() {
    let client = Client::default();
    let topology = Topology::new("numbers");
    let (spout, pusher) = PushSpout::bounded(10);
    let sink = ObjectSink::json_lines(client.place()).roll_after(Duration::from_millis(300));
    topology.new_stream("in", spout).sink_in_parts("out", sink);
    let running = topology.start(Config::new().workers(2).max_retries(0)).unwrap();
    pusher.send(1_u64).wait().unwrap();
    client.bucket.lock().is_down = true;
    let receipt = pusher.send(2);
    eventually("the job fails", || running.client().metrics().status == leister::metrics::Status::Failing);
    client.bucket.lock().is_down = false;
    receipt.wait().unwrap();
    eventually("both rows show", || numbers(&client.place()) == [1, 2]);
    running.shutdown().unwrap();
}

#[test]
fn a_day_is_marked_while_nothing_comes() {
    let (out, day) = (TempDir::new().unwrap(), 86_400_000);
    let topology = Topology::new("times");
    let (spout, pusher) = PushSpout::<u64>::bounded(10);
    let time = |&millis: &u64| Timestamp::from_millis(millis as i64);
    let (times, _) = topology.new_stream("in", spout).event_time(EventTime::lateness(Duration::ZERO), time);
    let sink = ObjectSink::json_lines(folder(out.path())).partition_by_day(time).roll_after(Duration::MAX);
    times.sink_in_parts("out", sink.with_success_markers());
    let running = topology.start(Config::new().workers(2)).unwrap();
    for millis in [1, day - 1, day] {
        pusher.send(millis).wait().unwrap();
    }
    eventually("the marker shows", || out.path().join("day=1970-01-01/_SUCCESS").exists());
    assert_eq!(numbers(&folder(out.path())), [1, day - 1]);
    running.shutdown().unwrap();
    assert_eq!(numbers(&folder(out.path())), [1, day - 1, day]);
    assert!(!out.path().join("day=1970-01-02/_SUCCESS").exists(), "a stop completes nothing");
}

#[test]
fn a_file_in_the_way_is_refused_at_the_start() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let topology = Topology::new("numbers");
    topology
        .new_stream("in", FixedBatchSpout::new(1, [1]))
        .sink_in_parts("out", ObjectSink::csv(folder(file.path())));
    assert_fails(topology.start(Config::new()), ErrorKind::Config, &[file.path().to_str().unwrap()]);
}
