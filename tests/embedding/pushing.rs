use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use leister::ErrorKind;
use leister::prelude::*;
use leister::spout::TrySendError::Full;
use leister::store::MemoryStore;

use crate::support::*;

#[test]
fn a_receipt_is_followed_by_reads_that_see_the_tuple() {
    for general in [false, true] {
        let job = Counter::start(config().general_path(general));
        std::thread::scope(|scope| {
            for key in 0..3 {
                let job = &job;
                scope.spawn(move || {
                    for round in 1..=40 {
                        let txid = job.pusher.send(key).wait().unwrap();
                        let answer = job.client.get(&job.counts, key).wait().unwrap();
                        assert!(answer.txid >= txid);
                        assert_eq!(answer.value, Some(round));
                    }
                });
            }
        });
    }
}

#[test]
fn a_full_spout_holds_senders_back_until_a_commit() {
    let gate = Gate::default();
    let job = Counter::with(config(), 2, gate.for_tuples());
    let receipts = [job.pusher.send(1), job.pusher.try_send(2).unwrap()];
    gate.wait_until_reached();
    assert_eq!(job.pusher.try_send(3).unwrap_err(), Full(3), "tuples in an open batch still count");
    assert!(!receipts[0].is_ready());

    std::thread::scope(|scope| {
        let blocked = scope.spawn(|| (job.pusher.send(4), job.client.metrics().committed));
        gate.open();
        let (receipt, committed_by_then) = blocked.join().unwrap();
        assert!(committed_by_then >= 1);
        receipt.wait().unwrap();
    });
    assert_eq!(job.table(), tally([1, 2, 4]));
}

#[test]
fn tuples_keep_their_order_with_their_receipts_dropped() {
    let topology = Topology::new("order");
    let (spout, pusher) = PushSpout::<u64>::bounded(4000);
    let (lists, _) = topology.new_stream("numbers", spout).group_by(|number| number % 5).persistent_each(
        "lists",
        Opaque::memory(),
        |_, slot, number, _: &mut leister::Emitter<'_, ()>| slot.get_or_insert_with(Vec::new).push(number),
    );
    let running = topology.start(config().workers(3)).unwrap();
    (0..10_000).for_each(|number| drop(pusher.send(number)));
    drop(pusher);
    running.client().drained().wait().unwrap();
    let expected = (0..5).map(|key| (key, (key..10_000).step_by(5).collect())).collect();
    assert_eq!(table(&running.client(), &lists), expected);
}

#[test]
fn each_tuple_counts_once_through_failed_commits_and_lost_acknowledgements() {
    for general in [false, true] {
        let faults = Arc::new(AtomicBool::new(false));
        let random = parking_lot::Mutex::new(fastrand::Rng::with_seed(7));
        let armed = faults.clone();
        let store = Faulty::new(&MemoryStore::new(), move |apply| match random.lock().u8(..24) {
            0 if armed.load(SeqCst) => anyhow::bail!("refused"),
            1 if armed.load(SeqCst) => apply().and(Err(anyhow::anyhow!("no acknowledgement"))),
            _ => apply(),
        });
        let config = config().store(store).general_path(general).batch_records(3).max_retries(100);
        let job = Counter::with(config, 20, |_| {});
        faults.store(true, SeqCst);
        let receipts: Vec<_> = (0..400).map(|number| job.pusher.send(number % 7)).collect();
        let txids: Vec<_> = receipts.into_iter().map(|receipt| receipt.wait().unwrap()).collect();
        assert!(txids.is_sorted());
        assert_eq!(job.table(), tally((0..400).map(|number| number % 7)));
        assert!(job.client.metrics().replays > 0);
    }
}

#[test]
fn a_tuple_that_always_fails_ends_every_wait() {
    let topology = Topology::new("poison");
    let (spout, pusher) = PushSpout::<u64>::bounded(1);
    let tries = Arc::new(AtomicU64::new(0));
    let counted = tries.clone();
    let numbers = topology.new_stream("numbers", spout).try_each(move |_, _| {
        counted.fetch_add(1, SeqCst);
        anyhow::bail!("bad number")
    });
    count(numbers, "counts");
    let running = topology.start(config().max_retries(2)).unwrap();
    let taken = pusher.send(1);
    let held_back = pusher.send(2);
    assert_refused(taken.wait(), ErrorKind::Stopped, "Client::stopped");
    assert_refused(held_back.wait(), ErrorKind::Stopped, "Client::stopped");
    assert_refused(running.client().stopped().wait(), ErrorKind::Failed, "bad number");
    assert_refused(running.shutdown(), ErrorKind::Failed, "bad number");
    assert_eq!(tries.load(SeqCst), 3);
}

#[test]
fn a_shutdown_commits_every_queued_tuple() {
    let store = MemoryStore::new();
    let gate = Gate::default();
    let job = Counter::with(config().store(store.clone()).batch_records(5), 1000, gate.for_tuples());
    let receipts: Vec<_> = (0..1000).map(|number| job.pusher.send(number)).collect();
    let stopped = job.client.stop();
    gate.open();
    stopped.wait().unwrap();
    assert!(receipts.into_iter().all(|receipt| receipt.is_ready() && receipt.wait().is_ok()));
    assert_refused(job.pusher.send(0).wait(), ErrorKind::Stopped, "stopped");
    assert_eq!(Counter::start(config().store(store)).table(), tally(0..1000));
}

#[test]
fn senders_that_race_a_shutdown_learn_exactly_what_committed() {
    let store = MemoryStore::new();
    let job = Counter::with(config().store(store.clone()), 2, |_| {});
    let acknowledged = std::thread::scope(|scope| {
        let job = &job;
        let senders = [0, 1, 2].map(|key| {
            scope.spawn(move || {
                (key, (0..).take_while(|_| job.pusher.send(key).wait().is_ok()).count() as u64)
            })
        });
        eventually("batches commit", || job.client.metrics().committed > 20);
        job.client.stop().wait().unwrap();
        senders.into_iter().map(|sender| sender.join().unwrap()).filter(|&(_, count)| count > 0).collect()
    });
    assert_eq!(Counter::start(config().store(store)).table(), acknowledged);
}

#[test]
fn a_shutdown_during_a_pause_refuses_the_queued_tuples() {
    let store = MemoryStore::new();
    let job = Counter::start(config().store(store.clone()));
    job.client.pause().wait().unwrap();
    let receipt = job.pusher.send(1);
    job.running.shutdown().unwrap();
    assert_refused(receipt.wait(), ErrorKind::Stopped, "stopped");
    assert_eq!(Counter::start(config().store(store)).get(1), None);
}

#[test]
fn a_failed_start_refuses_what_was_pushed_before_it() {
    let topology = Topology::new("early");
    let (spout, pusher) = PushSpout::bounded(1);
    let _counts = count(topology.new_stream("numbers", spout), "counts");
    let receipt = pusher.send(1);
    assert!(topology.start(config().workers(0)).is_err());
    assert!(receipt.is_ready());
    assert_refused(receipt.wait(), ErrorKind::Stopped, "stopped");
}
