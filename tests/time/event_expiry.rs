//! Ids and keys that expire by the tuples' own times.

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout, collect};
use leister::time::{TimedStream, Timestamp};

use crate::support::{ms, prompt, timed};

type Event = (i64, char);

fn events(topology: &Topology, input: &TestSpout<Event>) -> TimedStream<Event> {
    topology.new_stream("in", input.clone()).event_time(prompt(), |it| Timestamp::from_millis(it.0)).0
}

#[test]
fn an_id_lives_by_the_watermark_and_not_by_the_clock() {
    let (input, firsts, late) = (TestSpout::new(), CollectSink::new(), CollectSink::new());
    let (mut driver, ()) = Driver::start(|topology| {
        let (kept, behind) =
            events(topology, &input).dedup_within("seen", Opaque::with_log(), ms(10), |it| it.1);
        kept.into_stream().map(|(_, event)| event).sink("firsts", firsts.clone());
        behind.sink("late", late.clone());
    })
    .unwrap();
    driver.feed(&input, [(5, 'a'), (5, 'a')]).unwrap();
    driver.advance(ms(1_000_000)).unwrap();
    driver.inject(Fault::CrashBeforeCommit);
    driver.feed(&input, [(14, 'a'), (-20, 'a'), (14, 'b')]).unwrap();
    driver.restart().unwrap();
    driver.feed(&input, [(5, 'a'), (15, 'b')]).unwrap();
    driver.feed(&input, [(5, 'a'), (6, 'c'), (15, 'a')]).unwrap();
    assert_eq!(firsts.rows(), [(5, 'a'), (14, 'b'), (6, 'c'), (15, 'a')]);
    assert_eq!(late.rows(), [(5, 'a')]);
}

#[test]
fn a_key_expires_alike_however_the_batches_are_cut() {
    let all = [(0, 'a'), (1, 'b'), (2, 'c'), (9, 'a'), (11, 'b'), (18, 'a'), (20, 'b')];
    for size in 1..=all.len() {
        let input = TestSpout::new();
        let (mut driver, counts) = Driver::start(|topology| {
            let (sorted, _) =
                events(topology, &input).group_by(|it| it.1).in_order("waiting", Opaque::with_log());
            sorted.expiring_aggregate("counts", Opaque::with_log(), ms(10), Count)
        })
        .unwrap();
        for batch in all.chunks(size) {
            driver.inject(Fault::CrashBeforeCommit);
            driver.feed(&input, batch.iter().copied()).unwrap();
            driver.advance(ms(1000)).unwrap();
        }
        input.close();
        driver.run().unwrap();
        assert_eq!(
            ['a', 'b', 'c'].map(|key| driver.get(&counts, key).unwrap()),
            [Some(3), Some(2), None],
            "{size}"
        );
    }
}

#[test]
fn expiry_in_event_time_needs_order() {
    let unordered = collect([[1]], |times| {
        let groups = timed(times, 0).group_by(|_| ());
        groups.expiring_aggregate("counts", Opaque::memory(), ms(10), Count).changes_stream()
    });
    assert!(unordered.unwrap_err().to_string().contains("put `in_order` before it"));
}
