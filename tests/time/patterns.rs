//! Patterns: their time, their limit, and what is refused.

use leister::ErrorKind;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, TestSpout, collect};
use leister::time::{Pattern, Timestamp};

use crate::support::{ms, prompt, timed};

type Event = (i64, char);

fn is(letter: char) -> impl Fn(&Event) -> bool {
    move |event| event.1 == letter
}

fn within(millis: i64) -> Pattern<Event> {
    Pattern::within(ms(millis))
}

#[derive(Default)]
struct Job {
    input: TestSpout<Event>,
    /// The time of each match, and those of its tuples.
    found: CollectSink<(i64, Vec<i64>)>,
    late: CollectSink<Event>,
    causes: CollectSink<String>,
}

impl Job {
    fn build(&self, topology: &Topology, pattern: Pattern<Event>) {
        let events = topology.new_stream("in", self.input.clone());
        let (timed, _) = events.event_time(prompt(), |it| Timestamp::from_millis(it.0));
        let matched = timed.group_by(|_| ()).pattern("found", Opaque::with_log(), pattern);
        let found = matched.matches.into_stream();
        let times = found.map(|(time, found)| (time.as_millis(), found.tuples().map(|it| it.0).collect()));
        times.sink("found", self.found.clone());
        matched.late.map(|((), event)| event).sink("late", self.late.clone());
        matched.rejected.map(|rejected| rejected.cause).sink("causes", self.causes.clone());
    }

    fn start(&self, pattern: Pattern<Event>) -> Driver<'_> {
        Driver::start(move |topology| self.build(topology, pattern.clone())).unwrap().0
    }
}

#[test]
fn three_failures_and_a_success_match_once_and_only_in_time() {
    let job = Job::default();
    let mut driver = job.start(within(10).then(is('f')).times(3).then(is('s')));
    driver.feed(&job.input, [(2, 'f'), (0, 'f'), (3, 'f'), (1, 'f')]).unwrap();
    driver.restart().unwrap();
    driver.feed(&job.input, [(9, 's'), (10, 's'), (20, 'f'), (21, 'f'), (22, 'f'), (30, 's')]).unwrap();
    driver.feed(&job.input, [(25, 's')]).unwrap();
    assert_eq!((job.found.rows(), job.late.rows()), (vec![(9, vec![0, 1, 2, 9])], vec![(25, 's')]));
}

#[test]
fn an_absence_shows_when_the_watermark_or_the_input_ends_its_time() {
    let job = Job::default();
    let mut driver = job.start(within(30).then(is('o')).without(is('p')));
    driver.feed(&job.input, [(0, 'o'), (29, 'p'), (40, 'o'), (69, 'x')]).unwrap();
    assert_eq!(job.found.rows(), []);
    driver.feed(&job.input, [(70, 'p'), (71, 'o'), (72, 'o'), (73, 'o')]).unwrap();
    assert_eq!(job.found.rows(), [(70, vec![40])]);
    job.input.close();
    driver.run().unwrap();
    assert_eq!(job.found.rows()[1..], [(101, vec![71]), (102, vec![72]), (103, vec![73])]);
}

#[test]
fn the_limit_costs_the_oldest_attempt_and_is_reported() {
    let job = Job::default();
    let mut driver = job.start(within(10).then(is('o')).without(is('p')).limit(2));
    driver.feed(&job.input, [(0, 'o'), (1, 'o'), (2, 'o'), (50, 'x')]).unwrap();
    assert_eq!(job.found.rows(), [(11, vec![1]), (12, vec![2])]);
    assert!(matches!(&job.causes.rows()[..], [cause] if cause.contains("the `limit` of 2")));
}

#[test]
fn a_refused_key_brings_no_attempt_back_and_the_clock_ends_the_others() {
    // No store gives `Some(None)` back.
    type Tuple = (char, Option<Option<u8>>);
    let (input, found, keys) = (TestSpout::<Tuple>::new(), CollectSink::new(), CollectSink::new());
    let (mut driver, ()) = Driver::start_with(Driver::config().encode_exchanges(false), |topology| {
        let groups = topology.new_stream("in", input.clone()).processing_time().group_by(|_| 'k');
        let unpaid = Pattern::within(ms(10)).then(|it: &Tuple| it.0 == 'o').without(|it| it.0 == 'p');
        let matched = groups.pattern("unpaid", Opaque::with_log(), unpaid);
        matched.matches.into_stream().map(|(time, _)| time.as_millis()).sink("found", found.clone());
        matched.rejected.map(|rejected| rejected.tuple).sink("keys", keys.clone());
    })
    .unwrap();
    driver.feed(&input, [('o', None)]).unwrap();
    driver.feed(&input, [('p', None), ('o', Some(None))]).unwrap();
    driver.advance(ms(5)).unwrap();
    driver.feed(&input, [('o', None)]).unwrap();
    driver.advance(ms(100)).unwrap();
    assert_eq!((found.rows(), keys.rows()), (vec![15], vec!['k']));
}

#[test]
fn senseless_patterns_are_refused_with_the_line_that_asks_for_them() {
    let a = || within(10).then(is('a'));
    for (pattern, cause) in [
        (within(10), "has no step"),
        (within(0).then(is('a')), "the pattern's time is 0ns"),
        (within(10).without(is('a')).then(is('b')), "`without` follows no step"),
        (within(10).next(is('a')), "`next` follows no step"),
        (a().times(0), "`times` needs 1 or more"),
        (a().without(is('b')).at_least(2), "cannot repeat a `without`"),
        (a().times(usize::MAX).then(is('b')), "raise the `limit`"),
    ] {
        let job = Job::default();
        let error = Driver::start(|topology| job.build(topology, pattern.clone())).map(drop).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Topology);
        assert!(message.contains(cause) && message.contains("`pattern` \"found\" at tests"), "{message}");
    }
}

#[test]
fn other_steps_do_not_fit_stored_attempts() {
    let job = Job::default();
    let mut driver = job.start(within(10).then(is('a')).times(2));
    driver.feed(&job.input, [(0, 'a')]).unwrap();
    driver.restart_with(Driver::config(), |it| job.build(it, within(10).then(is('a')).times(3))).unwrap();
    assert_eq!(driver.feed(&job.input, [(1, 'a')]).unwrap_err().kind(), ErrorKind::Mismatch);
}

#[test]
fn a_loss_to_the_limit_stops_a_job_that_does_not_read_it() {
    let result = collect([[0, 1, 2]], |times| {
        let endless = Pattern::within(ms(10)).then(|_| true).at_least(1).limit(2);
        timed(times, 0).group_by(|_| ()).pattern("found", Opaque::memory(), endless).matches.into_stream()
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Input);
}
