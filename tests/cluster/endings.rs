//! How the processes of a cluster end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use leister::metrics::Status;
use leister::prelude::*;
use leister::store::MemoryStore;
use leister::{Error, ErrorKind};
use tempfile::TempDir;

use crate::support::{
    Cluster, Input, SharedStore, assert_says, cleanly, drain, eventually, fate, finish, panic_quietly,
    wait_for_status,
};

#[test]
fn a_worker_that_keeps_panicking_ends_every_process_with_the_cause() {
    cleanly(|| {
        for guilty in [0, 2] {
            let (processes, _) = Cluster::new(3, 2, SharedStore::new()).start(|topology, process| {
                let numbers = topology
                    .new_stream("numbers", FixedBatchSpout::from_batches([Vec::from_iter(0..60_u64)]));
                let numbers = numbers.shuffle().peek(move |_| {
                    if process == guilty {
                        panic_quietly("out of luck")
                    }
                });
                numbers.persistent_aggregate("total", Opaque::with_log(), Sum)
            });
            for error in processes.into_iter().map(fate) {
                assert_says(&error, "gave up after 5 retries");
                assert_says(&error, "out of luck");
            }
        }
    });
}

#[test]
fn a_fatal_error_in_any_process_ends_all() {
    cleanly(|| {
        for guilty in [0, 1] {
            let folder = TempDir::new().unwrap();
            let input = Input::in_folder(folder.path());
            input.grow();
            let store = SharedStore::watching(MemoryStore::new(), move |map, write| {
                let fails = map.name == "totals" && write.lane == guilty && write.iter().next().is_some();
                anyhow::ensure!(!fails, Error::new(ErrorKind::Corrupt, "a page is damaged"));
                Ok(())
            });
            let (processes, _) =
                Cluster::new(3, 1, store).start(|topology, _| input.add_up(topology, Opaque::with_log()));
            for error in processes.into_iter().map(fate) {
                assert_eq!(error.kind(), ErrorKind::Corrupt);
                assert_says(&error, "a page is damaged");
            }
        }
    });
}

#[test]
fn a_process_that_stays_alone_gives_up_and_names_the_other() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let patience = Duration::from_millis(300);
        for (own, other) in [(0, 1), (1, 0)] {
            let began = Instant::now();
            let error =
                fate(Input::in_folder(folder.path()).start(cluster.config(own).peer_timeout(patience)).0);
            assert!(began.elapsed() >= patience);
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert_says(error, &format!("300ms for process {other} at {}", cluster.addresses[other]));
        }
        Input::in_folder(folder.path()).start(cluster.config(0)).0.shutdown().unwrap();
    });
}

#[test]
fn the_others_wait_for_a_process_that_left_but_not_for_ever() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let cluster = Cluster::new(3, 1, SharedStore::new());
        let input = Input::in_folder(folder.path());
        let config = |process| cluster.config(process).peer_timeout(Duration::from_secs(4));
        let [(first, totals), (mut second, _), (third, _)] =
            [0, 1, 2].map(|process| input.start(config(process)));
        input.count_more(&first, &totals);
        second.shutdown().unwrap();
        wait_for_status(&first, Status::Failing);
        wait_for_status(&third, Status::Failing);

        second = input.start(config(1)).0;
        input.count_more(&first, &totals);
        second.shutdown().unwrap();
        for error in [first, third].map(fate) {
            assert_says(error, &format!("process 1 at {}", cluster.addresses[1]));
        }
    });
}

#[test]
fn a_worker_that_hangs_in_another_process_is_abandoned() {
    cleanly(|| {
        let hung = Arc::new(AtomicBool::new(false));
        let freed = Arc::new(AtomicBool::new(false));
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let (processes, total) = cluster.start_with(
            |config| config.batch_timeout(Duration::from_secs(1)),
            |topology, process| {
                let hung = hung.clone();
                let freed = freed.clone();
                let numbers = topology
                    .new_stream("numbers", FixedBatchSpout::from_batches([Vec::from_iter(0..60_u64)]));
                let numbers = numbers.shuffle().peek(move |_| {
                    if process == 1 && !hung.swap(true, SeqCst) {
                        eventually("the worker is freed", || freed.load(SeqCst));
                    }
                });
                numbers.persistent_aggregate("total", Opaque::with_log(), Sum)
            },
        );
        drain(&processes);
        freed.store(true, SeqCst);
        assert_eq!(processes[0].client().get(&total, ()).wait().unwrap().value, Some(1770));
        assert!(processes[0].client().metrics().replays > 0);
        finish(processes);
    });
}

#[test]
fn the_same_program_ends_well_in_every_process() {
    cleanly(|| {
        let (processes, _) = Cluster::new(3, 1, SharedStore::new()).start(|topology, _| {
            let numbers = topology.new_stream("numbers", FixedBatchSpout::new(10, 0..60_u64));
            numbers.shuffle().persistent_aggregate("total", Opaque::with_log(), Sum)
        });
        let clients: Vec<_> = processes.iter().map(leister::Running::client).collect();
        drain(&processes);
        let stops: Vec<_> = clients.iter().rev().map(leister::Client::stop).collect();
        stops.into_iter().for_each(|stop| stop.wait().unwrap());
        assert_eq!(clients[0].metrics().replays, 0);
    });
}
