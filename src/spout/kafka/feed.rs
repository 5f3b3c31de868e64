use std::task::Waker;
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::KafkaRecord;
use super::partition::Partition;
use super::survey::{Survey, number};
use crate::kafka::{Consumer, Settings};
use crate::{Error, Text};

/// This process's partitions of one topic, and the consumer that fetches them.
///
/// Topics do not share a consumer, because it reports the end of a partition without naming the topic.
pub(super) struct Feed {
    pub topic: Text,
    /// In the order of their indexes.
    pub partitions: Vec<Partition>,
    /// The topic as it was when the feed began.
    id: Option<String>,
    count: usize,
    /// The partitions no longer match the topic, and must be placed again.
    pub is_stale: bool,
    consumer: Consumer,
}

/// What came of asking a feed for a record.
pub(super) enum Polled {
    Record { bytes: usize },
    Other,
    Nothing,
}

impl Feed {
    /// Starts to fetch those of a topic's partitions that are `wanted`.
    pub fn start(
        settings: &Settings,
        group: &str,
        waker: &Waker,
        topic: &str,
        mut partitions: Vec<Partition>,
        wanted: impl FnMut(&Partition) -> bool,
    ) -> Result<Self, Error> {
        let (id, count) =
            (partitions.first().and_then(|first| first.position.topic_id.clone()), partitions.len());
        partitions.retain(wanted);
        let mut consumer: Consumer = settings.client(&[
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            ("check.crcs", "true"),
            // The end of a partition shows only when a fetch comes back empty.
            ("fetch.wait.max.ms", "100"),
            // By default a full queue stops fetching for a second, long after it has been emptied.
            ("fetch.queue.backoff.ms", "10"),
        ])?;
        let waker = waker.clone();
        consumer.set_nonempty_callback(move || waker.wake_by_ref());
        let feed = Self { topic: topic.into(), partitions, id, count, is_stale: false, consumer };
        feed.assign().map_err(|error| feed.failure(&error))?;
        Ok(feed)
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

    /// Takes in a later survey. `None` means that the topic is gone.
    pub fn observe(&mut self, survey: Option<&Survey>) {
        match survey {
            Some(survey) if survey.id == self.id && survey.held.len() <= self.count => {
                for partition in &mut self.partitions {
                    if let Some(held) = survey.held.get(partition.index as usize) {
                        partition.held = held.clone();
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
        let polled = self
            .consumer
            .poll(timeout)
            .map(|polled| polled.map(|found| KafkaRecord::copy_of(&self.topic, &found)));
        match polled {
            None => return Ok(Polled::Nothing),
            Some(Ok(record)) => {
                let (index, bytes) = (record.partition, record.size());
                if self.update(index, |partition| partition.take(record))? == Some(true) {
                    return Ok(Polled::Record { bytes });
                }
            }
            Some(Err(KafkaError::PartitionEOF(index))) => {
                let positions = self.consumer.position().map_err(|error| self.failure(&error))?;
                let passed =
                    positions.find_partition(&self.topic, index).and_then(|found| number(found.offset()));
                self.update(index, |partition| partition.reach_end(passed))?;
            }
            Some(Err(KafkaError::MessageConsumption(code))) => match code {
                Code::AutoOffsetReset
                | Code::LogTruncation
                | Code::UnknownTopicOrPartition
                | Code::UnknownTopic
                | Code::UnknownPartition => self.is_stale = true,
                // The client connects again by itself, and the watcher reports an outage that lasts.
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
                | Code::OperationTimedOut => {}
                Code::Authentication | Code::SSL => {}
                // Reading needs no group.
                Code::GroupAuthorizationFailed => {}
                _ => return Err(self.failure(&KafkaError::MessageConsumption(code))),
            },
            Some(Err(error)) => return Err(self.failure(&error)),
        }
        Ok(Polled::Other)
    }

    /// Changes a partition that has not ended, and stops fetching it if it then has.
    fn update<R>(
        &mut self,
        index: i32,
        change: impl FnOnce(&mut Partition) -> R,
    ) -> Result<Option<R>, Error> {
        let found = self.partitions.binary_search_by_key(&index, |partition| partition.index).ok();
        let Some(partition) = found.map(|at| &mut self.partitions[at]).filter(|found| !found.has_ended())
        else {
            return Ok(None);
        };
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
