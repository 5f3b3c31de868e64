//! Processes that join and leave.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use leister::metrics::Status;
use leister::prelude::*;
use leister::sink::{CollectSink, FileSink};
use leister::spout::{Batch, Next, Open, Pusher, Spout};
use leister::{Error, ErrorKind, Guarantee, Running, Update};
use tempfile::TempDir;

use crate::support::{
    Input, Proxy, SECRET, Totals, assert_says, assert_whole, cleanly, eventually, fate, free_address, sorted,
    wait_for_status,
};

struct Rig {
    input: Input,
    folder: TempDir,
    started: AtomicU64,
}

impl Rig {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { input: Input::in_folder(folder.path()), folder, started: AtomicU64::new(0) }
    }

    /// For a process with a new address and an empty disk.
    fn config(&self) -> Config {
        let own = self.folder.path().join(format!("data-{}", self.started.fetch_add(1, SeqCst)));
        let config =
            Config::new().checkpoints(self.folder.path().join("kept").to_str().unwrap()).data_dir(own);
        config.join(free_address()).cluster_secret(SECRET).workers(1).query_timeout(harness::PATIENCE)
    }

    fn start(&self, config: Config) -> (Running, Totals) {
        let topology = Topology::new("job");
        let totals = self.input.add_up_and_copy(&topology, Transactional::with_log());
        (topology.start(config).unwrap(), totals)
    }

    fn join(&self, config: Config, members: &mut Vec<(Running, Totals)>) {
        members.push(self.start(config));
        self.settle(members);
    }

    /// Waits until these are the members, and each has the exact totals.
    fn settle(&self, members: &[(Running, Totals)]) {
        members.iter().for_each(|(member, _)| wait_for_members(member, members.len()));
        members.iter().for_each(|(member, totals)| self.input.count_more(member, totals));
    }

    fn finish(&self, members: Vec<(Running, Totals)>) {
        self.settle(&members);
        members.into_iter().rev().for_each(|(member, _)| member.shutdown().unwrap());
        self.input.assert_copied_once();
    }
}

fn wait_for_members(member: &Running, count: usize) {
    eventually(&format!("the cluster has {count} members"), || {
        let stopped = member.client().stopped();
        assert!(!stopped.is_ready(), "{:?}", stopped.wait());
        let metrics = member.client().metrics();
        metrics.members.len() == count && matches!(metrics.status, Status::Running | Status::Paused)
    });
}

#[test]
fn counts_and_sinks_stay_exact_while_every_process_is_replaced() {
    cleanly(|| {
        let rig = Rig::new();
        let mut members = Vec::new();
        (0..3).for_each(|_| rig.join(rig.config(), &mut members));
        for leaver in [1, 0, 0] {
            rig.input.grow();
            members.remove(leaver).0.shutdown().unwrap();
            rig.input.grow();
            rig.join(rig.config(), &mut members);
        }
        rig.finish(members);
    });
}

#[test]
fn processes_that_start_together_become_one_cluster() {
    cleanly(|| {
        let rig = Rig::new();
        rig.finish((0..4).map(|_| rig.start(rig.config())).collect());
    });
}

#[test]
fn a_pause_and_a_subscription_outlast_the_coordinator() {
    cleanly(|| {
        let rig = Rig::new();
        let mut members = Vec::new();
        (0..2).for_each(|_| rig.join(rig.config(), &mut members));
        let (client, totals) = (members[1].0.client(), members[1].1.clone());
        let mut updates = client.subscribe(&totals);
        let mut follow_to = |total| loop {
            let rows = match updates.recv().unwrap() {
                Update::Snapshot(all) => all.value,
                Update::Changes(new) => {
                    new.value.into_iter().map(|(key, total)| (key, total.unwrap())).collect()
                }
                _ => unreachable!(),
            };
            if assert_whole(&rows) == total {
                break;
            }
        };
        let total = rig.input.total();
        follow_to(total);
        client.pause().wait().unwrap();
        rig.input.grow();
        members.remove(0).0.shutdown().unwrap();
        wait_for_members(&members[0].0, 1);
        wait_for_status(&members[0].0, Status::Paused);
        assert_eq!(assert_whole(&client.scan(&totals).wait().unwrap().value), total);
        client.resume();
        follow_to(rig.input.total());
        rig.finish(members);
    });
}

