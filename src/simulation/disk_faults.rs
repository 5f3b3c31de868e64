//! The whole engine on a disk that fails. The outcome is the right totals or a clear error.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::prelude::*;
use crate::spout::{Batch, Committed, Next, Open, Positions, Spout};
use crate::store::embedded::fake_disk::{FakeDisk, Fault};
use crate::{Error, ErrorKind, Guarantee, Running};

const KEYS: u64 = 40;
const BATCH: usize = 25;

/// Notes each acknowledgement, and refuses to be opened at an earlier batch.
struct AcknowledgedSpout {
    numbers: FixedBatchSpout<u64>,
    acknowledged: Arc<AtomicU64>,
    disk: FakeDisk,
    /// A fault that comes so many disk operations after the run has started.
    fault: Option<(u64, Fault)>,
}

impl Spout for AcknowledgedSpout {
    type Item = u64;

    fn guarantee(&self) -> Guarantee {
        self.numbers.guarantee()
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        let acknowledged = self.acknowledged.fetch_max(context.committed, Ordering::SeqCst);
        if context.committed < acknowledged {
            let message =
                format!("batch {acknowledged} was acknowledged, and the log is at {}", context.committed);
            return Err(Error::new(ErrorKind::Input, message).into());
        }
        if let Some((operations, fault)) = self.fault.take() {
            self.disk.fail_after(operations, fault);
        }
        self.numbers.open(context)
    }

    fn next_batch(&mut self, batch: &mut Batch<u64>) -> anyhow::Result<Next> {
        self.numbers.next_batch(batch)
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<u64>) -> anyhow::Result<()> {
        self.numbers.repeat_batch(end, batch)
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        self.acknowledged.store(context.txid, Ordering::SeqCst);
        Ok(())
    }
}

/// Changes with any number that is missing, doubled or out of order.
fn digest(digest: &mut u64, number: u64) {
    *digest = digest.wrapping_mul(1_000_003).wrapping_add(number + 1);
}

/// One job, over all of its runs.
struct Job {
    disk: FakeDisk,
    rng: Rng,
    config: Config,
    in_background: bool,
    acknowledged: Arc<AtomicU64>,
    next_fault: Option<(u64, Fault)>,
    /// How many numbers the input holds by now.
    numbers: u64,
}

struct Run {
    running: Running,
    states: [MapState<u64, u64>; 2],
    numbers: u64,
}

impl Job {
    /// Starts a run, on an input that has grown by so many batches.
    fn start(&mut self, batches: u64) -> Result<Run, Error> {
        self.numbers += batches * BATCH as u64;
        let topology = Topology::new("disk");
        let acknowledged = self.acknowledged.clone();
        let disk = self.disk.clone();
        let fault = self.next_fault.take();
        let spout = AcknowledgedSpout {
            numbers: FixedBatchSpout::new(BATCH, 0..self.numbers),
            acknowledged,
            disk,
            fault,
        };
        let numbers = topology.new_stream("numbers", spout);
        let states = [("opaque", Opaque::with_log()), ("transactional", Transactional::with_log())].map(
            |(name, spec)| {
                numbers.clone().group_by(|number| number % KEYS).persistent_aggregate(
                    name,
                    spec,
                    fold(0, digest),
                )
            },
        );
        let running = topology.start(self.config.clone().store(self.disk.open(self.in_background)?))?;
        Ok(Run { running, states, numbers: self.numbers })
    }
}

impl Run {
    /// Fails with the run's error, and panics on a wrong value.
    fn verify(&self) -> Result<(), Error> {
        let client = self.running.client();
        let mut expected = BTreeMap::new();
        (0..self.numbers).for_each(|number| digest(expected.entry(number % KEYS).or_default(), number));
        client.drained().wait()?;
        for state in &self.states {
            assert_eq!(BTreeMap::from_iter(client.scan(state).wait()?.value), expected);
        }
        Ok(())
    }
}

/// Odd seeds take the general path.
fn for_jobs(cases: u32, case: impl Fn(Job)) {
    let first: u64 = std::env::var("LEISTER_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in (first..).take(harness::scaled(cases) as usize) {
        let config = Config::new().workers(2).max_pending(2).retry_backoff(Duration::from_millis(1));
        let job = Job {
            disk: FakeDisk::new(seed),
            rng: Rng::with_seed(seed),
            config: config.general_path(seed % 2 == 1),
            in_background: seed % 4 >= 2,
            acknowledged: Arc::default(),
            next_fault: None,
            numbers: 0,
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case(job)));
        assert!(outcome.is_ok(), "it fails with LEISTER_SEED={seed}");
    }
}

#[test]
fn every_acknowledged_commit_survives_a_power_loss() {
    for_jobs(8, |mut job| {
        job.config = job.config.max_outage(Duration::ZERO);
        for _ in 0..4 {
            // The low bound halts it during recovery.
            let most = [30, 300, 300][job.rng.usize(..3)];
            job.disk.fail_after(job.rng.u64(..most), Fault::Halt);
            let run = job.start(6);
            if let Err(error) = run.as_ref().map_err(Error::clone).and_then(Run::verify) {
                assert!(error.to_string().contains("cannot read or write the disk"), "{error:?}");
            }
            // The run is still open, so that closing the store cannot sync what a commit did not.
            job.disk = if job.rng.u8(..4) == 0 { job.disk.after_kill() } else { job.disk.after_power_loss() };
        }
        job.start(1).unwrap().verify().unwrap();
    });
}

#[test]
fn a_full_disk_or_a_failed_sync_is_waited_out() {
    for_jobs(4, |mut job| {
        for fault in [Fault::Full, Fault::FailedSync] {
            job.next_fault = Some((job.rng.u64(..20), fault));
            let run = job.start(20).unwrap();
            let client = run.running.client();
            let began = Instant::now();
            while client.metrics().recent_errors.is_empty() {
                assert!(began.elapsed() < Duration::from_secs(90), "the fault goes unnoticed");
                std::thread::sleep(Duration::from_millis(1));
            }
            job.disk.heal();
            run.verify().unwrap();
            job.disk = job.disk.after_power_loss();
        }
        job.start(1).unwrap().verify().unwrap();
    });
}

#[test]
fn flipped_bits_give_the_right_totals_or_an_error_that_says_so() {
    let noticed = AtomicU64::new(0);
    for_jobs(8, |mut job| {
        let run = job.start(8).unwrap();
        run.verify().unwrap();
        if job.rng.bool() {
            job.disk = job.disk.after_kill();
        }
        drop(run);
        // More and more damage, since most flips hit nothing that is in use.
        let error = (0..6).find_map(|round| {
            (0..1 << round).for_each(|_| job.disk.flip_a_bit());
            job.start(1).and_then(|run| run.verify()).err()
        });
        if let Some(error) = error {
            assert!(error.to_string().contains("the stored data is damaged"), "{error:?}");
            noticed.fetch_add(1, Ordering::Relaxed);
        }
    });
    assert!(noticed.into_inner() > 0, "no flip hit anything");
}
