use std::time::Duration;

use harness::eventually;
use harness::programs::Run;
use leister::ErrorKind;
use leister::checkpoints::Retained;
use leister::prelude::*;

use crate::support::{Words, files_in};

#[test]
fn counts_survive_kills_and_lost_disks() {
    let mut words = Words::new();
    let mut rng = fastrand::Rng::with_seed(2);
    let log = words.folder.path("kept/log");
    let last_entry = || {
        let name = |path: &std::path::PathBuf| path.file_name()?.to_str()?.parse::<u32>().ok();
        files_in(&log).iter().filter_map(name).max().unwrap_or(0)
    };
    for round in 0..harness::scaled(12) {
        words.add(400, 500);
        let flags = format!("--data-dir data --checkpoints kept --batch-lines 5 --workers {}", rng.u8(1..=3));
        let kill_at = last_entry() + rng.u32(1..30);
        let mut run = words.count(&flags).start();
        eventually("it has got far enough", || {
            last_entry() >= kill_at || run.child.try_wait().unwrap().is_some()
        });
        assert!(run.child.try_wait().unwrap().is_none_or(|status| status.success()), "{:?}", run.finish());
        drop(run);
        if round % 2 == 0 {
            words.lose("data");
        }
    }
    words.is_exact("--data-dir data --checkpoints kept");
    words.forget_input();
    words.is_exact("--checkpoints kept");
}

/// Commits each number by itself, and gives their sum.
fn sum(config: Config, numbers: std::ops::Range<u64>) -> u64 {
    let topology = Topology::new("sums");
    let (spout, pusher) = PushSpout::<u64>::bounded(8);
    let sums = topology.new_stream("numbers", spout).map(|number| (number % 7, number)).group_by_key();
    let sums = sums.persistent_aggregate("sums", Opaque::with_log(), Sum);
    let running = topology.start(config.workers(1)).unwrap();
    for number in numbers {
        pusher.send(number).wait().unwrap();
    }
    let total = running.client().scan(&sums).wait().unwrap().value.iter().map(|(_, sum)| sum).sum();
    running.shutdown().unwrap();
    total
}

#[test]
fn snapshots_cut_the_log_and_garbage_goes() {
    let dir = tempfile::tempdir().unwrap();
    let config = || Config::new().checkpoints(dir.path().to_str().unwrap());
    sum(config(), 0..1200);
    // A tail of 256 commits, and those that are retained or came while the background work ran.
    let kept = files_in(dir.path()).len();
    assert!(kept < 700, "{kept} objects are kept");
    assert_eq!(sum(config(), 0..0), (0..1200).sum::<u64>());
    let error = Retained::open(dir.path().to_str().unwrap()).unwrap().go_back(1).unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("the nearest is"), "{error}");
}

#[test]
fn a_job_goes_back_to_a_retained_commit_and_on_from_there() {
    let dir = tempfile::tempdir().unwrap();
    let url = dir.path().join("kept").display().to_string();
    let config = || Config::new().checkpoints(&url).data_dir(dir.path().join("data"));
    sum(config().checkpoint_retention(Duration::from_secs(86_400)), 0..400);
    let retained = Retained::open(&url).unwrap();
    assert!(retained.commits().unwrap().iter().map(|commit| commit.txid).eq(1..=400));

    retained.go_back(300).unwrap();
    // Without retention, the commits in between are collected, but not what this one needs of them.
    assert_eq!(sum(config(), 1000..1200), (0..300).chain(1000..1200).sum::<u64>());
    assert_eq!(sum(Config::new().checkpoints(&url), 0..0), (0..300).chain(1000..1200).sum::<u64>());
}

#[test]
fn the_command_lists_commits_and_goes_back() {
    let mut words = Words::new();
    words.add(10, 5);
    words.is_exact("--checkpoints kept");
    let before = words.table();
    let listed = words.folder.leister("checkpoints kept").ok();
    let txid = listed.lines().last().unwrap().split('\t').next().unwrap();
    words.add(10, 5);
    words.is_exact("--checkpoints kept");

    words.folder.leister(&format!("checkpoints kept --go-back {txid} --repeat-rows")).ok();
    words.forget_input();
    assert_eq!(words.count("--checkpoints kept").ok(), before);
    words.folder.leister("checkpoints in").refused("has no checkpoints");
}

#[test]
fn checkpoints_among_the_input_are_not_read() {
    let mut words = Words::new();
    words.add(10, 5);
    (0..2).for_each(|_| words.is_exact("--checkpoints in/kept"));
}

#[test]
fn a_newer_run_fences_an_idle_one_and_a_standby_follows_that() {
    let dir = tempfile::tempdir().unwrap();
    let config = || Config::new().checkpoints(dir.path().to_str().unwrap()).workers(1);
    let start = |config| {
        let topology = Topology::new("idle");
        topology.new_drpc_stream("echo").reply();
        topology.start(config).unwrap()
    };
    let old = start(config());
    let new = start(config());
    assert_eq!(old.wait().unwrap_err().kind(), ErrorKind::Fenced);
    let standby = start(config().standby(Duration::from_secs(3600)).query_timeout(harness::PATIENCE));
    new.shutdown().unwrap();
    assert_eq!(standby.execute("echo", "here").unwrap().value, r#"[["here"]]"#);
}
