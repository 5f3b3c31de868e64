//! Reports the status of each file when it changes.

use std::sync::Arc;

use hashbrown::HashMap;
use leister_core::Txid;
use leister_core::spout::{Batch, PartitionStatus};

use super::options::Settings;
use super::tracked::Tracked;

const NO_FILE: &str = "";

/// The changes of status that are yet to be reported.
#[derive(Default)]
pub(super) struct Statuses {
    changes: HashMap<Arc<str>, PartitionStatus>,
    /// Files that have ended but were reported as caught up, each with the batch of that report.
    ending: HashMap<Arc<str>, Txid>,
}

impl Statuses {
    pub fn set(&mut self, file: &mut Tracked, has_job: bool, settings: &Settings) {
        let may_grow = file.is_listed() && !file.position.compressed && file.position.refused.is_none();
        let status = match () {
            () if has_job => PartitionStatus::Behind,
            () if settings.options.follow && may_grow && !file.has_successor => PartitionStatus::CaughtUp,
            () => PartitionStatus::Ended,
        };
        if !file.position.skipped && file.status.replace(status) != Some(status) {
            self.ending.remove(&file.partition);
            self.changes.insert(file.partition.clone(), status);
        }
    }

    pub fn report<T: Send + 'static>(&mut self, batch: &mut Batch<T>) {
        self.changes.drain().for_each(|(partition, status)| batch.set_status(partition, status));
    }

    /// In a cluster, an ended file holds the watermark for one more batch. Its successor may be another process's, which
    /// is sure to have listed it only then. `is_current` says that this process has listed the files for this batch,
    /// or else has unread ones, which hold the watermark themselves.
    pub fn report_in_cluster<T: Send + 'static>(&mut self, is_current: bool, batch: &mut Batch<T>) {
        let txid = batch.txid();
        for (partition, status) in
            self.changes.iter_mut().filter(|(_, status)| **status == PartitionStatus::Ended)
        {
            self.ending.insert(partition.clone(), txid);
            *status = PartitionStatus::CaughtUp;
        }
        if self.has_ending() {
            // Statuses alone open no batch, but any move does.
            batch.forget_position(NO_FILE);
        }
        let ended = self.ending.extract_if(|_, since| is_current && *since < txid);
        self.changes.extend(ended.map(|(partition, _)| (partition, PartitionStatus::Ended)));
        self.report(batch);
    }

    pub fn has_ending(&self) -> bool {
        !self.ending.is_empty()
    }
}
