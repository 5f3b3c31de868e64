use std::time::Duration;

use leister_core::{Error, Text};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::KafkaRecord;
use super::metadata::TopicMetadata;
use super::partition::Partition;
use super::source::{Source, fetch_consumer};
use crate::client::{Consumer, leader_epoch};

/// This process's partitions of one topic, and the consumer that fetches them.
///
/// Topics do not share a consumer, because it reports the end of a partition without naming the topic.
pub(super) struct Fetcher {
    pub topic: Text,
    /// In the order of their indexes.
    pub partitions: Vec<Partition>,
    /// The topic as it was when the fetcher began.
    id: Option<String>,
    count: usize,
    /// It reads a batch again, and so ends where the log is no longer the one that the batch was read from.
    is_replay: bool,
    /// The partitions no longer match the topic, and need new positions.
    pub is_stale: bool,
    consumer: Consumer,
}

/// What came of asking a fetcher for a record.
pub(super) enum Polled {
    Record { bytes: usize },
    Other,
    Nothing,
}

impl Fetcher {
    /// Begins to fetch partitions whose positions were chosen from this metadata.
    pub fn start(
        source: &Source,
        topic: &str,
        metadata: TopicMetadata,
        partitions: Vec<Partition>,
    ) -> Result<Self, Error> {
        let id = metadata.id;
        let count = metadata.held.len();
        Ok(Self { id, count, is_replay: false, ..Self::replay(source, topic, partitions)? })
    }

    /// Begins to fetch the ranges that a batch read.
    pub fn replay(source: &Source, topic: &str, partitions: Vec<Partition>) -> Result<Self, Error> {
        let mut consumer = fetch_consumer(&source.settings, &source.group, "error")?;
        let waker = source.waker.clone();
        consumer.set_nonempty_callback(move || waker.wake_by_ref());
        let fetcher = Self {
            topic: topic.into(),
            partitions,
            id: None,
            count: 0,
            is_replay: true,
            is_stale: false,
            consumer,
        };
        fetcher.assign().map_err(|error| fetcher.failure(&error))?;
        Ok(fetcher)
    }

    fn assign(&self) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        for partition in self.partitions.iter().filter(|partition| !partition.has_ended()) {
            list.add_partition_offset(
                &self.topic,
                partition.index,
                Offset::Offset(partition.position.offset),
            )?;
        }
        self.consumer.assign(&list)
    }

    /// Takes in newer metadata. `None` means that the topic is gone.
    pub fn observe(&mut self, metadata: Option<&TopicMetadata>) {
        match metadata {
            Some(metadata) if metadata.id == self.id && metadata.held.len() <= self.count => {
                for partition in &mut self.partitions {
                    let at = partition.index as usize;
                    if let Some(held) = metadata.held.get(at) {
                        partition.held = held.clone();
                        self.is_stale |= partition.has_new_leader(metadata.leader_epochs[at]);
                    }
                }
            }
            _ => self.is_stale = true,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.partitions.iter().all(Partition::has_ended)
    }

    /// Moves one record from the consumer to its partition.
    pub fn poll(&mut self, timeout: Duration) -> Result<Polled, Error> {
        let polled = self.consumer.poll(timeout).map(|polled| {
            polled.map(|found| (KafkaRecord::copy_of(&self.topic, &found), leader_epoch(&found)))
        });
        match polled {
            None => return Ok(Polled::Nothing),
            Some(Ok((record, epoch))) => return self.take(record, epoch),
            Some(Err(KafkaError::PartitionEOF(index))) => {
                let end = self.consumer.context().end_reached().map_err(|error| self.failure(&error))?;
                self.update(index, |partition| partition.reach_end(end))?;
            }
            Some(Err(KafkaError::MessageConsumption(code))) => match code {
                Code::AutoOffsetReset
                | Code::LogTruncation
                | Code::UnknownTopicOrPartition
                | Code::UnknownTopic
                | Code::UnknownPartition => self.is_stale = true,
                code if is_transient(code) => {}
                _ => return Err(self.failure(&KafkaError::MessageConsumption(code))),
            },
            Some(Err(error)) => return Err(self.failure(&error)),
        }
        Ok(Polled::Other)
    }

    /// A new leader may have cut the partition back, so nothing that it wrote is taken until that is checked.
    fn take(&mut self, record: KafkaRecord, epoch: Option<i32>) -> Result<Polled, Error> {
        let index = record.partition;
        let bytes = record.size();
        if !self.unended(index).is_some_and(|partition| partition.has_new_leader(epoch)) {
            if self.update(index, |partition| partition.take(record))? == Some(true) {
                return Ok(Polled::Record { bytes });
            }
        } else if self.is_replay {
            self.update(index, |partition| partition.stop = Some(partition.position.offset))?;
        } else {
            self.is_stale = true;
        }
        Ok(Polled::Other)
    }

    fn unended(&mut self, index: i32) -> Option<&mut Partition> {
        let at = self.partitions.binary_search_by_key(&index, |partition| partition.index).ok()?;
        Some(&mut self.partitions[at]).filter(|partition| !partition.has_ended())
    }

    /// Changes a partition that has not ended, and stops fetching it if it then has.
    fn update<R>(
        &mut self,
        index: i32,
        change: impl FnOnce(&mut Partition) -> R,
    ) -> Result<Option<R>, Error> {
        let Some(partition) = self.unended(index) else { return Ok(None) };
        let result = change(partition);
        if partition.has_ended() {
            let mut list = TopicPartitionList::new();
            list.add_partition(&self.topic, index);
            self.consumer.pause(&list).map_err(|error| self.failure(&error))?;
        }
        Ok(Some(result))
    }

    pub fn failure(&self, error: &KafkaError) -> Error {
        self.consumer.context().failure(&format!("read topic `{}`", self.topic), error)
    }
}

/// Whether a consumer goes on after this error. It connects again by itself, and reading needs no group.
pub(super) fn is_transient(code: Code) -> bool {
    matches!(
        code,
        Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::Resolve
            | Code::OperationTimedOut
            | Code::Authentication
            | Code::SSL
            | Code::GroupAuthorizationFailed
    )
}
