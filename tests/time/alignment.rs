//! Spouts that feed one watermark advance together.

use leister::Guarantee;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::spout::{Batch, Next, Open, Spout};
use leister::testing::Driver;
use leister::time::{TimedStream, Timestamp};

use crate::support::{ms, prompt, tens, timed};

const BATCH: usize = 500;
const END: i64 = 200_000;

/// A user's spout, which knows nothing of alignment and reports no status.
struct Times {
    times: Vec<i64>,
    given: usize,
    /// The most that it gives at once.
    most: usize,
}

impl Times {
    /// Random times up to `END`, about `gap` apart.
    fn new(seed: u64, gap: i64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut times: Vec<i64> = (0..END / gap).map(|_| rng.i64(0..END)).collect();
        times.sort_unstable();
        Self { times, given: 0, most: usize::MAX }
    }
}

impl Spout for Times {
    type Item = i64;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.given = context.positions.get("all")?.unwrap_or(0);
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<i64>) -> anyhow::Result<Next> {
        let count = batch.room().min(self.most).min(self.times.len() - self.given);
        if count == 0 {
            return Ok(Next::WhenWoken);
        }
        batch.add_tuples("all", self.times[self.given..][..count].iter().copied());
        self.given += count;
        batch.set_position("all", &self.given)?;
        Ok(if self.given == self.times.len() { Next::Done } else { Next::Now })
    }
}

/// Gives, for each batch, how many more tuples wait than before it.
fn wait_in_order(name: &str, times: TimedStream<i64>) -> CollectSink<i64> {
    let changes = CollectSink::new();
    let (released, _) = times.clone().group_by(|time| time % 64).in_order(name, Opaque::with_log());
    let (_, released) = released.persistent_each::<(), i64>(
        &format!("{name}_out"),
        Opaque::with_log(),
        |_, _, _, _, out| out.emit(-1),
        |_, _, _, _| {},
    );
    times.into_stream().map(|_| 1).merge(released).aggregate(Sum).sink(name, changes.clone());
    changes
}

fn most_waiting(changes: &CollectSink<i64>) -> usize {
    let mut waiting = 0;
    let most = changes.rows().into_iter().map(|change| {
        waiting += change;
        waiting
    });
    most.max().unwrap() as usize
}

/// Runs with all threads, so that batches are pipelined. Gives the most tuples that waited, and the batches.
fn catch_up(spouts: Vec<Times>) -> (usize, usize) {
    let topology = Topology::new("aligned");
    let streams = spouts
        .into_iter()
        .enumerate()
        .map(|(at, spout)| timed(topology.new_stream(&format!("in{at}"), spout), 0));
    let changes = wait_in_order("waiting", streams.reduce(TimedStream::merge).unwrap());
    topology.start(Config::new().workers(2).batch_records(BATCH)).unwrap().wait().unwrap();
    assert_eq!(changes.rows().iter().sum::<i64>(), 0, "tuples are late or lost");
    (most_waiting(&changes), changes.rows().len())
}

#[test]
fn spouts_with_different_rates_leave_little_waiting_and_fill_their_batches() {
    for seed in 0..3 {
        let spouts = [5, 25, 20, 500].map(|gap| Times::new(seed + gap as u64, gap));
        let records: usize = spouts.iter().map(|spout| spout.times.len()).sum();
        let (waiting, batches) = catch_up(spouts.into());
        assert!(waiting <= 4 * BATCH, "seed {seed}: {waiting} tuples waited");
        assert!(batches <= records / BATCH * 11 / 10, "seed {seed}: {batches} batches");
    }
}

#[test]
fn a_gap_or_a_burst_in_one_spout_does_not_part_them() {
    let mut uneven = Times::new(1, 50);
    uneven.times.retain(|time| !(20_000..90_000).contains(time));
    uneven.times.extend([120_000; 10_000]);
    uneven.times.sort_unstable();
    let (waiting, _) = catch_up(vec![uneven, Times::new(2, 10)]);
    assert!(waiting <= 5 * BATCH, "{waiting} tuples waited");
}

#[test]
fn a_spout_that_gives_little_at_a_time_is_not_left_behind() {
    let (waiting, _) = catch_up(vec![Times { most: 40, ..Times::new(1, 20) }, Times::new(2, 20)]);
    assert!(waiting <= 4 * BATCH, "{waiting} tuples waited");
}

#[test]
fn spouts_that_meet_only_through_a_third_advance_together() {
    let (mut driver, [first, second]) =
        Driver::start_with(Driver::config().batch_records(BATCH), |topology| {
            let [a, b, c] =
                [5, 25, 10].map(|gap| timed(topology.new_stream(&format!("in{gap}"), Times::new(1, gap)), 0));
            [wait_in_order("first", a.merge(b.clone())), wait_in_order("second", b.merge(c))]
        })
        .unwrap();
    driver.run().unwrap();
    assert!(most_waiting(&first).max(most_waiting(&second)) <= 4 * BATCH);
}

#[test]
fn a_spout_that_reports_no_status_is_not_made_idle_by_waiting() {
    let topology = Topology::new("idle");
    let [dense, sparse] = [5, 200].map(|gap| {
        let times = topology.new_stream(&format!("in{gap}"), Times::new(1, gap));
        times.event_time(prompt().idle_after(ms(1)), |&time| Timestamp::from_millis(time)).0
    });
    let changes = wait_in_order("waiting", dense.merge(sparse));
    topology.start(Config::new().workers(2).batch_records(BATCH / 5)).unwrap().wait().unwrap();
    assert_eq!(changes.rows().iter().sum::<i64>(), 0, "tuples are late");
}

#[test]
fn a_pushed_tuple_commits_beside_a_spout_that_never_catches_up() {
    let topology = Topology::new("pushed");
    let (spout, pusher) = PushSpout::bounded(1000);
    let stuck = timed(topology.new_stream("stuck", FixedBatchSpout::new(3, [0; 3]).cycle()), 0);
    let times = stuck.merge(timed(topology.new_stream("pushed", spout), 0));
    let _ = times.window("counts", Opaque::with_log(), tens(), Count);
    let running = topology.start(Config::new().workers(1).batch_records(4)).unwrap();
    for round in 1..4 {
        // More than a batch holds, so that the spout has unread input and is ahead.
        let receipts: Vec<_> = (0..12).map(|time| pusher.send(round * 1_000_000 + time)).collect();
        receipts.into_iter().for_each(|receipt| _ = receipt.wait().unwrap());
    }
    running.shutdown().unwrap();
}
