//! Any process answers queries, follows states and pauses the job.

use std::collections::BTreeMap;

use leister::metrics::Status;
use leister::prelude::*;
use leister::{ErrorKind, Running, Update};
use tempfile::TempDir;

use crate::support::{
    Cluster, Input, Proxy, SharedStore, Totals, assert_says, assert_whole, cleanly, finish, free_address,
    wait_for_status,
};

fn start(input: &Input) -> (Vec<Running>, Vec<Totals>) {
    let cluster = Cluster::new(3, 2, SharedStore::new());
    (0..3).map(|process| input.start(cluster.config(process))).unzip()
}

#[test]
fn no_process_answers_at_an_older_batch_than_another_has() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let input = Input::in_folder(folder.path());
        let (processes, totals) = start(&input);
        let mut seen = (0, 0);
        for turn in (0..3).cycle() {
            input.grow();
            let client = processes[turn].client();
            let all = client.scan(&totals[turn]).wait().unwrap();
            let one = client.get(&totals[turn], turn as u64).wait().unwrap();
            for (txid, total) in [(all.txid, assert_whole(&all.value)), (one.txid, one.value.unwrap_or(0))] {
                assert!(
                    (txid, total) == seen || txid > seen.0 && total > seen.1,
                    "{txid}: {total} after {seen:?}"
                );
                seen = (txid, total);
            }
            if seen.0 > 30 {
                break;
            }
        }
        finish(processes);
    });
}

#[test]
fn answers_and_failures_come_back_to_the_right_callers() {
    cleanly(|| {
        let cluster = Cluster::new(2, 1, SharedStore::new());
        let start = |process| {
            let topology = Topology::new("job");
            let half = topology.new_function("half", |numbers: Stream<u64>| {
                numbers.shuffle().try_each(|number, out| {
                    anyhow::ensure!(number % 2 == 0, "{number} is odd");
                    out.emit(number / 2);
                    Ok(())
                })
            });
            (topology.start(cluster.config(process)).unwrap(), half)
        };
        let (processes, half): (Vec<_>, Vec<_>) = (0..2).map(start).unzip();
        let calls: Vec<_> = (0..300).map(|number| processes[1].client().call(&half[1], number)).collect();
        for (number, call) in (0..).zip(calls) {
            match call.wait() {
                Ok(answer) => {
                    assert_eq!(answer.value.iter().map(|half| 2 * half).collect::<Vec<_>>(), [number])
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Failed);
                    assert_says(error, &format!(" {number} is odd"));
                }
            }
        }
        finish(processes);
    });
}

#[test]
fn a_subscriber_in_another_process_gets_each_commit() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let input = Input::in_folder(folder.path());
        let (processes, totals) = start(&input);
        input.count_more(&processes[2], &totals[2]);
        let mut updates = processes[2].client().subscribe(&totals[2]);
        let Update::Snapshot(all) = updates.recv().unwrap() else { panic!("a snapshot comes first") };
        let (mut copy, mut txid) = (BTreeMap::from_iter(all.value), all.txid);
        for _ in 0..10 {
            input.grow();
            while assert_whole(&Vec::from_iter(copy.clone())) < input.total() {
                let Update::Changes(changes) = updates.recv().unwrap() else { panic!("a second snapshot") };
                assert_eq!(changes.txid, std::mem::replace(&mut txid, changes.txid) + 1);
                copy.extend(changes.value.into_iter().map(|(key, total)| (key, total.unwrap())));
            }
        }
        finish(processes);
    });
}

#[test]
fn one_process_pauses_the_job_and_another_resumes_it() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let input = Input::in_folder(folder.path());
        let (processes, totals) = start(&input);
        input.count_more(&processes[1], &totals[1]);
        let paused = processes[1].client().pause().wait().unwrap();
        input.grow();
        processes.iter().for_each(|process| wait_for_status(process, Status::Paused));
        (0..20).for_each(|_| assert_eq!(processes[2].client().scan(&totals[2]).wait().unwrap().txid, paused));
        processes[2].client().resume();
        input.count_more(&processes[0], &totals[0]);
        finish(processes);
    });
}

#[test]
fn a_process_0_that_starts_anew_learns_of_the_pause() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let mut cluster = Cluster::new(2, 1, SharedStore::new());
        let input = Input::in_folder(folder.path());
        // Behind the proxy, process 0 vanishes without ending the job.
        let own_address = free_address();
        let proxy = Proxy::to(&own_address);
        cluster.addresses[0].clone_from(&proxy.address);
        let start_first = || input.start(cluster.config(0).cluster_listen(&own_address)).0;
        let first = start_first();
        let (second, totals) = input.start(cluster.config(1));
        input.count_more(&second, &totals);
        let paused = second.client().pause().wait().unwrap();
        proxy.swallow();
        drop(first);
        proxy.mend();

        input.grow();
        let first = start_first();
        wait_for_status(&first, Status::Paused);
        assert_eq!(second.client().scan(&totals).wait().unwrap().txid, paused);
        first.client().resume();
        input.count_more(&second, &totals);
        finish(vec![first, second]);
    });
}
