//! Filling a new state from history.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout};
use leister::time::{EventTime, Timestamp, Windows};
use leister::{Error, ErrorKind};

const FAULTS: [Fault; 4] =
    [Fault::ErrorBeforeCommit, Fault::ErrorAfterCommit, Fault::CrashBeforeCommit, Fault::CrashAfterCommit];

#[derive(Default)]
struct Job {
    inputs: [TestSpout<u32>; 2],
    rows: CollectSink<u32>,
    dead_letters: CollectSink<u32>,
}

type Totals = MapState<u32, u64>;

impl Job {
    fn build(&self, topology: &Topology, with_sums: bool) -> (Totals, Option<Totals>) {
        let [a, b] =
            [0, 1].map(|index| topology.new_stream(&format!("in{index}"), self.inputs[index].clone()));
        let (good, bad) =
            a.merge(b).try_map(|&number| if number % 10 == 0 { Err("round") } else { Ok(number) });
        let mut dead_letters = bad.map(|bad| bad.tuple);
        good.clone().sink("rows", self.rows.clone());
        let groups = || good.clone().group_by(|number| number % 3);
        let counts = groups().persistent_aggregate("counts", Transactional::with_log(), Count);
        let sums = with_sums.then(|| groups().persistent_aggregate("sums", Transactional::with_log(), Sum));
        if let Some(sums) = &sums {
            topology.fill_state("sums");
            dead_letters = dead_letters.merge(sums.rejected_stream().map(|rejected| rejected.tuple));
        }
        dead_letters.sink("dead", self.dead_letters.clone());
        (counts, sums)
    }
}

#[test]
fn a_state_is_filled_exactly_through_faults_and_nothing_else_repeats() {
    for seed in 0..harness::scaled(30) {
        let mut random = Rng::with_seed(seed as u64);
        let job = Job::default();
        let config = Driver::config().general_path(random.bool()).batch_records(random.usize(1..12));
        let (mut driver, _) = Driver::start_with(config.clone(), |it| job.build(it, false)).unwrap();
        let mut end = 0;
        let mut push = |random: &mut Rng| {
            let start = end;
            end += random.u32(1..15);
            job.inputs[random.usize(..2)].push(start..end);
        };
        (0..8).for_each(|_| push(&mut random));
        (0..random.usize(..20)).for_each(|_| _ = driver.step().unwrap());
        let config = config.workers(random.usize(1..4));
        let (counts, sums) = driver.restart_with(config, |it| job.build(it, true)).unwrap();
        for _ in 0..20 {
            match random.usize(..8) {
                fault @ 0..4 => driver.inject(FAULTS[fault]),
                4 => driver.restart().unwrap(),
                _ => push(&mut random),
            }
            driver.step().unwrap();
        }
        driver.run().unwrap();
        driver.restart().unwrap();
        driver.run().unwrap();

        let (bad, good): (Vec<u32>, Vec<u32>) = (0..end).partition(|number| number % 10 == 0);
        let totals = |weight: fn(u32) -> u64| {
            let mut totals = BTreeMap::new();
            good.iter().for_each(|&number| *totals.entry(number % 3).or_insert(0) += weight(number));
            totals.into_iter().collect::<Vec<_>>()
        };
        assert_eq!(driver.scan(&counts).unwrap(), totals(|_| 1), "seed {seed}");
        assert_eq!(driver.scan(&sums.unwrap()).unwrap(), totals(u64::from), "seed {seed}");
        for (sink, expected) in [(&job.rows, &good), (&job.dead_letters, &bad)] {
            let mut rows = sink.rows();
            rows.sort_unstable();
            assert_eq!(&rows, expected, "seed {seed}");
        }
    }
}

fn count(numbers: Stream<u32>, name: &str) -> MapState<(), u64> {
    numbers.persistent_aggregate(name, Opaque::with_log(), Count)
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, words: &str) {
    harness::sinks::assert_fails(result, ErrorKind::Mismatch, &[words]);
}

