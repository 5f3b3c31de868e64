//! Folders in event time. Each line is a time in milliseconds.

use std::io::Write;
use std::time::Duration;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault};
use leister::time::{EventTime, TimedStream, Timestamp, Windows};

use crate::driver::Folder;
use crate::warnings;

const DAY: i64 = 86_400_000;
const LATENESS: i64 = 60_000;
const BATCH: usize = 400;

/// Counts the lines of some spouts by day.
#[derive(Clone, Default)]
struct Days {
    /// Each closed day, and its count.
    closed: CollectSink<(i64, u64)>,
    late: CollectSink<i64>,
    /// For each batch, how many more tuples are in open windows than before it.
    changes: CollectSink<i64>,
}

impl Days {
    fn build(&self, topology: &Topology, spouts: Vec<FileSpout>, window: i64) {
        let rule = EventTime::lateness(Duration::from_millis(LATENESS as u64));
        let streams = spouts.into_iter().enumerate().map(|(at, spout)| {
            let times =
                topology.new_stream(&format!("in{at}"), spout).filter_map(|line| line.parse::<i64>().ok());
            times.event_time(rule, |&time| Timestamp::from_millis(time)).0
        });
        let times = streams.reduce(TimedStream::merge).unwrap();
        let windows = Windows::tumbling(Duration::from_millis(window as u64));
        let counts = times.clone().window("counts", Opaque::with_log(), windows, Count);
        let closed = counts.closed.map(|closed| (closed.window.start.as_millis() / DAY, closed.value));
        let released = closed.clone().map(|(_, count)| -(count as i64));
        times.into_stream().map(|_| 1).merge(released).aggregate(Sum).sink("changes", self.changes.clone());
        closed.sink("closed", self.closed.clone());
        counts.late.map(|((), time)| time).sink("late", self.late.clone());
    }

    fn start<'a>(&'a self, window: i64, spouts: impl Fn() -> Vec<FileSpout> + 'a) -> Driver<'a> {
        warnings::listen();
        let config = Driver::config().batch_records(BATCH);
        Driver::start_with(config, move |topology| self.build(topology, spouts(), window)).unwrap().0
    }

    fn total(&self) -> usize {
        self.closed.rows().iter().map(|&(_, count)| count as usize).sum()
    }

    #[track_caller]
    fn assert_exact_with_few_waiting(&self, lines: usize, most: usize) {
        assert_eq!((self.total(), self.late.rows()), (lines, vec![]));
        let mut waiting = 0;
        for change in self.changes.rows() {
            waiting += change;
            assert!(waiting as usize <= most, "{waiting} tuples waited");
        }
    }
}

fn date(day: i64) -> String {
    Timestamp::from_millis(day * DAY).strftime("%Y%m%d", "UTC").unwrap()
}

/// Random times of a day, out of order within the lateness, so that some are of the day before.
fn lines(rng: &mut fastrand::Rng, day: i64, count: usize) -> String {
    let mut times: Vec<i64> = (0..count).map(|_| day * DAY + rng.i64(0..DAY)).collect();
    times.sort_unstable();
    times.iter().map(|time| format!("{}\n", time - rng.i64(0..LATENESS))).collect()
}

fn dated(seed: u64, days: i64, per_day: usize) -> Folder {
    let folder = Folder::new();
    let mut rng = fastrand::Rng::with_seed(seed);
    (1..=days)
        .for_each(|day| _ = folder.write(&format!("log_{}.txt", date(day)), lines(&mut rng, day, per_day)));
    folder
}

#[test]
fn folders_of_dated_files_advance_together_in_full_batches() {
    let folders = [1500, 300, 330, 12].map(|per_day| dated(per_day as u64, 20, per_day));
    let job = Days::default();
    let topology = Topology::new("folders");
    job.build(&topology, folders.iter().map(Folder::lines).collect(), DAY / 24);
    topology.start(Config::new().workers(2).batch_records(BATCH)).unwrap().wait().unwrap();
    job.assert_exact_with_few_waiting(20 * 2142, 5 * BATCH);
    assert!(job.changes.rows().len() <= 20 * 2142 / BATCH * 11 / 10, "{} batches", job.changes.rows().len());
}

#[test]
fn a_long_series_of_small_files_moves_the_watermark_through_crashes() {
    for seed in 0..3 {
        let folders = [dated(seed, 300, 60), dated(seed + 10, 300, 3)];
        let job = Days::default();
        let mut driver = job.start(DAY, || folders.iter().map(Folder::lines).collect());
        let mut rng = fastrand::Rng::with_seed(seed);
        while driver.step().unwrap().is_some() {
            match rng.u8(..24) {
                0 => driver.inject(Fault::CrashBeforeCommit),
                1 => driver.inject(Fault::CrashAfterCommit),
                _ => {}
            }
        }
        job.assert_exact_with_few_waiting(300 * 63, 6 * BATCH);
    }
}

