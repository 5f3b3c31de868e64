//! Keeps the figures of a running topology.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use leister_dsl::__private::Report;
use leister_dsl::__private::{NodeId, Plan};
use parking_lot::Mutex;

use super::{BatchTimes, Graph, Incident, Metrics, SpoutMetrics, StateMetrics, Status};
use crate::{Error, Txid};

const RECENT_BATCHES: usize = 64;
const RECENT_ERRORS: usize = 16;

pub(crate) struct Recorder {
    pub graph: Graph,
    pub tuples_by_node: Arc<[AtomicU64]>,
    pub bytes_sent: Arc<AtomicU64>,
    /// The plan's node for each of the graph's.
    shown: Vec<NodeId>,
    began: Instant,
    figures: Mutex<Figures>,
}

struct Figures {
    metrics: Metrics,
    ended: VecDeque<BatchTimes>,
    open: VecDeque<OpenBatch>,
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
}

impl Recorder {
    pub(crate) fn new(plan: &Plan, workers: usize) -> Self {
        let (graph, shown) = super::of_plan::graph(plan);
        let spouts =
            plan.spouts.iter().map(|spout| SpoutMetrics { name: spout.name.clone(), ..Default::default() });
        let states =
            plan.states.iter().map(|state| StateMetrics { name: state.name.clone(), ..Default::default() });
        let topology = plan.name.clone();
        let spouts = spouts.collect();
        let states = states.collect();
        let metrics = Metrics { topology, workers, spouts, states, ..Metrics::default() };
        let figures = Mutex::new(Figures { metrics, ended: VecDeque::new(), open: VecDeque::new() });
        let tuples_by_node = plan.nodes.iter().map(|_| AtomicU64::new(0)).collect();
        Self { graph, tuples_by_node, bytes_sent: Arc::default(), shown, began: Instant::now(), figures }
    }

    pub(crate) fn snapshot(&self) -> Metrics {
        let figures = self.figures.lock();
        let batches = figures.ended.iter().chain(figures.open.iter().map(|batch| &batch.times));
        let surplus = (figures.ended.len() + figures.open.len()).saturating_sub(RECENT_BATCHES);
        Metrics {
            bytes_sent: self.bytes_sent.load(Ordering::Relaxed),
            uptime: self.began.elapsed(),
            batches_in_flight: figures.open.len() as u64,
            operator_tuples: self
                .shown
                .iter()
                .map(|&node| self.tuples_by_node[node].load(Ordering::Relaxed))
                .collect(),
            recent_batches: batches.skip(surplus).cloned().collect(),
            ..figures.metrics.clone()
        }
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
        if figures.metrics.status == Status::Starting {
            figures.metrics.status = Status::Running;
        }
    }

    /// A cluster's processes have met for an attempt. `workers` are in each.
    pub(crate) fn formed(&self, addresses: &[String], _own: usize, workers: usize) {
        self.figures.lock().metrics.workers = addresses.len() * workers;
    }

    /// Queries have moved to this commit, so it may show.
    pub(crate) fn announced(&self, committed: Txid) {
        self.figures.lock().metrics.committed = committed;
    }

    pub(crate) fn backlog(&self, sizes: &[SpoutMetrics]) {
        for (spout, size) in self.figures.lock().metrics.spouts.iter_mut().zip(sizes) {
            spout.backlog = size.backlog.or(spout.backlog);
        }
    }

    pub(crate) fn opened(&self, txid: Txid, sizes: Vec<SpoutMetrics>) {
        let records = sizes.iter().map(|size| size.records).sum();
        let times = BatchTimes { txid, records, opened: self.began.elapsed(), ..BatchTimes::default() };
        let mut figures = self.figures.lock();
        let states = vec![(0, 0); figures.metrics.states.len()];
        figures.open.push_back(OpenBatch { times, sizes, states, reports: 0, rejected: 0, late: 0 });
    }

    pub(crate) fn processed(&self, txid: Txid, report: &Report) {
        let Figures { metrics, open, .. } = &mut *self.figures.lock();
        let Some(batch) = open.iter_mut().find(|batch| batch.times.txid == txid) else { return };
        batch.reports += 1;
        batch.rejected += report.rejected;
        batch.late += report.late;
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
        while let Some(batch) = figures.open.pop_front_if(|batch| batch.times.txid <= through) {
            let metrics = &mut figures.metrics;
            metrics.batch_latency.record(now.saturating_sub(batch.times.opened));
            metrics.rejected += batch.rejected;
            metrics.late += batch.late;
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
        errors.drain(..(errors.len() + 1).saturating_sub(RECENT_ERRORS));
        errors.push(Incident { at: SystemTime::now(), message: error.to_string() });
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

impl Figures {
    fn end(&mut self, batch: BatchTimes) {
        self.ended.drain(..(self.ended.len() + 1).saturating_sub(RECENT_BATCHES));
        self.ended.push_back(batch);
    }
}
