//! What cannot be part of a cluster is refused with the cause, and the job goes on.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use leister::ErrorKind;
use leister::metrics::Status;
use leister::prelude::*;
use leister::time::Windows;
use tempfile::TempDir;

use crate::support::{
    Cluster, Input, SharedStore, assert_says, cleanly, fate, finish, free_address, wait_for_status,
};

#[test]
fn mismatches_and_strangers_leave_a_running_job_alone() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let input = Input::in_folder(folder.path());
        let (processes, totals) = cluster.start(|topology, _| input.add_up(topology, Opaque::with_log()));
        input.count_more(&processes[0], &totals);

        let config = || cluster.config(1).cluster_listen(free_address());
        let three = cluster.addresses.iter().cloned().chain([free_address()]);
        for (name, state, config, cause) in [
            (
                "job",
                Opaque::with_log(),
                config().cluster_secret("known to somebody else"),
                "it has another secret",
            ),
            ("job", Opaque::with_log(), config().workers(2), "workers is 1 in process 0 and 2 in process 1"),
            ("job", Opaque::with_log(), config().cluster(three, 1), "processes is 2 in process 0 and 3 in"),
            ("other", Opaque::with_log(), config(), "the topology is job in process 0 and other in"),
            ("job", Transactional::with_log(), config(), "the topology's graph"),
        ] {
            let topology = Topology::new(name);
            input.add_up(&topology, state);
            let error = fate(topology.start(config).unwrap());
            assert_eq!(error.kind(), ErrorKind::Config);
            assert_says(&error, &format!("cannot join process 0 at {}", cluster.addresses[0]));
            assert_says(&error, cause);
        }

        let _mute = TcpStream::connect(&cluster.addresses[0]).unwrap();
        let mut browser = TcpStream::connect(&cluster.addresses[0]).unwrap();
        let mut answer = Vec::new();
        browser.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        let _ = browser.read_to_end(&mut answer);
        assert!(answer.len() <= 8, "it was told more than the protocol's name");

        input.count_more(&processes[0], &totals);
        assert!(processes.iter().all(|process| process.client().metrics().replays == 0));
        finish(processes);
    });
}

#[test]
fn a_process_with_other_lengths_of_time_is_refused() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let input = Input::in_folder(folder.path());
        let start = |process, seconds: [u64; 3]| {
            let [ttl, length, retention] = seconds.map(Duration::from_secs);
            let topology = Topology::new("job");
            let _ = input.add_up(&topology, Opaque::with_log()).ttl(ttl);
            let times =
                topology.new_stream("times", leister::testing::TestSpout::<u64>::new()).processing_time();
            let windows = Windows::tumbling(length).retention(retention);
            let _ = times.window("counts", Opaque::with_log(), windows, Count);
            topology.start(cluster.config(process)).unwrap()
        };
        let first = start(0, [60, 60, 60]);
        for seconds in [[1, 60, 60], [60, 1, 60], [60, 60, 1]] {
            assert_says(fate(start(1, seconds)), "the topology's graph");
        }
        let second = start(1, [60, 60, 60]);
        wait_for_status(&first, Status::Running);
        finish(vec![first, second]);
    });
}

#[test]
fn a_process_with_another_store_leaves_and_the_right_one_takes_its_place() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let input = Input::in_folder(folder.path());
        let (first, totals) = input.start(cluster.config(0));
        let error = fate(input.start(cluster.config(1).store(SharedStore::new())).0);
        assert_says(error, "give every process the same stores");
        wait_for_status(&first, Status::Failing);

        let (second, _) = input.start(cluster.config(1));
        input.count_more(&first, &totals);
        finish(vec![first, second]);
    });
}

#[test]
fn a_process_0_that_comes_back_wrong_learns_why_and_the_others_wait_on() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let mut cluster = Cluster::new(2, 1, SharedStore::new());
        let input = Input::in_folder(folder.path());
        // Only a process 0 that vanishes leaves the others waiting, so the first one sits behind a proxy.
        let own_address = free_address();
        let proxy = crate::support::Proxy::to(&own_address);
        cluster.addresses[0].clone_from(&proxy.address);
        let config = || cluster.config(0).cluster_listen(&own_address);
        let (first, totals) = input.start(config());
        let (second, _) = input.start(cluster.config(1));
        input.count_more(&first, &totals);
        proxy.swallow();
        drop(first);
        proxy.mend();

        let wrong = input.start(config().workers(3).peer_timeout(Duration::from_secs(3))).0;
        assert_says(fate(wrong), "a caller was refused: the number of workers is 3 in process 0 and 1");
        let (first, totals) = input.start(config());
        input.count_more(&first, &totals);
        finish(vec![first, second]);
    });
}

#[test]
fn a_configuration_that_cannot_work_is_refused_at_start() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let taken = taken.local_addr().unwrap().to_string();
        let remedy = "in a shared store, such as Redis or PostgreSQL";
        for (state, config, cause) in [
            #[cfg(feature = "embedded")]
            (Opaque::embedded(), cluster.config(0).data_dir(folder.path()), "cannot use the embedded store"),
            (Opaque::memory(), cluster.config(0), remedy),
            (Opaque::with_log(), cluster.config(0).store(leister::store::MemoryStore::new()), remedy),
            (Opaque::with_log(), cluster.config(2), "addresses are of processes 0 to 1"),
            (Opaque::with_log(), cluster.config(0).cluster_secret("short"), "at least 16 bytes"),
            (Opaque::with_log(), cluster.config(0).cluster([&taken, &taken], 0), "is given twice"),
            (Opaque::with_log(), cluster.config(0).cluster_listen(&taken), &taken),
            (Opaque::with_log(), cluster.config(0).standby(Duration::from_secs(5)), "has no standby"),
        ] {
            let topology = Topology::new("job");
            Input::in_folder(folder.path()).add_up(&topology, state);
            let error = topology.start(config).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Config);
            assert_says(error, cause);
        }
    });
}
