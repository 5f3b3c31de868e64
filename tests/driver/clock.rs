use std::time::Duration;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, TestSpout};

#[test]
fn ticks_follow_the_clock_through_a_restart() {
    let second = Duration::from_secs(1);
    let ticks = CollectSink::new();
    let (mut driver, ()) = Driver::start(|topology| {
        topology.new_tick_stream("ticks", 60 * second).map(|time| time.as_millis()).sink("out", ticks.clone())
    })
    .unwrap();
    driver.run().unwrap();
    driver.advance(59 * second).unwrap();
    driver.restart().unwrap();
    driver.run().unwrap();
    assert_eq!(ticks.rows(), [0]);
    driver.advance(second).unwrap();
    driver.advance(600 * second).unwrap();
    assert_eq!(ticks.rows(), [0, 60_000, 660_000]);
    assert_eq!(driver.now().as_millis(), 660_000);
}

#[test]
fn an_operator_that_is_due_gets_a_batch_without_input() {
    let input = TestSpout::<u8>::new();
    let (mut driver, ()) = Driver::start(|topology| {
        let numbers = topology.new_stream("input", input.clone()).group_by(|number| *number);
        numbers.persistent_aggregate("counts", Opaque::memory(), Count).ttl(Duration::from_millis(500));
    })
    .unwrap();
    let first = driver.feed(&input, [7]).unwrap();
    let later = [499, 1, 1000].map(|millis| driver.advance(Duration::from_millis(millis)).unwrap() - first);
    assert_eq!(later, [0, 1, 1]);
}
