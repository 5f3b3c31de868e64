//! Checkpoints of a job that has moved from a data folder and gone back, with their cache.

use std::fs;
use std::ops::Range;

use harness::fixtures::{unpacked, written};
use harness::programs::Folder;
use leister::checkpoints::Retained;
use leister::prelude::*;

/// Commits each number by itself until it has `enough`. Gives the sums.
fn sum(config: Config, numbers: Range<u64>, enough: impl Fn() -> bool) -> [u64; 3] {
    let topology = Topology::new("sums");
    let (spout, pusher) = PushSpout::<u64>::bounded(8);
    let groups = topology.new_stream("numbers", spout).group_by(|number| number % 3);
    let sums = groups.persistent_aggregate("sums", Opaque::with_log(), Sum);
    let running = topology.start(config.workers(1)).unwrap();
    for number in numbers.take_while(|_| !enough()) {
        pusher.send(number).wait().unwrap();
    }
    let found = [0, 1, 2].map(|key| running.client().get(&sums, key).wait().unwrap().value.unwrap_or(0));
    running.shutdown().unwrap();
    found
}

fn sums_below(end: u64) -> [u64; 3] {
    [0, 1, 2].map(|key| (key..end).step_by(3).sum())
}

fn url(folder: &Folder) -> String {
    folder.path("kept").display().to_string()
}

fn config(folder: &Folder) -> Config {
    Config::new().checkpoints(url(folder)).data_dir(folder.path("data"))
}

fn txids(folder: &Folder) -> Vec<u64> {
    Retained::open(&url(folder)).unwrap().commits().unwrap().iter().map(|commit| commit.txid).collect()
}

/// There is no root yet, so a reader meets every step. The commit with txid N has the numbers below N.
fn move_and_go_back(folder: &Folder) {
    sum(Config::new().data_dir(folder.path("data")), 0..5, || false);
    sum(config(folder), 5..10, || false);
    Retained::open(&url(folder)).unwrap().go_back(8).unwrap();
    assert_eq!(sum(config(folder), 8..12, || false), sums_below(12));
    assert!(fs::read_dir(folder.path("kept/data")).unwrap().count() > 0);
}

/// A reader then starts from a manifest, and meets the step `Floor`.
fn raise_the_floor(folder: &Folder) {
    move_and_go_back(folder);
    // Each look replays the log, and there is no floor before the second root.
    let has_floor =
        || fs::read_dir(folder.path("kept/roots")).is_ok_and(|it| it.count() > 1) && txids(folder)[0] > 12;
    sum(config(folder), 12..10_000, has_floor);
    assert!(has_floor());
}

/// Each call of `copy` gives the same checkpoints.
fn carries_on(copy: impl Fn() -> Folder) {
    // Without the snapshots, only the cache has the first numbers.
    for lost in ["data", "kept/data"] {
        let folder = copy();
        fs::remove_dir_all(folder.path(lost)).unwrap();
        let end = txids(&folder).pop().unwrap();
        assert!(end >= 12, "{end}");
        assert_eq!(sum(config(&folder), end..end + 4, || false), sums_below(end + 4), "without {lost}");
    }
    let folder = copy();
    let earlier = txids(&folder).pop().unwrap() - 2;
    Retained::open(&url(&folder)).unwrap().go_back(earlier).unwrap();
    assert_eq!(sum(config(&folder), 0..0, || false), sums_below(earlier));
}

#[test]
fn version_2_opens_and_carries_on() {
    carries_on(|| unpacked("tests/format/v2/checkpoints-moved.tar.gz"));
    carries_on(|| unpacked("tests/format/v2/checkpoints-roots.tar.gz"));
}

#[test]
fn what_is_written_today_opens_and_carries_on() {
    carries_on(|| written("checkpoints-moved", move_and_go_back));
    carries_on(|| written("checkpoints-roots", raise_the_floor));
}
