use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use leister::metrics::Status;
use leister::store::MemoryStore;
use leister::{Error, ErrorKind};

use crate::support::*;

#[test]
fn a_pause_waits_for_open_batches_and_then_holds_input_back() {
    let gate = Gate::default();
    let job = Counter::with(config(), 8, gate.for_tuples());
    job.pusher.send(1);
    gate.wait_until_reached();
    let paused = job.client.pause();
    assert!(!paused.is_ready());
    gate.open();
    assert_eq!(paused.wait().unwrap(), 1);

    let held = job.pusher.send(2);
    assert_eq!(job.client.pause().wait().unwrap(), 1);
    assert_eq!((job.client.status(), job.table(), held.is_ready()), (Status::Paused, tally([1]), false));
    job.client.resume();
    assert_eq!(held.wait().unwrap(), 2);
    assert_eq!((job.client.status(), job.table()), (Status::Running, tally([1, 2])));
}

#[test]
fn pausing_again_and_again_under_load_loses_nothing() {
    let job = Counter::with(config().batch_records(7), 50, |_| {});
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| job.push_all((0..2000).map(|number| number % 11)));
        while !sender.is_finished() {
            let txid = job.client.pause().wait().unwrap();
            assert_eq!(job.client.scan(&job.counts).wait().unwrap().txid, txid);
            job.client.resume();
            eventually("it goes on", || sender.is_finished() || job.client.metrics().committed > txid);
        }
    });
    assert_eq!(job.table(), tally((0..2000).map(|number| number % 11)));
}

#[test]
fn an_outage_shows_in_the_figures_and_a_pause_outlasts_it() {
    let down = Arc::new(AtomicBool::new(false));
    let is_down = down.clone();
    let store = Faulty::new(&MemoryStore::new(), move |apply| {
        anyhow::ensure!(!is_down.load(SeqCst), Error::new(ErrorKind::Unavailable, "the store is down"));
        apply()
    });
    let job = Counter::start(config().store(store));
    down.store(true, SeqCst);
    let receipt = job.pusher.send(1);
    eventually("it is failing", || job.client.status() == Status::Failing);
    let paused = job.client.pause();
    let metrics = job.client.metrics();
    assert!(metrics.recent_errors[0].message.contains("the store is down"));
    assert!(metrics.replays >= 1 && metrics.recent_batches[0].discarded.is_some());
    eventually("it has heard of the pause", || job.client.metrics().replays > metrics.replays + 1);

    down.store(false, SeqCst);
    assert_eq!(paused.wait().unwrap(), 0);
    job.client.resume();
    assert_eq!(receipt.wait().unwrap(), 1);
    eventually("it is healthy", || job.client.status() == Status::Running);
}

#[test]
fn the_figures_follow_commits_and_queries_and_are_right_from_the_start() {
    let stored = config().store(MemoryStore::new()).batch_records(1);
    let job = Counter::start(stored.clone());
    job.push_all((0..70).map(|number| number % 30));
    job.get(1);
    job.client.execute("missing", "").wait().unwrap_err();

    let metrics = job.client.metrics();
    assert_eq!((metrics.committed, metrics.batches_in_flight, metrics.replays), (70, 0, 0));
    assert_eq!((metrics.spouts[0].records, metrics.spouts[0].backlog), (70, Some(0)));
    assert_eq!((metrics.states[0].keys, metrics.queries_answered, metrics.queries_failed), (30, 1, 1));
    assert!(metrics.recent_batches.iter().map(|batch| batch.txid).eq(7..=70));
    for batch in &metrics.recent_batches {
        assert!([Some(batch.opened), batch.processed, batch.commit_began, batch.committed].is_sorted());
    }
    assert!(metrics.to_prometheus().contains("leister_committed_txid{topology=\"counter\"} 70"));

    drop(job);
    let metrics = Counter::start(stored).client.metrics();
    assert_eq!((metrics.status, metrics.committed, metrics.states[0].keys), (Status::Running, 70, 30));
}
