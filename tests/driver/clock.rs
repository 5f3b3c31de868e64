use std::time::Duration;

use leister::sink::CollectSink;
use leister::testing::Driver;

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
    use leister_dsl::exec::Step;

    let input = leister::testing::TestSpout::<u8>::new();
    let (mut driver, ()) = Driver::start(|topology| {
        topology.edit(|plan| plan.timed = true);
        topology.new_stream("input", input.clone()).node("alarm").build(|wiring| {
            let env = wiring.env();
            wiring.operator(move || {
                if env.header.borrow().clock < 500 {
                    env.report.borrow_mut().wake_at(500);
                }
                Ok(Step::Done)
            });
        });
    })
    .unwrap();
    let txids = [0, 499, 1, 1000].map(|millis| driver.advance(Duration::from_millis(millis)).unwrap());
    assert_eq!(txids, [1, 1, 2, 2]);
}
