//! How far the partitions are from their ends, counting what lies behind an open transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leister_core::spout::{Batch, LagGauge};
use parking_lot::Mutex;

use super::partition::{Partition, partition_name};

/// A transaction that has held a partition up for this long is worth a warning.
const LONG_TRANSACTION: Duration = Duration::from_secs(5);

/// By the name of the partition. The reader gives the positions, and the watcher the ends.
#[derive(Clone, Default)]
pub(super) struct KafkaLag(Arc<Mutex<Offsets>>);

#[derive(Default)]
struct Offsets {
    positions: Vec<(Arc<str>, i64)>,
    ends: HashMap<String, End>,
}

struct End {
    /// Where the first open transaction begins, or else the end.
    stable: i64,
    high: i64,
    /// Since when a transaction has been open at `stable`.
    open_since: Option<Instant>,
}

impl KafkaLag {
    pub fn set_end(&self, topic: &str, index: i32, stable: i64, high: i64) {
        let ends = &mut self.0.lock().ends;
        let name = partition_name(topic, index);
        let before = ends.get(&name).filter(|end| end.stable == stable).and_then(|end| end.open_since);
        let open_since = (stable < high).then(|| before.unwrap_or_else(Instant::now));
        ends.insert(name, End { stable, high, open_since });
    }

    /// Tells a batch what is left after it.
    pub fn report<'a>(
        &self,
        partitions: impl Iterator<Item = &'a Partition>,
        batch: &mut Batch<impl Send + 'static>,
    ) {
        let Offsets { positions, ends } = &mut *self.0.lock();
        positions.clear();
        let (mut backlog, mut blocked) = (0, 0);
        for partition in partitions {
            let position = partition.position.offset;
            positions.push((partition.name.clone(), position));
            backlog += partition.backlog();
            let Some(end) = ends.get(&*partition.name).filter(|_| partition.stop.is_none()) else { continue };
            let behind = end.after(position).saturating_sub(partition.backlog());
            blocked += behind;
            if position == end.stable
                && end.open_since.is_some_and(|since| since.elapsed() >= LONG_TRANSACTION)
            {
                batch.warn(format!(
                    "a transaction is open in Kafka partition `{}` at offset {position}, and {behind} records wait \
                     for its producer to commit or abort it",
                    partition.name
                ));
            }
        }
        batch.set_backlog(backlog);
        batch.set_blocked(blocked);
    }
}

impl End {
    fn after(&self, position: i64) -> u64 {
        (self.high - position).try_into().unwrap_or(0)
    }
}

impl LagGauge for KafkaLag {
    fn backlog(&mut self) -> Option<u64> {
        let Offsets { positions, ends } = &*self.0.lock();
        let left = positions.iter().map(|(name, position)| Some(ends.get(&**name)?.after(*position)));
        left.sum::<Option<u64>>().filter(|_| !positions.is_empty())
    }
}