#[test]
fn a_batch_of_shares_and_probes_is_repeated_exactly() {
    let folder = dated(1, 100, 50);
    let mut rng = fastrand::Rng::with_seed(2);
    folder.write("other", (1..=100).map(|day| lines(&mut rng, day, 20)).collect::<String>());
    let job = Days::default();
    let config = Driver::config().batch_records(BATCH).general_path(true);
    let (mut driver, counts) = Driver::start_with(config, |topology| {
        let lines = topology.new_stream("lines", folder.lines()).map(|line| line.parse::<i64>().unwrap());
        let rule = EventTime::lateness(Duration::from_millis(LATENESS as u64));
        let (times, _) = lines.clone().event_time(rule, |&time| Timestamp::from_millis(time));
        let days = Windows::tumbling(Duration::from_millis(DAY as u64));
        let closed = times.window("days", Opaque::with_log(), days, Count).closed;
        closed.map(|closed| (0, closed.value)).sink("closed", job.closed.clone());
        lines.group_by(|time| time % 7).persistent_aggregate("counts", Transactional::memory(), Count)
    })
    .unwrap();
    while let Some(txid) = driver.step().unwrap() {
        if txid % 4 == 0 {
            driver.inject(Fault::CrashBeforeCommit);
        }
        assert!(txid != 12 || job.total() > 2000, "the watermark is stuck");
    }
    let counted: u64 = driver.scan(&counts).unwrap().iter().map(|(_, count)| count).sum();
    assert_eq!((counted, job.total()), (7000, 7000));
}

#[test]
fn files_that_all_cover_the_same_day_lose_nothing_whatever_their_names() {
    let names: [fn(i64) -> String; 3] = [
        |number| format!("part-{number:06}"),
        |number| format!("log_19700102_{number:02}"),
        |number| format!("exported_{}", date(number + 5)),
    ];
    for (seed, name) in names.into_iter().enumerate() {
        let folder = Folder::new();
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        (0..90).for_each(|number| _ = folder.write(&name(number), lines(&mut rng, 1, 150)));
        let job = Days::default();
        job.start(DAY / 96, || vec![folder.lines()]).run().unwrap();
        job.assert_exact_with_few_waiting(90 * 150, 8 * BATCH);
    }
}

#[test]
fn compressed_files_and_files_that_start_without_a_time_move_the_watermark() {
    let folder = Folder::new();
    let mut rng = fastrand::Rng::with_seed(1);
    for (host, day) in (0..3).flat_map(|host| (1..=12).map(move |day| (host, day))) {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(packed, "# host {host}\n# day {day}\n{}", lines(&mut rng, day, 500)).unwrap();
        folder.write(&format!("web{host}-{}.gz", date(day)), packed.finish().unwrap());
    }
    let job = Days::default();
    job.start(DAY / 24, || vec![folder.lines()]).run().unwrap();
    job.assert_exact_with_few_waiting(36 * 500, 10 * BATCH);
}

#[test]
fn a_followed_file_holds_the_watermark_until_it_has_a_successor() {
    let folder = Folder::new();
    let noon = |day: i64| format!("{}\n", day * DAY + DAY / 2);
    (1..=3).for_each(|day| _ = folder.write(&format!("a_{}", date(day)), noon(day)));
    folder.write(&format!("b_{}", date(2)), noon(2));
    let job = Days::default();
    let mut driver = job.start(DAY, || vec![folder.lines().follow()]);
    driver.run().unwrap();
    assert_eq!(job.closed.rows(), [(1, 1)]);

    folder.append(&format!("b_{}", date(2)), noon(2));
    folder.write(&format!("b_{}", date(3)), noon(3));
    driver.restart().unwrap();
    driver.run().unwrap();
    assert_eq!(job.closed.rows(), [(1, 1), (2, 3)]);
    warnings::assert_none();

    for _ in 0..2 {
        folder.append(&format!("a_{}", date(2)), noon(2));
        driver.run().unwrap();
    }
    assert_eq!(job.late.rows(), [2 * DAY + DAY / 2; 2]);
    warnings::assert_one(&["a_19700103", "may be late"]);

    ["a", "b"].iter().for_each(|series| _ = folder.write(&format!("{series}_{}", date(4)), noon(4)));
    driver.run().unwrap();
    assert_eq!(job.closed.rows(), [(1, 1), (2, 3), (3, 2)]);
}

#[test]
fn a_watermark_that_is_held_back_is_logged_once_with_its_partition() {
    let folder = Folder::new();
    folder.write("quiet", "0\n");
    folder.write("busy", format!("{DAY}\n"));
    let job = Days::default();
    let mut driver = job.start(DAY, || vec![folder.lines().follow()]);
    driver.run().unwrap();
    driver.advance(Duration::from_secs(59)).unwrap();
    warnings::assert_none();
    driver.advance(Duration::from_secs(1)).unwrap();
    warnings::assert_one(&["\"counts\"", "60 s", "`in0/quiet#", "idle_after"]);

    folder.append("busy", format!("{DAY}\n"));
    driver.advance(Duration::from_secs(3600)).unwrap();
    folder.append("quiet", format!("{DAY}\n"));
    driver.run().unwrap();
    driver.advance(Duration::from_secs(3600)).unwrap();
    warnings::assert_none();
}
