//! Measures how a spout and its partitions move through event time.
//!
//! Times are found by the workers, some batches after the records were cut. So a reader's place is estimated, from its
//! last time, its records in flight, and its records for each millisecond so far.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::shares::{Estimate, Shares};
use super::status::PartitionStatus;
use crate::Txid;

/// A sample of this many records replaces the rate. A smaller one is blended in.
const FULL_SAMPLE: f64 = 32.0;
/// A sample lowers the rate by this factor at most, since a gap in the input says nothing of what follows.
const MAX_FALL: f64 = 4.0;
/// The rate doubles for each batch that does not move the time, up to this often.
const MAX_DOUBLINGS: u32 = 6;

/// How far a spout's partitions have got in event time. A spout that chooses which partitions to read can use it to
/// keep them together, so that few tuples wait for the watermark. [`Batch::pace`](super::Batch::pace) gives it.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Pace {
    whole: Gauge,
    partitions: BTreeMap<Arc<str>, Partition>,
    /// Oldest first.
    in_flight: VecDeque<Sent>,
    /// The rate of the partition that was measured last, which stands in for one that has none yet.
    usual_rate: Option<f64>,
    /// Bytes for each record, in the last batch that had any.
    size: f64,
}

#[derive(Clone, Debug, Default)]
struct Partition {
    gauge: Gauge,
    /// It has unread input after the last batch that was sent, and after the last that was processed.
    is_behind: bool,
    was_behind: bool,
}

#[derive(Clone, Debug)]
struct Sent {
    txid: Txid,
    records: BTreeMap<Arc<str>, usize>,
    statuses: BTreeMap<Arc<str>, PartitionStatus>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Gauge {
    time: Option<i64>,
    /// Records for each millisecond.
    rate: Option<f64>,
    in_flight: usize,
    /// The records and the batches that were processed since the time last moved.
    unmoved: usize,
    stalls: u32,
}

impl Pace {
    /// Divides room among these partitions, which the shares name by their place in the list. Those with no time yet
    /// are left out.
    pub fn shares(&self, partitions: &[&str]) -> Shares {
        let estimate = |name: &str| self.partitions.get(name)?.gauge.estimate(self.usual_rate, self.size);
        Shares::new(
            partitions.iter().enumerate().filter_map(|(at, name)| Some((at, estimate(name)?))).collect(),
        )
    }

    /// `None` if the partition has a time. Until then it holds the watermark, and this is how many records to read to
    /// find one: 0 while some are in flight, and more each time that they had none.
    pub fn records_to_probe(&self, partition: &str) -> Option<usize> {
        self.partitions.get(partition).map_or(Some(1), |partition| partition.gauge.records_to_probe())
    }

    /// The records that it takes to probe every partition with unread input.
    #[doc(hidden)]
    pub fn records_to_probe_all(&self) -> usize {
        let behind = self.partitions.values().filter(|partition| partition.is_behind);
        behind.filter_map(|partition| partition.gauge.records_to_probe()).fold(0, usize::saturating_add)
    }

    /// Where the spout will be: that is, its slowest partition with unread input.
    #[doc(hidden)]
    pub fn estimate(&self) -> Option<Estimate> {
        self.whole.estimate(None, self.size)
    }

    /// Notes what the spout has put in a batch. A txid comes again if no batch opened.
    #[doc(hidden)]
    pub fn sent(
        &mut self,
        txid: Txid,
        records: BTreeMap<Arc<str>, usize>,
        bytes: usize,
        statuses: &[(Arc<str>, PartitionStatus)],
    ) {
        let total: usize = records.values().sum();
        if total > 0 {
            self.size = bytes as f64 / total as f64;
        }
        self.whole.in_flight += total;
        for (name, count) in &records {
            self.partitions.entry(name.clone()).or_default().gauge.in_flight += count;
        }
        for (name, status) in statuses {
            self.partitions.entry(name.clone()).or_default().is_behind = *status == PartitionStatus::Behind;
        }
        let earlier = self.in_flight.pop_back_if(|sent| sent.txid == txid);
        let mut all = earlier.map(|sent| sent.statuses).unwrap_or_default();
        all.extend(statuses.iter().cloned());
        self.in_flight.push_back(Sent { txid, records, statuses: all });
    }

    /// Takes the latest time of each partition in a batch.
    #[doc(hidden)]
    pub fn processed(&mut self, txid: Txid, times: &BTreeMap<&str, i64>) {
        while let Some(sent) = self.in_flight.pop_front_if(|sent| sent.txid <= txid) {
            let mut latest = None;
            for (name, &records) in &sent.records {
                let Some(Partition { gauge, .. }) = self.partitions.get_mut(name) else { continue };
                let time = times.get(&**name).copied().max(gauge.time);
                gauge.measure(records, time, self.usual_rate);
                self.usual_rate = gauge.rate.or(self.usual_rate);
                latest = latest.max(time);
            }
            for (name, status) in sent.statuses {
                let partition = self.partitions.entry(name.clone()).or_default();
                partition.was_behind = status == PartitionStatus::Behind;
                if status == PartitionStatus::Ended && !partition.is_behind && partition.gauge.in_flight == 0
                {
                    self.partitions.remove(&name);
                }
            }
            let records = sent.records.values().sum();
            if records > 0 {
                let behind = self.partitions.values().filter(|partition| partition.was_behind);
                let slowest = behind.filter_map(|partition| partition.gauge.time).min();
                self.whole.measure(records, slowest.or(latest), None);
            }
        }
    }
}

impl Gauge {
    /// So many records have been processed, and have taken the reader to `time`.
    fn measure(&mut self, records: usize, time: Option<i64>, usual_rate: Option<f64>) {
        self.in_flight = self.in_flight.saturating_sub(records);
        self.unmoved = self.unmoved.saturating_add(records);
        let Some(time) = time.filter(|&time| Some(time) != self.time) else {
            self.stalls = (self.stalls + 1).min(MAX_DOUBLINGS);
            return;
        };
        let records = std::mem::take(&mut self.unmoved).max(1) as f64;
        self.stalls = 0;
        // A spout's time goes back when it turns to an earlier partition.
        let Some(before) = self.time.replace(time).filter(|&before| before < time) else { return };
        let sample = records / time.abs_diff(before) as f64;
        let weight = (records / FULL_SAMPLE).clamp(0.25, 1.0);
        let blended = self.rate.or(usual_rate).unwrap_or(sample).powf(1.0 - weight) * sample.powf(weight);
        self.rate = Some(blended.max(self.rate.unwrap_or(0.0) / MAX_FALL));
    }

    fn records_to_probe(&self) -> Option<usize> {
        let records = if self.in_flight > 0 { 0 } else { self.unmoved.saturating_mul(3).max(1) };
        self.time.is_none().then_some(records)
    }

    fn estimate(&self, usual_rate: Option<f64>, size: f64) -> Option<Estimate> {
        // Any rate will do before the first: the earliest reader then gets the room.
        let rate = self.rate.or(usual_rate).unwrap_or(1.0) * f64::from(1 << self.stalls);
        Some(Estimate { time: self.time? as f64 + self.in_flight as f64 / rate, rate, size })
    }
}
