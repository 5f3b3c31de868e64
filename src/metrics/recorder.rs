//! Keeps the figures of a running topology.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use leister_dsl::__private::{NodeId, Observed, Plan, Report};
use parking_lot::Mutex;

use super::diagnosis::diagnose;
use super::hot_keys::HotKeys;
use super::lag::Lags;
use super::watermarks::Watermarks;
use super::{
    BatchTimes, Graph, Incident, MemberMetrics, Metrics, SpoutMetrics, StateMetrics, Status, WorkerMetrics,
    set_aside,
};
use crate::config::Settings;
use crate::{Error, Txid};

const RECENT_BATCHES: usize = 64;
const RECENT_ERRORS: usize = 16;

pub(crate) struct Recorder {
    pub graph: Graph,
    pub lags: Lags,
    pub bytes_sent: Arc<AtomicU64>,
    /// Those of this process.
    workers: Vec<WorkerCounters>,
    plan: Arc<Plan>,
    batch_time: Duration,
    /// The plan's node for each of the graph's.
    shown: Vec<NodeId>,
    began: Instant,
    figures: Mutex<Figures>,
}

pub(crate) struct WorkerCounters {
    pub tuples_by_node: Arc<[AtomicU64]>,
    busy_nanos: AtomicU64,
}

struct Figures {
    metrics: Metrics,
    ended: VecDeque<BatchTimes>,
    open: VecDeque<OpenBatch>,
    watermarks: Watermarks,
    /// By state.
    hot_keys: Vec<HotKeys>,
    /// The index of this process's first worker, among those of all processes.
    first_worker: usize,
    last_commit: Option<Instant>,
    writing_since: Option<Instant>,
    /// The error that has stopped the job.
    ending: Option<String>,
}

/// What a batch adds to the figures once it commits.
struct OpenBatch {
    times: BatchTimes,
    sizes: Vec<SpoutMetrics>,
    /// By state: the bytes cached, and the keys added.
    states: Vec<(u64, i64)>,
    reports: usize,
    rejected: u64,
    late: u64,
    observed: Observed,
}

impl Recorder {
    pub(crate) fn new(plan: &Arc<Plan>, settings: &Settings) -> Self {
        let workers = settings.total_workers();
        let (graph, shown) = super::of_plan::graph(plan);
        let spouts =
            plan.spouts.iter().map(|spout| SpoutMetrics { name: spout.name.clone(), ..Default::default() });
        let states =
            plan.states.iter().map(|state| StateMetrics { name: state.name.clone(), ..Default::default() });
        let topology = plan.name.clone();
        let spouts = spouts.collect();
        let states = states.collect();
        let metrics = Metrics { topology, workers, spouts, states, ..Metrics::default() };
        let figures = Figures {
            metrics,
            ended: VecDeque::new(),
            open: VecDeque::new(),
            watermarks: Watermarks::new(plan.states.len()),
            hot_keys: plan.states.iter().map(|_| HotKeys::default()).collect(),
            first_worker: settings.local_workers().start,
            last_commit: None,
            writing_since: None,
            ending: None,
        };
        let counters = |_| WorkerCounters {
            tuples_by_node: plan.nodes.iter().map(|_| AtomicU64::new(0)).collect(),
            busy_nanos: AtomicU64::new(0),
        };
        Self {
            graph,
            lags: Lags::new(plan.spouts.len()),
            bytes_sent: Arc::default(),
            workers: settings.local_workers().map(counters).collect(),
            plan: plan.clone(),
            batch_time: settings.batch_time,
            shown,
            began: Instant::now(),
            figures: Mutex::new(figures),
        }
    }

