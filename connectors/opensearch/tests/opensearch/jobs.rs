//! Whole jobs, through the driver's faults, kills of the job, and a kill of the server.

use std::process::Stdio;
use std::time::Duration;

use harness::eventually;
use harness::sinks::{child, child_argument};
use leister::prelude::*;
use leister::spout::{FixedBatchSpout, Spout};
use leister::testing::{self, Driver, TestSpout};

use crate::support::*;

/// Appends the numbers, and keeps the count of each last digit unless that is 6, 18, 30, 42 or over 49.
fn build(topology: &Topology, spout: impl Spout<Item = u64>, url: &str, name: &str) {
    let stream = topology.new_stream("numbers", spout);
    stream.clone().sink("rows", numbers(url, &format!("{name}-rows")).bulk_bytes(1000));
    let digits = stream.group_by(|n| n % 10).persistent_aggregate("counts", Opaque::embedded(), Count);
    let kept = digits.retract_stream().filter(|change| !matches!(change.row().1, 6 | 18 | 30 | 42 | 50..));
    kept.sink("counts", counts(url, &format!("{name}-counts")).changes());
}

/// Of the numbers below 495, five digits have left the index of counts.
const TOTAL: u64 = 495;

#[track_caller]
fn assert_exact(server: &OpenSearch, name: &str) {
    assert_eq!(numbers_in(server, &format!("{name}-rows")), Vec::from_iter(0..TOTAL));
    let kept = (5..10).map(|digit| (digit.to_string(), json!({ "word": digit, "n": 49 })));
    assert_eq!(server.documents(&format!("{name}-counts")), Vec::from_iter(kept));
}

#[test]
fn the_indices_are_exact_through_every_fault_of_the_driver() {
    use testing::Fault::*;

    for (name, general) in [("fast", false), ("general", true)] {
        let (spout, url) = (TestSpout::new(), server().url());
        let config = Driver::config().general_path(general);
        let (mut driver, ()) =
            Driver::start_with(config, |topology| build(topology, spout.clone(), &url, name)).unwrap();
        let faults = [ErrorBeforeCommit, ErrorAfterCommit, CrashBeforeCommit, CrashAfterCommit];
        for (start, fault) in (0..).step_by(30).zip(faults) {
            driver.inject(fault);
            driver.feed(&spout, start..start + 30).unwrap();
            assert_eq!(numbers_in(server(), &format!("{name}-rows")), Vec::from_iter(0..start + 30));
            assert_eq!(counts_in(&format!("{name}-counts")).is_empty(), start == 30);
        }
        driver.restart().unwrap();
        driver.feed(&spout, 120..TOTAL).unwrap();
        driver.shutdown().unwrap();
        assert_exact(server(), name);
    }
}

fn config(folder: &str) -> Config {
    // Small commits leave input for every round.
    Config::new().data_dir(folder).workers(2).max_pending(1).retry_backoff(Duration::from_millis(5))
}

fn run(url: &str, name: &str, folder: &str) {
    let topology = Topology::new("job");
    build(&topology, FixedBatchSpout::new(30, 0..TOTAL), url, name);
    topology.start(config(folder).general_path(name == "killed-general")).unwrap().wait().unwrap();
}

#[test]
fn the_indices_are_exact_wherever_the_job_is_killed() {
    if let Some(argument) = child_argument() {
        let words: Vec<_> = argument.splitn(3, ' ').collect();
        return run(words[0], words[1], words[2]);
    }
    let (rows, changes) = ("-rows/_bulk", "-counts/_bulk");
    // Some fall in the recovery from the kill before.
    let moments: [&[&str]; 7] = [
        &[rows],
        &[rows, rows],
        &[changes],
        &[changes, "PUT"],
        &["{\"delete\""],
        &["PUT"],
        &[changes, changes, "PUT", "PUT"],
    ];
    let proxy = Proxy::to(server().server.port);
    for name in ["killed-fast", "killed-general"] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().to_str().unwrap();
        for words in moments {
            proxy.arm_after(words, Fault::Freeze);
            let argument = format!("{} {name} {folder}", url(proxy.port));
            let mut victim = child(&argument).stdout(Stdio::null()).spawn().unwrap();
            eventually("the moment has come", || proxy.has_struck() || victim.try_wait().unwrap().is_some());
            victim.kill().unwrap();
            assert_eq!(victim.wait().unwrap().code(), None, "the job ended before {words:?}");
            proxy.thaw();
        }
        run(&server().url(), name, folder);
        assert_exact(server(), name);
    }
}

#[test]
fn a_job_outlasts_a_kill_of_the_server() {
    let mut server = OpenSearch::start();
    let (proxy, folder) = (Proxy::to(server.server.port), tempfile::tempdir().unwrap());
    proxy.arm_after(&["-counts/_bulk", "-counts/_bulk", "-rows/_bulk"], Fault::Freeze);
    std::thread::scope(|scope| {
        scope.spawn(|| run(&url(proxy.port), "outage", folder.path().to_str().unwrap()));
        proxy.wait_until_struck();
        server.crash();
        proxy.thaw();
        server.resume();
    });
    assert_exact(&server, "outage");
}
