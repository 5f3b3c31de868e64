//! Writes messages and the sink's mark in one transaction.
//!
//! The mark is the committed offset of partition 0 in a consumer group that is named like the transactional id.

use std::time::{Duration, Instant};

use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::KafkaMessage;
use crate::kafka::{Consumer, Context, PATIENCE, Settings, describe};
use crate::{Error, ErrorKind, Txid};

/// The client waits out a whole poll even when the last delivery report has come, so polls are short.
const POLL: Duration = Duration::from_millis(1);

/// Who writes to the topic, and how far they have got.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Mark {
    pub log_id: u64,
    pub epoch: u64,
    /// The last commit that had rows, or 0.
    pub txid: Txid,
}

/// Reads the mark.
pub(super) struct MarkReader {
    consumer: Consumer,
    topic: String,
    id: String,
}

impl MarkReader {
    /// A `stable` reader waits for a transaction that is writing the mark to end.
    pub fn connect(settings: &Settings, topic: &str, id: &str, stable: bool) -> Result<Self, Error> {
        let isolation = if stable { "read_committed" } else { "read_uncommitted" };
        let consumer = settings.client(&[
            ("group.id", id),
            ("enable.auto.commit", "false"),
            ("isolation.level", isolation),
        ])?;
        if describe(&consumer, topic)?.is_none() {
            let message = format!("Kafka topic `{topic}` does not exist; create it, or correct its name");
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(Self { consumer, topic: topic.to_owned(), id: id.to_owned() })
    }

    pub fn read(&self) -> Result<Option<Mark>, Error> {
        let fetch = || -> KafkaResult<_> {
            let mut list = TopicPartitionList::new();
            list.add_partition(&self.topic, 0);
            let list = self.consumer.committed_offsets(list, PATIENCE)?;
            let Some(found) = list.find_partition(&self.topic, 0) else { return Ok(None) };
            found.error()?;
            Ok(matches!(found.offset(), Offset::Offset(_)).then(|| serde_json::from_str(found.metadata())))
        };
        let id = &self.id;
        let found = fetch()
            .map_err(|error| self.consumer.context().failure(&format!("read group `{id}`"), &error))?;
        found.transpose().map_err(|_| {
            let message = format!(
                "Kafka consumer group `{id}` holds offsets that are not this sink's; delete the group, or use \
                 `KafkaSink::transactional_id`"
            );
            Error::new(ErrorKind::Mismatch, message)
        })
    }
}

/// The one producer that may use a transactional id.
pub(super) struct Writer {
    producer: BaseProducer<Context>,
    group: ConsumerGroupMetadata,
    marks: MarkReader,
}

impl Writer {
    /// Fences every earlier producer with the id, and ends the transaction that one may have left open.
    pub fn take_over(settings: &Settings, topic: &str, id: &str) -> Result<Self, Error> {
        let marks = MarkReader::connect(settings, topic, id, true)?;
        let producer: BaseProducer<Context> = settings.client(&[
            ("transactional.id", id),
            ("partitioner", "murmur2_random"),
            // A transaction that follows another at once is told to try again, and would wait 100 ms.
            ("retry.backoff.ms", "10"),
        ])?;
        let failure = |error| producer.context().failure(&format!("start transactions as `{id}`"), &error);
        producer.init_transactions(PATIENCE).map_err(failure)?;
        let group =
            marks.consumer.group_metadata().ok_or_else(|| failure(KafkaError::Global(Code::UnknownGroup)))?;
        Ok(Self { producer, group, marks })
    }

    pub fn mark(&self) -> Result<Option<Mark>, Error> {
        self.marks.read()
    }

    /// After an error the outcome is unknown, until the next writer has taken over and read the mark.
    pub fn write(&self, messages: &[KafkaMessage], mark: Mark) -> anyhow::Result<()> {
        let Err(error) = self.transact(messages, mark.txid, &serde_json::to_string(&mark)?) else {
            return Ok(());
        };
        // The broker also fences a producer whose transaction has timed out. Only the mark tells the two apart.
        if let Some((Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch, _)) =
            self.producer.client().fatal_error()
            && self.mark()?.is_some_and(|found| found.log_id == mark.log_id && found.epoch > mark.epoch)
        {
            return Err(fenced(&self.marks.topic).into());
        }
        let context = self.producer.context();
        let action = format!("write to topic `{}`", self.marks.topic);
        Err(context.failure(&action, &context.undelivered().unwrap_or(error)).into())
    }

    fn transact(&self, messages: &[KafkaMessage], txid: Txid, mark: &str) -> KafkaResult<()> {
        // Nothing else empties this consumer's queue of logs and connection errors.
        while self.marks.consumer.poll(POLL).is_some() {}

        self.producer.begin_transaction()?;
        for message in messages {
            let send = || self.producer.send(message.record(&self.marks.topic)).map_err(|(error, _)| error);
            match send() {
                Err(KafkaError::MessageProduction(Code::QueueFull)) => {
                    self.deliver().and_then(|()| send())?
                }
                sent => sent?,
            }
        }
        self.deliver()?;

        let mut offsets = TopicPartitionList::new();
        let mut offset = offsets.add_partition(&self.marks.topic, 0);
        offset.set_offset(Offset::Offset(txid.cast_signed()))?;
        offset.set_metadata(mark);
        self.producer.send_offsets_to_transaction(&offsets, &self.group, PATIENCE)?;
        self.producer.commit_transaction(PATIENCE)
    }

    /// Waits until the brokers have every message, for as long as they keep taking some.
    fn deliver(&self) -> KafkaResult<()> {
        let (mut fewest, mut since) = (i32::MAX, Instant::now());
        loop {
            let flushed = self.producer.flush(POLL);
            if let Some(error) = self.producer.context().undelivered() {
                return Err(error);
            }
            if flushed.is_ok() || since.elapsed() >= PATIENCE {
                return flushed;
            }
            if self.producer.in_flight_count() < fewest {
                (fewest, since) = (self.producer.in_flight_count(), Instant::now());
            }
        }
    }
}

pub(super) fn fenced(topic: &str) -> Error {
    Error::new(
        ErrorKind::Fenced,
        format_args!("a newer run has taken over the sink to Kafka topic `{topic}`"),
    )
}
