//! Tuples behind the watermark, in sessions.

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, TestSpout, collect};
use leister::time::{Timestamp, Windows};

use crate::support::{ms, prompt, span, timed};

fn sessions(batches: Vec<Vec<i64>>) -> Vec<Vec<i64>> {
    let gather = |times| {
        let windows = Windows::session(ms(10));
        let sessions =
            timed(times, 0).window("sessions", Opaque::memory(), windows, fold(Vec::new(), Vec::push));
        sessions.closed.map(|closed| closed.value)
    };
    collect(batches, gather).unwrap()
}

#[test]
fn a_tuple_behind_the_watermark_joins_an_open_session_or_starts_one() {
    assert_eq!(sessions(vec![vec![0], vec![8], vec![5]]), [[0, 5, 8]]);
    assert_eq!(sessions(vec![vec![0], vec![6], vec![12], vec![18], vec![1]]), [[0, 1, 6, 12, 18]]);
    assert_eq!(sessions(vec![vec![30], vec![5, 15, 22]]), [[15, 22, 30]]);
    // The first session has closed, so the next overlaps it.
    assert_eq!(sessions(vec![vec![0, 12], vec![5]]), [vec![0], vec![5, 12]]);
}

#[test]
fn a_reducer_gets_a_tuple_out_of_order_only_behind_a_thousand_others() {
    let long = sessions(vec![(0..1500).map(|nth| 2 * nth).collect(), vec![3000], vec![1, 1001]]).concat();
    let misplaced: Vec<i64> = long.windows(2).filter(|pair| pair[0] > pair[1]).map(|pair| pair[1]).collect();
    assert_eq!((long.len(), misplaced), (1503, vec![1]));
}

#[test]
fn a_session_that_waits_for_its_turn_to_close_is_not_joined() {
    const KEYS: u32 = 300;
    let input = TestSpout::<(u32, i64)>::new();
    let (closed, late, hours) = (CollectSink::new(), CollectSink::new(), CollectSink::new());
    let (mut driver, ()) = Driver::start_with(Driver::config().workers(1).cache_bytes(1), |topology| {
        let (timed, _) =
            topology.new_stream("in", input.clone()).event_time(prompt(), |it| Timestamp::from_millis(it.1));
        let sessions =
            timed.group_by(|it| it.0).window("sessions", Opaque::with_log(), Windows::session(ms(10)), Count);
        sessions.closed.map(|it| (it.key, span(it.window), it.value)).sink("closed", closed.clone());
        sessions.late.map(|(_, tuple)| tuple).sink("late", late.clone());
        let all = sessions.closed_timed.window("all", Opaque::with_log(), Windows::tumbling(ms(1)), Count);
        all.closed.map(|it| (span(it.window).0, it.value)).sink("all", hours.clone());
    })
    .unwrap();
    // Those that close last are the ones that get more tuples.
    driver.feed(&input, (0..KEYS).map(|key| (key, i64::from(key < 2)))).unwrap();
    for batch in [vec![], vec![(KEYS, 12)], vec![(0, 5), (1, 2)], vec![(KEYS, 100)]] {
        input.push(batch);
    }
    driver.run().unwrap();
    let rows = closed.rows();
    let own = |key| rows.iter().filter(|row| row.0 == key).map(|row| (row.1, row.2)).collect::<Vec<_>>();
    assert_eq!((own(0), own(1)), (vec![((1, 11), 1), ((5, 15), 1)], vec![((1, 11), 1)]));
    assert_eq!(late.rows(), [(1, 2)]);
    assert_eq!(hours.rows(), [(9, u64::from(KEYS) - 2), (10, 2), (14, 1), (21, 1)]);
    let turn = rows.iter().position(|row| row.0 == 0).unwrap();
    assert!(turn < KEYS as usize - 2, "no session was still waiting");
}