#[test]
fn windows_keep_their_place_during_a_fill() {
    let input = TestSpout::<u32>::new();
    let closed = CollectSink::new();
    let second = Duration::from_secs(1);
    let build = |topology: &Topology| {
        let numbers = topology.new_stream("in", input.clone());
        let strategy = EventTime::lateness(Duration::ZERO).idle_after(second);
        let (timed, _) =
            numbers.clone().event_time(strategy, |&number| Timestamp::from_millis(number.into()));
        let windows = timed.window("tens", Opaque::with_log(), Windows::tumbling(second / 100), Count);
        windows.closed.map(|closed| closed.value).sink("closed", closed.clone());
        numbers
    };
    let (mut driver, _) = Driver::start(build).unwrap();
    driver.feed(&input, 0..15).unwrap();
    input.push(15..22);
    input.close();
    let config = Driver::config().batch_records(2);
    let all = driver.restart_with(config, |it| count(build(it.fill_state("all")), "all")).unwrap();
    driver.step().unwrap();
    driver.advance(60 * second).unwrap();
    assert_eq!((closed.rows(), driver.get(&all, ()).unwrap()), (vec![10, 10, 2], Some(22)));
}

#[test]
fn a_fill_that_could_not_be_exact_is_refused() {
    let input = TestSpout::<u32>::new();
    let output = CollectSink::new();
    let hour = Duration::from_secs(3600);
    let dedup = &|numbers: Stream<u32>, name| numbers.dedup(name, Opaque::with_log(), hour, |number| *number);
    let old = &|topology: &Topology| {
        let numbers = topology.new_stream("in", input.clone());
        let fresh = dedup(numbers.clone(), "seen");
        (numbers, fresh)
    };
    let declare = &|topology: &Topology| old(topology.fill_state("new").fill_state("seen2").drop_sink("out"));
    let (mut driver, ()) = Driver::start(|topology| old(topology).1.sink("out", output.clone())).unwrap();
    driver.feed(&input, [1, 2, 2, 3]).unwrap();
    let config = || Driver::config().batch_records(1);

    assert_refused(
        driver.restart_with(config(), |it| count(declare(it).1, "new")),
        "through state \"seen\" again",
    );
    let pushed = |topology: &Topology| {
        let _ = declare(topology);
        count(topology.new_stream("pushed", PushSpout::bounded(1).0), "new")
    };
    assert_refused(driver.restart_with(config(), pushed), "\"pushed\" cannot read its input again");
    let timed = |it: &Topology| count(declare(it).0.processing_time().into_stream().map(|(_, it)| it), "new");
    assert_refused(driver.restart_with(config(), timed), "follows time");
    let corrected = |topology: &Topology| {
        let (numbers, _) = declare(topology);
        count(numbers.clone(), "new").correct_from(numbers.map(|_| ((), None)));
    };
    assert_refused(driver.restart_with(config(), corrected), "lack the corrections");
    let sunk = |topology: &Topology| dedup(declare(topology).0, "seen2").sink("out", output.clone());
    assert_refused(driver.restart_with(config(), sunk), "sink \"out\" would get the history");

    let right = |topology: &Topology| count(dedup(declare(topology).0, "seen2"), "new");
    driver.restart_with(config(), right).unwrap();
    driver.step().unwrap();
    let undeclared = |topology: &Topology| count(dedup(old(topology).0, "seen2"), "new");
    assert_refused(driver.restart_with(config(), undeclared), "half filled");

    // Dropping the states abandons the fill, and the next one starts from the beginning.
    driver
        .restart_with(config(), |topology| old(topology.drop_state("new").drop_state("seen2")))
        .map(drop)
        .unwrap();
    let new = driver.restart_with(config(), right).unwrap();
    driver.run().unwrap();
    assert_eq!(driver.get(&new, ()).unwrap(), Some(3));
    driver.restart_with(config(), undeclared).unwrap();
}
