//! The thread that waits for the cluster so that reading a batch need not: it fetches metadata, and copies
//! committed offsets to the consumer group.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use leister_core::{Error, ErrorKind, Text, threads};
use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::lag::KafkaLag;
use super::metadata::{TopicMetadata, offsets};
use super::source::Source;
use crate::client::Consumer;

const INTERVAL: Duration = Duration::from_secs(1);

/// How long a stop waits for the last offsets to reach the group.
const LAST_COPY: Duration = Duration::from_secs(5);

/// A topic, a partition, and the next offset to read there.
pub(super) type GroupOffset = ((Text, i32), i64);

/// The metadata of each topic, or `None` for one that is gone.
pub(super) type MetadataByTopic = HashMap<String, Option<TopicMetadata>>;

pub(super) struct Watcher {
    shared: Arc<Shared>,
    stop: Sender<()>,
    stopped: Receiver<()>,
}

#[derive(Default)]
struct Shared {
    update: Mutex<Option<Result<MetadataByTopic, Error>>>,
    uncopied: Mutex<BTreeMap<(Text, i32), i64>>,
}

impl Watcher {
    pub fn start(source: &Source, topics: Vec<String>, lag: KafkaLag) -> Result<Self, Error> {
        let metadata_client = source.metadata_client.clone();
        let ends_client = source.ends_client()?;
        let (stop, stopping) = crossbeam_channel::bounded(1);
        let (running, stopped) = crossbeam_channel::bounded(0);
        let watcher = Self { shared: Arc::default(), stop, stopped };
        let shared = watcher.shared.clone();
        let watch = move || {
            let mut warned = false;
            while stopping.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let metadata =
                    |topic: &String| Ok((topic.clone(), TopicMetadata::fetch(&metadata_client, topic)?));
                let update: Result<MetadataByTopic, Error> = topics.iter().map(metadata).collect();
                let reachable = update.is_ok();
                let found =
                    update.iter().flatten().filter_map(|(topic, found)| Some((topic, found.as_ref()?)));
                let stable_ends: Vec<(String, Vec<i64>)> = found
                    .map(|(topic, found)| (topic.clone(), found.held.iter().map(|held| held.end).collect()))
                    .collect();
                *shared.update.lock() = Some(update);
                if !reachable {
                    return;
                }
                stable_ends
                    .iter()
                    .for_each(|(topic, stable)| measure_ends(&ends_client, topic, stable, &lag));
                shared.copy_offsets(&metadata_client, &mut warned);
            }
            shared.copy_offsets(&metadata_client, &mut warned);
            drop::<Sender<()>>(running);
        };
        threads::thread("kafka").spawn(watch).map_err(|cause| {
            Error::new(ErrorKind::Failed, format_args!("cannot start the Kafka spout's thread: {cause}"))
        })?;
        Ok(watcher)
    }

    /// The metadata fetched since the last call, if any. An error is final.
    pub fn take_update(&self) -> Result<Option<MetadataByTopic>, Error> {
        let mut update = self.shared.update.lock();
        match &*update {
            Some(Err(error)) => Err(error.clone()),
            _ => update.take().transpose(),
        }
    }

    pub fn copy_to_group(&self, offsets: impl IntoIterator<Item = GroupOffset>) {
        self.shared.uncopied.lock().extend(offsets);
    }
}

/// Lag only informs, so after a failure it stays as it was.
fn measure_ends(client: &Consumer, topic: &str, stable_ends: &[i64], lag: &KafkaLag) {
    let ends = offsets(client, topic, stable_ends.len(), Offset::End).unwrap_or_default();
    for (index, (end, &stable)) in (0..).zip(ends.iter().zip(stable_ends)) {
        lag.set_end(topic, index, stable, end.offset.unwrap_or(stable));
    }
}

impl Shared {
    /// The group only informs other tools, so a failure is logged and tried again, and stops nothing.
    fn copy_offsets(&self, metadata_client: &Consumer, warned: &mut bool) {
        let offsets = mem::take(&mut *self.uncopied.lock());
        if offsets.is_empty() {
            return;
        }
        let commit = || -> KafkaResult<()> {
            let mut list = TopicPartitionList::new();
            for ((topic, index), offset) in &offsets {
                list.add_partition_offset(topic, *index, Offset::Offset(*offset))?;
            }
            metadata_client.commit(&list, CommitMode::Sync)
        };
        let Err(error) = commit() else { return *warned = false };
        if !mem::replace(warned, true) {
            tracing::warn!(
                "cannot copy offsets to the Kafka consumer group, so its lag is out of date: {error}"
            );
        }
        let mut uncopied = self.uncopied.lock();
        for (partition, offset) in offsets {
            uncopied.entry(partition).or_insert(offset);
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        // In an outage the thread is left to time out by itself.
        let _ = self.stop.try_send(());
        let _ = self.stopped.recv_timeout(LAST_COPY);
    }
}
