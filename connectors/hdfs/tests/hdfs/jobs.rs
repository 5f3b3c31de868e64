//! Jobs that read from HDFS and write to it.

use std::ops::Range;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use harness::eventually;
use harness::sinks::child;
use leister::Running;
use leister::metrics::Status;
use leister::prelude::*;
use leister::sink::ObjectSink;
use leister::spout::ObjectSpout;
use leister_hdfs::place;
use leister_lake::Storage;

use crate::cluster::Cluster;
use crate::storage::{connect, list};

const ROWS_PER_ROUND: u64 = 200;

fn put(hdfs: &dyn Storage, folder: &str, numbers: Range<u64>) {
    let text = Vec::from_iter(numbers.clone().map(|number| format!("{number}\n"))).concat();
    eventually("the input is written", || {
        hdfs.create(&format!("{folder}/{}", numbers.start), text.clone().into()).is_ok()
    });
}

/// Copies numbers from `in` to `out`, below a folder.
fn copy(folder: &str, follow: bool, config: Config) -> Running {
    let topology = Topology::new("copy");
    let spout = ObjectSpout::json_lines::<u64>(place(&format!("hdfs://pair/{folder}/in")).unwrap());
    let sink = ObjectSink::json_lines(place(&format!("hdfs://pair/{folder}/out")).unwrap())
        .partition_by("rest", |row: &u64| format!("{}/2", row % 2))
        .roll_after(Duration::from_millis(100))
        .with_success_markers();
    let spout = if follow { spout.follow().poll_interval(Duration::from_millis(100)) } else { spout };
    topology.new_stream("in", spout).shuffle().sink_in_parts("out", sink);
    topology.start(config.batch_records(40)).unwrap()
}

fn copied(folder: &str) -> Vec<u64> {
    let hdfs = connect();
    let files =
        list(&format!("{folder}/out/rest="), || hdfs.clone()).into_iter().filter(|file| file.size > 0);
    let text = files.flat_map(|file| hdfs.read(&file, 0..file.size).unwrap().unwrap()).collect();
    let mut numbers =
        Vec::from_iter(String::from_utf8(text).unwrap().lines().map(|row| row.parse().unwrap()));
    numbers.sort_unstable();
    numbers
}

pub fn the_spout_keeps_its_contract(_: &mut Cluster) {
    for numbers in [0..7, 7..20] {
        put(&*connect(), "contract/in", numbers);
    }
    let input = place("hdfs://pair/contract/*/").unwrap();
    leister::testing::check_spout(|| ObjectSpout::json_lines::<u64>(input.clone()), |number| number, 0..20)
        .unwrap();
}

fn config(folder: &Path, round: u64) -> Config {
    Config::new().data_dir(folder.join("job")).workers(1 + round as usize % 2)
}

pub fn copy_until_killed(folder: &Path, round: u64) {
    let _running = copy("kills", true, config(folder, round));
    std::thread::sleep(Duration::from_secs(300));
}

pub fn a_copy_is_exact_through_kills(cluster: &mut Cluster) {
    let (hdfs, folder) = (connect(), cluster.path(""));
    let mut shown = 0;
    for round in 0..3 {
        put(&*hdfs, "kills/in", round * ROWS_PER_ROUND..(round + 1) * ROWS_PER_ROUND);
        let mut job = child(&format!("{round} {}", folder.display())).stdout(Stdio::null()).spawn().unwrap();
        eventually("more files show", || {
            assert_eq!(job.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(30));
            let now = list("kills/out/rest=", || hdfs.clone()).len();
            std::mem::replace(&mut shown, now) < now
        });
        job.kill().unwrap();
        job.wait().unwrap();
    }
    copy("kills", false, config(&folder, 3)).wait().unwrap();
    assert_eq!(copied("kills"), Vec::from_iter(0..3 * ROWS_PER_ROUND));
    assert!(hdfs.head("kills/out/rest=1%2F2/_SUCCESS").unwrap().is_some());
    // A call that had to be repeated can leave a draft, which the next run deletes.
    let hidden = || Vec::from_iter(list("kills/out/.", connect).into_iter().map(|file| file.key));
    if hidden().len() > 1 {
        copy("kills", false, config(&folder, 4)).wait().unwrap();
    }
    assert_eq!(hidden().len(), 1, "only the note is left: {:?}", hidden());
}

pub fn a_copy_is_exact_through_a_failover_and_an_outage(cluster: &mut Cluster) {
    let hdfs = connect();
    put(&*hdfs, "failover/in", 0..100);
    let running = copy("failover", true, Config::new().workers(2).max_retries(0));
    eventually("a batch commits", || running.client().metrics().committed > 1);
    cluster.tell(&["stop a", "activate b"]);
    put(&*hdfs, "failover/in", 100..200);
    eventually("the rows show", || copied("failover").len() >= 200);

    // The file is there to be listed, and cannot be read.
    running.client().pause().wait().unwrap();
    put(&*hdfs, "failover/in", 200..400);
    cluster.tell(&["stop data"]);
    running.client().resume();
    eventually("the job fails", || running.client().metrics().status == Status::Failing);
    cluster.tell(&["start data"]);
    eventually("the job goes on", || running.client().metrics().status != Status::Failing);
    put(&*hdfs, "failover/in", 400..410);
    eventually("the rows show", || copied("failover").len() >= 410);
    running.shutdown().unwrap();
    assert_eq!(copied("failover"), Vec::from_iter(0..410));
}