fn start_pushed(config: Config) -> (Running, Pusher<u64>, MapState<u64, u64>) {
    let topology = Topology::new("pushed");
    let (spout, pusher) = PushSpout::<u64>::bounded(64);
    let numbers = topology.new_stream("numbers", spout).group_by(|number| *number);
    let counts = numbers.persistent_aggregate("counts", Opaque::with_log(), Count);
    (topology.start(config).unwrap(), pusher, counts)
}

#[test]
fn a_process_that_was_left_out_does_not_take_later_commits_for_its_own() {
    cleanly(|| {
        let rig = Rig::new();
        let own = free_address();
        let proxy = Proxy::to(&own);
        let (first, to_first, counts) = start_pushed(rig.config().join(&proxy.address).cluster_listen(own));
        to_first.send(0).wait().unwrap();
        let (second, to_second, _) = start_pushed(rig.config());
        to_second.send(1).wait().unwrap();

        proxy.swallow();
        let receipt = to_second.send(2);
        let last = (3..6).map(|number| to_first.send(number).wait().unwrap()).max().unwrap();
        proxy.mend();
        assert!(receipt.wait().unwrap() > last);

        // A process that stops commits what it has taken, and the spouts of the others stay open.
        let receipt = to_second.send(6);
        second.shutdown().unwrap();
        receipt.wait().unwrap();
        to_first.send(7).wait().unwrap();
        let rows = sorted(first.client().scan(&counts).wait().unwrap().value);
        assert_eq!(rows, Vec::from_iter((0..8).map(|number| (number, 1))));
    });
}

#[test]
fn a_bounded_job_ends_in_every_process_with_its_output_whole() {
    cleanly(|| {
        let rig = Rig::new();
        let out = rig.folder.path().join("out");
        let start = |_| {
            let topology = Topology::new("bounded");
            let numbers = topology.new_stream("numbers", FixedBatchSpout::new(10, 0..500_u64));
            numbers.shuffle().sink("numbers", FileSink::json_lines(&out));
            let running = topology.start(rig.config()).unwrap();
            std::thread::spawn(|| running.wait())
        };
        [0, 1, 2].map(start).into_iter().for_each(|process| process.join().unwrap().unwrap());
        let files =
            out.read_dir().unwrap().filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok());
        let rows = files.collect::<String>().lines().map(|row| row.parse::<u64>().unwrap()).collect();
        assert_eq!(sorted(rows), Vec::from_iter(0..500));

        // The stop was clean, so the sink may go without a declaration.
        let topology = Topology::new("bounded");
        topology
            .new_stream("numbers", FixedBatchSpout::new(10, 0..500_u64))
            .sink("other", CollectSink::new());
        topology.start(rig.config()).unwrap().wait().unwrap();
    });
}

#[test]
fn a_process_that_does_not_fit_is_refused_and_the_job_goes_on() {
    cleanly(|| {
        let rig = Rig::new();
        let mut members = Vec::new();
        rig.join(rig.config(), &mut members);
        for (config, cause) in [
            (rig.config().cluster_secret("known to somebody else"), "it has another secret"),
            (rig.config().workers(2), "the number of workers is 1 in the process at 127.0.0.1:"),
        ] {
            let error = fate(rig.start(config).0);
            assert_eq!(error.kind(), ErrorKind::Config);
            assert_says(&error, "cannot join the coordinator at 127.0.0.1:");
            assert_says(&error, cause);
        }
        rig.finish(members);
    });
}

