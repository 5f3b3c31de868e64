//! Keeps each spout's lag. A spout tells its backlog whenever it is asked for a batch, and while it is not asked, its
//! gauge does.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::SpoutMetrics;
use crate::Txid;
use crate::panics::contain_panic;
use crate::spout::{LagGauge, LagUnit};

const MAX_WARNINGS: usize = 16;
/// How long the spouts go unasked before their gauges are read, and the least time between two readings.
const INTERVAL: Duration = Duration::from_secs(1);
/// The wait after a reading is at least this many times as long as it took.
const SPACING: u32 = 50;

pub(crate) struct Lags {
    inner: Mutex<Inner>,
    changed: Condvar,
}

struct Inner {
    spouts: Vec<Spout>,
    /// The records and bytes of each spout in the batches that were cut and have not committed. Those of a failed
    /// attempt stay until they are cut again.
    uncommitted: VecDeque<(Txid, Vec<(u64, u64)>)>,
    /// When the gauges are next read. `None` while the spouts are asked as soon as they have input.
    next_reading: Option<Instant>,
    /// How often the spouts have been asked.
    answers: u64,
    closed: bool,
}

#[derive(Clone, Default)]
struct Spout {
    unit: LagUnit,
    backlog: Option<u64>,
    /// The backlog, and what cannot be read yet.
    uncut: Option<u64>,
    warnings: Vec<String>,
}

impl Lags {
    pub(super) fn new(spouts: usize) -> Self {
        let spouts = vec![Spout::default(); spouts];
        let inner =
            Inner { spouts, uncommitted: VecDeque::new(), next_reading: None, answers: 0, closed: false };
        Self { inner: Mutex::new(inner), changed: Condvar::new() }
    }

    pub(crate) fn set_units(&self, units: impl Iterator<Item = LagUnit>) {
        self.inner.lock().spouts.iter_mut().zip(units).for_each(|(spout, unit)| spout.unit = unit);
    }

    /// The spouts have been asked for a batch. Unless it `opens`, they will be again once they have input.
    pub(crate) fn answered(&self, txid: Txid, sizes: &[SpoutMetrics], opens: bool) {
        let mut inner = self.inner.lock();
        for (spout, size) in inner.spouts.iter_mut().zip(sizes) {
            spout.backlog = size.backlog.or(spout.backlog);
            spout.uncut = size.lag.or(spout.uncut);
            spout.warnings = size.warnings.iter().take(MAX_WARNINGS).cloned().collect();
        }
        inner.answers += 1;
        inner.uncommitted.retain(|&(earlier, _)| earlier < txid);
        if opens {
            inner
                .uncommitted
                .push_back((txid, sizes.iter().map(|size| (size.records, size.bytes)).collect()));
            self.read_soon(&mut inner);
        } else {
            inner.next_reading = None;
        }
    }

    /// The spouts will not be asked until the next attempt.
    pub(crate) fn unattended(&self) {
        self.read_soon(&mut self.inner.lock());
    }

    fn read_soon(&self, inner: &mut Inner) {
        if inner.next_reading.replace(Instant::now() + INTERVAL).is_none() {
            self.changed.notify_one();
        }
    }

    pub(super) fn committed(&self, through: Txid) {
        self.inner.lock().uncommitted.retain(|&(txid, _)| txid > through);
    }

    pub(super) fn fill_in(&self, metrics: &mut [SpoutMetrics]) {
        let inner = self.inner.lock();
        for (index, (metrics, spout)) in metrics.iter_mut().zip(&inner.spouts).enumerate() {
            let sizes = inner.uncommitted.iter().map(|(_, sizes)| sizes[index]);
            let cut =
                sizes.map(|(records, bytes)| if spout.unit == LagUnit::Bytes { bytes } else { records });
            metrics.lag = spout.uncut.map(|uncut| cut.fold(uncut, u64::saturating_add));
            metrics.backlog = spout.backlog;
            metrics.lag_unit = spout.unit;
            metrics.warnings.clone_from(&spout.warnings);
        }
    }

    /// Reads the gauges, which are by spout, until [`close`](Self::close).
    pub(crate) fn run(&self, mut gauges: Vec<Option<Box<dyn LagGauge>>>) {
        let mut inner = self.inner.lock();
        while !inner.closed {
            match inner.next_reading {
                None => self.changed.wait(&mut inner),
                Some(due) if Instant::now() < due => drop(self.changed.wait_until(&mut inner, due)),
                Some(_) => {
                    let (began, answers) = (Instant::now(), inner.answers);
                    let read = |gauge: &mut Option<Box<dyn LagGauge>>| {
                        contain_panic(|| gauge.as_mut()?.backlog()).ok().flatten()
                    };
                    let readings: Vec<_> =
                        MutexGuard::unlocked(&mut inner, || gauges.iter_mut().map(read).collect());
                    // A spout's own answer meanwhile is the newer.
                    if inner.answers == answers {
                        for (spout, reading) in inner.spouts.iter_mut().zip(readings) {
                            spout.backlog = reading.or(spout.backlog);
                            spout.uncut = reading.or(spout.uncut);
                        }
                        inner.next_reading = Some(Instant::now() + INTERVAL.max(SPACING * began.elapsed()));
                    }
                }
            }
        }
    }

    pub(crate) fn close(&self) {
        self.inner.lock().closed = true;
        self.changed.notify_one();
    }
}
