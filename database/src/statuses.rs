use std::collections::BTreeMap;

use leister_core::spout::{Batch, PartitionStatus};

/// Reports the statuses of a spout's partitions when they change.
#[derive(Debug, Default)]
pub struct Statuses(BTreeMap<String, PartitionStatus>);

impl Statuses {
    /// Tells the batch, unless an earlier one was told the same.
    pub fn set<T: Send + 'static>(&mut self, batch: &mut Batch<T>, partition: &str, status: PartitionStatus) {
        if self.0.get(partition) != Some(&status) {
            self.0.insert(partition.to_owned(), status);
            batch.set_status(partition, status);
        }
    }
}
