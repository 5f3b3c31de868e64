//! Reports the status of each file when it changes.

use std::sync::Arc;

use hashbrown::HashMap;
use leister_core::spout::{Batch, PartitionStatus};

use super::options::Settings;
use super::tracked::Tracked;

/// The changes of status that are yet to be reported.
#[derive(Default)]
pub(super) struct Statuses {
    changes: HashMap<Arc<str>, PartitionStatus>,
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
            self.changes.insert(file.partition.clone(), status);
        }
    }

    pub fn report<T: Send + 'static>(&mut self, batch: &mut Batch<T>) {
        self.changes.drain().for_each(|(partition, status)| batch.set_status(partition, status));
    }
}
