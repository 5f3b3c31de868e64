use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use harness::eventually;
use harness::sinks::{child, child_argument};
use leister::prelude::*;
use leister::sink::FileSink;

use super::texts;

const ROUNDS: u32 = 12;
const ROWS_PER_ROUND: u32 = 160;

/// Sends even numbers to JSON Lines, and odd ones to CSV as dead letters.
fn start(folder: &Path, round: u32) -> leister::Running {
    let topology = Topology::new("numbers");
    let (even, odd) = topology
        .new_stream("in", FixedBatchSpout::new(5, 0..round * ROWS_PER_ROUND))
        .try_map(|number| if number % 2 == 0 { Ok(*number) } else { Err("odd") });
    even.sink("even", FileSink::json_lines(folder.join("even")).roll_at_bytes(100));
    odd.sink("odd", FileSink::csv(folder.join("odd")).roll_at_bytes(400));
    let config = Config::new().data_dir(folder.join("data")).workers(2).general_path(round.is_multiple_of(2));
    topology.start(config).unwrap()
}

fn numbers(folder: &Path) -> Vec<u32> {
    let text = if folder.exists() { texts(folder).concat() } else { String::new() };
    let rows = text.lines().filter(|line| *line != "tuple,cause,source,line");
    rows.map(|row| row.split(',').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn rows_and_dead_letters_show_once_and_in_order_through_kills() {
    if let Some(argument) = child_argument() {
        let (round, folder) = argument.split_once(' ').unwrap();
        let _running = start(Path::new(folder), round.parse().unwrap());
        return std::thread::sleep(Duration::from_secs(300));
    }
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let even = folder.path().join("even");
    let odd = folder.path().join("odd");
    for round in 1..ROUNDS {
        let mut job =
            child(&format!("{round} {}", folder.path().display())).stdout(Stdio::null()).spawn().unwrap();
        eventually("this round's rows begin to show", || {
            assert_eq!(job.try_wait().unwrap(), None);
            numbers(&even).last().is_some_and(|last| *last >= (round - 1) * ROWS_PER_ROUND)
        });
        std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        job.kill().unwrap();
        job.wait().unwrap();
    }
    start(folder.path(), ROUNDS).wait().unwrap();

    let every_second_from = |first| (first..ROUNDS * ROWS_PER_ROUND).step_by(2).collect::<Vec<_>>();
    assert_eq!(numbers(&even), every_second_from(0));
    assert_eq!(numbers(&odd), every_second_from(1));
    assert!(
        texts(&odd)
            .iter()
            .all(|text| text.starts_with("tuple,cause,source,line\n") && text.contains(",odd,"))
    );
}

#[test]
fn a_file_shows_in_time_while_nothing_commits() {
    let folder = tempfile::tempdir().unwrap();
    let topology = Topology::new("numbers");
    let sink = FileSink::json_lines(folder.path()).roll_after(Duration::from_millis(300));
    topology.new_stream("in", FixedBatchSpout::new(3, [1, 2, 3])).sink("out", sink);
    let running = topology.start(Config::new().workers(1)).unwrap();
    eventually("the file shows", || texts(folder.path()) == ["1\n2\n3\n"]);
    running.shutdown().unwrap();
}