    pub(crate) fn snapshot(&self) -> Metrics {
        let figures = self.figures.lock();
        let now = self.began.elapsed();
        let batches = figures.ended.iter().chain(figures.open.iter().map(|batch| &batch.times));
        let surplus = (figures.ended.len() + figures.open.len()).saturating_sub(RECENT_BATCHES);
        let of_node = |&node: &NodeId| self.workers.iter().map(|worker| worker.tuples(node)).sum();
        let of_worker = |(index, worker): (usize, &WorkerCounters)| WorkerMetrics {
            index,
            tuples: self.shown.iter().map(|&node| worker.tuples(node)).sum(),
            busy: Duration::from_nanos(worker.busy_nanos.load(Ordering::Relaxed)),
        };
        let mut metrics = Metrics {
            bytes_sent: self.bytes_sent.load(Ordering::Relaxed),
            uptime: now,
            since_commit: figures.last_commit.map(|at| at.elapsed()),
            writing_for: figures.writing_since.map(|since| since.elapsed()),
            batches_in_flight: figures.open.len() as u64,
            operator_tuples: self.shown.iter().map(of_node).collect(),
            by_worker: (figures.first_worker..).zip(&self.workers).map(of_worker).collect(),
            recent_batches: batches.skip(surplus).cloned().collect(),
            ..figures.metrics.clone()
        };
        self.lags.fill_in(&mut metrics.spouts);
        figures.watermarks.fill_in(&mut metrics.states, now);
        metrics
            .states
            .iter_mut()
            .zip(&figures.hot_keys)
            .for_each(|(state, keys)| state.hot_keys = keys.hottest());
        metrics.diagnosis = diagnose(&metrics, figures.ending.as_deref(), self.batch_time);
        metrics
    }

    /// `index` is among the workers of all processes.
    pub(crate) fn worker(&self, index: usize) -> &WorkerCounters {
        &self.workers[index % self.workers.len()]
    }

    pub(crate) fn set_standby(&self, standby: bool) {
        self.figures.lock().metrics.standby = standby;
    }

    /// A write to the stores or sinks begins, or is over.
    pub(crate) fn set_writing(&self, writing: bool) {
        self.figures.lock().writing_since = writing.then(Instant::now);
    }

    /// `sizes` are by state.
    pub(crate) fn set_disk_bytes(&self, sizes: Vec<Option<u64>>) {
        let states = &mut self.figures.lock().metrics.states;
        states.iter_mut().zip(sizes).for_each(|(state, size)| state.disk_bytes = size.or(state.disk_bytes));
    }

    pub(crate) fn ended_by(&self, error: &Error) {
        let mut figures = self.figures.lock();
        figures.metrics.status = Status::Stopped;
        figures.ending = Some(error.to_string());
    }

    pub(crate) fn status(&self) -> Status {
        self.figures.lock().metrics.status
    }

    pub(crate) fn set_status(&self, status: Status) {
        self.figures.lock().metrics.status = status;
    }

    /// Called before `start` returns, so that the first figures are already those of the stored data.
    pub(crate) fn recovered(&self, committed: Txid, stored_keys: impl Fn(&str) -> Option<u64>) {
        let mut figures = self.figures.lock();
        figures
            .metrics
            .states
            .iter_mut()
            .for_each(|state| state.keys = stored_keys(&state.name).unwrap_or(0));
        figures.metrics.committed = committed;
        figures.metrics.standby = false;
        self.lags.committed(committed);
        if figures.metrics.status == Status::Starting {
            figures.metrics.status = Status::Running;
        }
    }

    /// A cluster's processes have met for an attempt.
    pub(crate) fn formed(&self, addresses: &[String], own: usize) {
        let mut figures = self.figures.lock();
        let member = |(process, address): (usize, &String)| MemberMetrics {
            address: address.clone(),
            is_own: process == own,
        };
        figures.metrics.members = addresses.iter().enumerate().map(member).collect();
        figures.metrics.workers = addresses.len() * self.workers.len();
        figures.first_worker = own * self.workers.len();
        if own != 0 {
            // What it knew as coordinator would go stale.
            figures.watermarks = Watermarks::new(self.plan.states.len());
            figures.hot_keys.fill_with(HotKeys::default);
            for state in &mut figures.metrics.states {
                *state = StateMetrics { name: std::mem::take(&mut state.name), ..Default::default() };
            }
        }
    }

    /// Queries have moved to this commit, so it may show.
    pub(crate) fn announced(&self, committed: Txid) {
        let mut figures = self.figures.lock();
        figures.metrics.committed = committed;
        figures.last_commit = Some(Instant::now());
        self.lags.committed(committed);
    }