#[test]
fn a_process_that_cannot_reach_the_coordinator_gives_up_and_names_it() {
    cleanly(|| {
        let rig = Rig::new();
        let nowhere = free_address();
        let mut members = Vec::new();
        rig.join(rig.config().join(&nowhere).cluster_listen(free_address()), &mut members);
        let error = fate(rig.start(rig.config().peer_timeout(Duration::from_millis(500))).0);
        assert_says(error, &format!("gave up after waiting 500ms for the coordinator at {nowhere}"));
        rig.finish(members);
    });
}

#[test]
fn a_configuration_that_cannot_join_is_refused_at_start() {
    let rig = Rig::new();
    for (config, cause) in [
        (Config::new().join("127.0.0.1:7000").cluster_secret(SECRET), "needs `checkpoints`"),
        (rig.config().cluster(["127.0.0.1:7000"], 0), "not both"),
        (rig.config().join("0.0.0.0:7000"), "could not call `0.0.0.0:7000`"),
        (rig.config().join("127.0.0.1:0"), "could not call"),
        (rig.config().join("localhost"), "could not call"),
        (rig.config().cluster_secret("short"), "at least 16 bytes"),
        (rig.config().standby(Duration::from_secs(5)), "has no standby"),
    ] {
        let topology = Topology::new("job");
        rig.input.add_up(&topology, Opaque::with_log());
        let error = topology.start(config).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_says(error, cause);
    }
}

#[test]
fn processes_that_stop_together_commit_all_that_was_pushed() {
    cleanly(|| {
        let rig = Rig::new();
        for round in 0..3 {
            let members = [(); 3].map(|()| start_pushed(rig.config().batch_records(1)));
            members.iter().for_each(|(member, ..)| wait_for_members(member, 3));
            let push = |(_, pusher, _): &(_, Pusher<u64>, _)| {
                Vec::from_iter((0..30).map(|number| pusher.send(number)))
            };
            let receipts: Vec<_> = members.iter().flat_map(push).collect();
            // The first stop ends the attempt, and the others come while it does, or just after.
            members[round].0.client().stop().wait().unwrap();
            let stops = members.each_ref().map(|(member, ..)| member.client().stop());
            stops.into_iter().for_each(|stop| stop.wait().unwrap());
            receipts.into_iter().for_each(|receipt| _ = receipt.wait().unwrap());
        }
        let (member, _pusher, counts) = start_pushed(rig.config());
        let rows = sorted(member.client().scan(&counts).wait().unwrap().value);
        assert_eq!(rows, Vec::from_iter((0..30).map(|number| (number, 9))));
    });
}

#[test]
fn a_coordinator_whose_own_work_keeps_failing_lets_the_others_carry_on() {
    cleanly(|| {
        let rig = Rig::new();
        let is_out = Arc::new(AtomicBool::new(false));
        let start = |is_out: Arc<AtomicBool>| {
            let topology = Topology::new("job");
            let totals = rig.input.add_up(&topology, Opaque::with_log());
            let _ = topology.new_stream("broker", Broker(is_out)).group_by(|()| ()).persistent_aggregate(
                "none",
                Opaque::with_log(),
                Count,
            );
            (topology.start(rig.config()).unwrap(), totals)
        };
        let mut members = Vec::new();
        for is_out in [is_out.clone(), Arc::default()] {
            members.push(start(is_out));
            rig.settle(&members);
        }
        is_out.store(true, SeqCst);
        rig.settle(&members[1..]);
        is_out.store(false, SeqCst);
        rig.settle(&members);
    });
}

/// A spout with no input, which cannot be reached while the flag is set.
struct Broker(Arc<AtomicBool>);

impl Spout for Broker {
    type Item = ();

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn open(&mut self, _: &Open<'_>) -> anyhow::Result<()> {
        anyhow::ensure!(!self.0.load(SeqCst), Error::new(ErrorKind::Unavailable, "no route to the broker"));
        Ok(())
    }

    fn next_batch(&mut self, _: &mut Batch<()>) -> anyhow::Result<Next> {
        anyhow::ensure!(!self.0.load(SeqCst), Error::new(ErrorKind::Unavailable, "no route to the broker"));
        Ok(Next::After(Duration::from_millis(5)))
    }
}
