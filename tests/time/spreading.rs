//! More is due at once than one batch may take.

use std::time::Duration;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::store::MemoryStore;
use leister::testing::{Driver, Fault, TestSpout};
use leister::time::{EventTime, Timestamp, Windows};

const KEYS: i64 = 600;
const PER_BATCH: usize = 32;

#[test]
fn sessions_close_over_several_batches_in_time_order_and_once_each() {
    for fault in [Fault::CrashBeforeCommit, Fault::CrashAfterCommit] {
        let (input, sink) = (TestSpout::<i64>::new(), CollectSink::new());
        let config = Driver::config().workers(1).store(MemoryStore::new()).cache_bytes(PER_BATCH << 10);
        let (mut driver, ()) = Driver::start_with(config, |topology| {
            let times = topology.new_stream("times", input.clone());
            let (timed, _) = times
                .event_time(EventTime::lateness(Duration::from_secs(9)), |&it| Timestamp::from_millis(it));
            let gap = Windows::session(Duration::from_secs(1));
            let sessions = timed.group_by(|time| *time).window("sessions", Opaque::with_log(), gap, Count);
            sessions.closed.map(|session| session.key).sink("closed", sink.clone());
        })
        .unwrap();
        let fed = driver.feed(&input, (0..KEYS).map(|key| key * 7 % KEYS)).unwrap();

        input.close();
        driver.step().unwrap();
        assert_eq!(sink.rows().len(), PER_BATCH);
        driver.inject(fault);
        assert!(driver.run().unwrap() > fed + 4);
        // The rows of one batch come in any order.
        let mut rows = sink.rows();
        rows.chunks_mut(PER_BATCH).for_each(<[_]>::sort_unstable);
        assert_eq!(rows, Vec::from_iter(0..KEYS));
    }
}

#[test]
fn an_id_whose_time_is_up_is_new_even_before_its_turn_to_be_removed() {
    let (input, sink) = (TestSpout::<i64>::new(), CollectSink::new());
    let config = Driver::config().store(MemoryStore::new()).cache_bytes(0);
    let (mut driver, ()) = Driver::start_with(config, |topology| {
        let ids = topology.new_stream("ids", input.clone());
        ids.dedup("seen", Opaque::with_log(), Duration::from_secs(1), |id| *id).sink("new", sink.clone());
    })
    .unwrap();
    driver.feed(&input, 0..KEYS).unwrap();
    input.push([KEYS - 1, 0, KEYS / 2]);
    driver.advance(Duration::from_secs(2)).unwrap();
    driver.run().unwrap();
    assert_eq!(sink.rows().len(), KEYS as usize + 3);
}