    pub(crate) fn opened(&self, txid: Txid, sizes: Vec<SpoutMetrics>) {
        let records = sizes.iter().map(|size| size.records).sum();
        let times = BatchTimes { txid, records, opened: self.began.elapsed(), ..BatchTimes::default() };
        let mut figures = self.figures.lock();
        let states = vec![(0, 0); figures.metrics.states.len()];
        figures.open.push_back(OpenBatch {
            times,
            sizes,
            states,
            reports: 0,
            rejected: 0,
            late: 0,
            observed: Observed::default(),
        });
    }

    /// Takes what the report has observed.
    pub(crate) fn processed(&self, txid: Txid, report: &mut Report) {
        let Figures { metrics, open, hot_keys, .. } = &mut *self.figures.lock();
        let mut observed = *report.observed.take().unwrap_or_default();
        // Another process may sample keys that this one is not to show.
        for (state, keys) in observed.keys.drain(..).filter(|_| self.plan.observing.hot_keys) {
            hot_keys[state].add(&keys, self.began.elapsed());
        }
        let Some(batch) = open.iter_mut().find(|batch| batch.times.txid == txid) else { return };
        batch.reports += 1;
        batch.rejected += report.rejected;
        batch.late += report.late;
        batch.observed.absorb(observed);
        for state in &report.states {
            batch.states[state.state].0 += state.cache_bytes as u64;
            batch.states[state.state].1 += state.keys_added;
        }
        if batch.reports == metrics.workers {
            batch.times.processed = Some(self.began.elapsed());
        }
    }

    pub(crate) fn commit_began(&self, through: Txid) {
        let mut figures = self.figures.lock();
        let batches = figures.open.iter_mut().take_while(|batch| batch.times.txid <= through);
        batches.for_each(|batch| batch.times.commit_began = Some(self.began.elapsed()));
    }

    pub(crate) fn committed(&self, through: Txid, took: Duration) {
        let figures = &mut *self.figures.lock();
        let now = self.began.elapsed();
        figures.metrics.commit_latency.record(took);
        while let Some(mut batch) = figures.open.pop_front_if(|batch| batch.times.txid <= through) {
            let metrics = &mut figures.metrics;
            metrics.batch_latency.record(now.saturating_sub(batch.times.opened));
            metrics.rejected += batch.rejected;
            metrics.late += batch.late;
            set_aside::add(&mut metrics.recent_set_aside, &mut batch.observed, &self.plan);
            figures.watermarks.committed(&mut batch.observed, &mut metrics.states, now);
            for (spout, size) in metrics.spouts.iter_mut().zip(batch.sizes) {
                spout.records += size.records;
                spout.bytes += size.bytes;
            }
            for (state, (bytes, added)) in metrics.states.iter_mut().zip(batch.states) {
                state.cache_bytes = bytes;
                state.keys = state.keys.saturating_add_signed(added);
            }
            figures.end(BatchTimes { committed: Some(now), ..batch.times });
        }
    }

    pub(crate) fn failed(&self, error: &Error) {
        let figures = &mut *self.figures.lock();
        let now = self.began.elapsed();
        figures.metrics.replays += 1;
        let errors = &mut figures.metrics.recent_errors;
        let message = error.to_string();
        let before = errors
            .extract_if(.., |earlier| earlier.message == message)
            .map(|earlier| earlier.count)
            .sum::<u64>();
        errors.drain(..(errors.len() + 1).saturating_sub(RECENT_ERRORS));
        errors.push(Incident { at: SystemTime::now(), count: before + 1, message });
        while let Some(batch) = figures.open.pop_front() {
            figures.end(BatchTimes { discarded: Some(now), ..batch.times });
        }
    }

    pub(crate) fn query(&self, took: Duration, answered: bool) {
        let metrics = &mut self.figures.lock().metrics;
        metrics.query_latency.record(took);
        *(if answered { &mut metrics.queries_answered } else { &mut metrics.queries_failed }) += 1;
    }
}

impl WorkerCounters {
    pub(crate) fn add_busy(&self, time: Duration) {
        self.busy_nanos.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }

    fn tuples(&self, node: NodeId) -> u64 {
        self.tuples_by_node[node].load(Ordering::Relaxed)
    }
}

impl Figures {
    fn end(&mut self, batch: BatchTimes) {
        self.ended.drain(..(self.ended.len() + 1).saturating_sub(RECENT_BATCHES));
        self.ended.push_back(batch);
    }
}
