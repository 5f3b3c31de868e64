use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Waker};

use leister::prelude::*;
use leister::store::MemoryStore;
use leister::{Emitter, ErrorKind, Subscription, Update};

use crate::support::*;

/// A copy of a state that is kept from its updates alone.
struct Mirror {
    updates: Subscription<u64, u64>,
    table: BTreeMap<u64, u64>,
    txid: u64,
    snapshots: usize,
}

impl Mirror {
    fn of(job: &Counter) -> Self {
        let updates = job.client.subscribe(&job.counts);
        let mut mirror = Self { updates, table: BTreeMap::new(), txid: 0, snapshots: 0 };
        mirror.step();
        assert_eq!(mirror.snapshots, 1);
        mirror
    }

    fn step(&mut self) {
        match self.updates.recv().unwrap() {
            Update::Snapshot(all) => {
                assert!(all.txid >= self.txid);
                self.table = all.value.into_iter().collect();
                self.txid = all.txid;
                self.snapshots += 1;
            }
            Update::Changes(new) => {
                self.txid += 1;
                assert_eq!(new.txid, self.txid, "every batch here changes something");
                self.table.extend(new.value.into_iter().map(|(key, count)| (key, count.unwrap())));
            }
            other => panic!("{other:?}"),
        }
    }

    fn follow_to(&mut self, txid: u64) -> &BTreeMap<u64, u64> {
        while self.txid < txid {
            self.step();
        }
        &self.table
    }
}

#[test]
fn subscribers_that_join_during_ingest_miss_no_commit() {
    let job = Counter::with(config().workers(3).batch_records(4), 64, |_| {});
    let mut mirrors = Vec::new();
    let mut receipt = None;
    for key in 0..1000 {
        receipt = Some(job.pusher.send(key));
        if key % 100 == 50 {
            mirrors.push(Mirror::of(&job));
        }
    }
    let last = receipt.unwrap().wait().unwrap();
    for mut mirror in mirrors {
        assert_eq!(*mirror.follow_to(last), tally(0..1000));
        assert_eq!(mirror.snapshots, 1);
    }
}

#[test]
fn a_removal_is_a_change_and_an_idle_batch_is_none() {
    let topology = Topology::new("presence");
    let (spout, pusher) = PushSpout::<(u64, bool)>::bounded(8);
    let (present, _) = topology.new_stream("events", spout).group_by(|event| event.0).persistent_each(
        "present",
        Opaque::memory(),
        |_, slot, (_, comes), _: &mut Emitter<'_, ()>| _ = if comes { slot.set(()) } else { slot.remove() },
    );
    let running = topology.start(config()).unwrap();
    let mut updates = running.client().subscribe(&present);
    assert!(matches!(updates.recv(), Ok(Update::Snapshot(all)) if all.value.is_empty()));
    for event in [(1, true), (2, false), (1, false)] {
        pusher.send(event).wait().unwrap();
    }
    running.shutdown().unwrap();
    assert!(
        matches!(updates.recv(), Ok(Update::Changes(new)) if new.txid == 1 && new.value == [(1, Some(()))])
    );
    assert!(matches!(updates.recv(), Ok(Update::Changes(new)) if new.txid == 3 && new.value == [(1, None)]));
    assert_refused(updates.recv(), ErrorKind::Stopped, "stopped");
}

#[test]
fn a_slow_subscriber_is_resynchronised_and_delays_nothing() {
    let job = Counter::start(config().workers(1).batch_records(1));
    let mut slow = Mirror::of(&job);
    assert_eq!(job.push_all(0..1100), 1100);
    slow.step();
    assert_eq!((slow.snapshots, slow.txid), (2, 1100));
    let last = job.push_all([5]);
    assert_eq!(*slow.follow_to(last), tally((0..1100).chain([5])));
    assert_eq!(slow.snapshots, 2);
}

#[test]
fn a_subscriber_stays_exact_across_failures() {
    const REFUSE: u8 = 1;
    const LOSE_ACKNOWLEDGEMENT: u8 = 2;
    let fault = Arc::new(AtomicU8::new(0));
    let next = fault.clone();
    let store = Faulty::new(&MemoryStore::new(), move |apply| match next.swap(0, SeqCst) {
        REFUSE => anyhow::bail!("refused"),
        LOSE_ACKNOWLEDGEMENT => apply().and(Err(anyhow::anyhow!("no acknowledgement"))),
        _ => apply(),
    });
    let job = Counter::start(config().store(store));
    let mut mirror = Mirror::of(&job);
    for (key, (kind, snapshots)) in (0..).zip([(0, 1), (REFUSE, 1), (LOSE_ACKNOWLEDGEMENT, 2), (0, 2)]) {
        fault.store(kind, SeqCst);
        let txid = job.push_all([key]);
        assert_eq!(*mirror.follow_to(txid), tally(0..=key));
        assert_eq!(mirror.snapshots, snapshots);
    }
    assert_eq!(job.client.metrics().replays, 2);
}

#[test]
fn a_future_that_is_dropped_again_and_again_still_gets_its_snapshot_from_one_scan() {
    let job = Counter::start(config());
    job.push_all([1]);
    let mut updates = job.client.subscribe(&job.counts);
    eventually("the snapshot comes", || {
        std::pin::pin!(updates.recv_async()).poll(&mut Context::from_waker(Waker::noop())).is_ready()
    });
    assert_eq!(job.client.metrics().queries_answered, 1);
}

#[test]
fn a_stop_wakes_a_waiting_subscriber() {
    let job = Counter::start(config());
    let mut mirror = Mirror::of(&job);
    let waiting = std::thread::spawn(move || mirror.updates.recv());
    job.running.shutdown().unwrap();
    assert_refused(waiting.join().unwrap(), ErrorKind::Stopped, "stopped");
}
