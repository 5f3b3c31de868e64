//! Writes messages and the sink's mark in transactions.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use leister_core::{Error, ErrorKind, threads};
use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::mark::{Mark, MarkReader, fenced};
use super::router::{Routed, Sizes};
use crate::client::{self, Context, REQUEST_TIMEOUT, Refusal, Settings};

/// The client waits out a whole poll even when the last delivery report has come, so polls are short.
const POLL: Duration = Duration::from_millis(1);

/// librdkafka's defaults for `transaction.timeout.ms` and `batch.size`, and its range for `message.max.bytes`.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);
const BATCH_BYTES: usize = 1_000_000;
const MESSAGE_BYTES: (usize, usize) = (1000, 1_000_000_000);

/// The one producer that may use a transactional id.
pub(super) struct Writer {
    settings: Settings,
    producer: Arc<BaseProducer<Context>>,
    /// The producer's, which cannot change while it lives.
    sizes: Sizes,
    group: Arc<ConsumerGroupMetadata>,
    marks: MarkReader,
}

impl Writer {
    /// Fences every earlier producer with the id, ends the transaction that one may have left open, and reads
    /// the mark.
    pub fn take_over(
        settings: &Settings,
        topic: &str,
        id: &str,
        sizes: Sizes,
    ) -> Result<(Self, Option<Mark>), Error> {
        let marks = MarkReader::connect(settings, topic, id, true)?;
        let producer = Arc::new(start_producer(settings, id, sizes)?);
        let no_group =
            || marks.consumer().context().failure("name the group", &KafkaError::Global(Code::UnknownGroup));
        let group = Arc::new(marks.consumer().group_metadata().ok_or_else(no_group)?);
        let mark = marks.read()?;
        Ok((Self { settings: settings.clone(), producer, sizes, group, marks }, mark))
    }

    /// Goes on from `mark` with a new producer, which aborts a transaction that has failed. The old one could
    /// abort it too, but after a refusal its next transaction fails as well.
    pub fn start_over(&mut self, mark: Mark, sizes: Sizes) -> Result<(), Error> {
        // A new producer would fence a newer run, so check first. The mark can change until then, so check again.
        self.check_unchanged(mark)?;
        self.producer = Arc::new(start_producer(&self.settings, &self.marks.id, sizes)?);
        self.sizes = sizes;
        self.check_unchanged(mark)
    }

    fn check_unchanged(&self, mark: Mark) -> Result<(), Error> {
        match self.marks.read()? {
            Some(found) if found.log_id == mark.log_id && found.epoch > mark.epoch => {
                Err(fenced(self.topic()))
            }
            Some(found) if (found.txid, found.part) != (mark.txid, mark.part) => {
                let message = format!("another run has written to Kafka topic `{}`", self.topic());
                Err(Error::new(ErrorKind::Unavailable, message))
            }
            _ => Ok(()),
        }
    }

    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    pub fn topic(&self) -> &str {
        &self.marks.topic
    }

    pub fn transaction_timeout(&self) -> Duration {
        let millis = self.settings.get("transaction.timeout.ms").and_then(|millis| millis.parse().ok());
        millis.map_or(TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    pub fn begin(&self) -> KafkaResult<()> {
        // Nothing else empties this consumer's queue of logs and connection errors.
        while self.marks.consumer().poll(POLL).is_some() {}
        self.producer.begin_transaction()
    }

    /// Queues a message. A refusal names it by `number`.
    pub fn send(&self, routed: &Routed<'_>, number: usize) -> KafkaResult<()> {
        let send =
            || self.producer.send(routed.message.record(routed.topic, number)).map_err(|(error, _)| error);
        let sent = match send() {
            Err(KafkaError::MessageProduction(Code::QueueFull)) => self.deliver().map(|()| send())?,
            sent => sent,
        };
        // If the transaction has failed, the cause is in the report on an earlier message.
        sent.or_else(|error| {
            self.deliver()?;
            self.producer.context().not_delivered(number, &error);
            Err(error)
        })
    }

    /// Waits until the brokers have every message, for as long as they keep taking some.
    pub fn deliver(&self) -> KafkaResult<()> {
        let mut fewest = i32::MAX;
        let mut since = Instant::now();
        let context = self.producer.context();
        loop {
            let flushed = self.producer.flush(POLL);
            // A refusal can be reported after the other messages that it made fail.
            if flushed.is_ok() || context.refusal().is_some() || since.elapsed() >= REQUEST_TIMEOUT {
                return context.undelivered().map_or(flushed, Err);
            }
            if self.producer.in_flight_count() < fewest {
                fewest = self.producer.in_flight_count();
                since = Instant::now();
            }
        }
    }

    pub fn commit(&self, mark: Mark) -> KafkaResult<()> {
        let text = serde_json::to_string(&mark).map_err(|_| KafkaError::Global(Code::InvalidArgument))?;
        let mut offsets = TopicPartitionList::new();
        let mut offset = offsets.add_partition(self.topic(), 0);
        offset.set_offset(Offset::Offset(mark.txid.cast_signed()))?;
        offset.set_metadata(text);
        self.send_offsets(offsets)?;
        self.producer.commit_transaction(REQUEST_TIMEOUT)
    }

    /// librdkafka ignores this call's time-out while the group's coordinator is down, so a thread makes it. One
    /// that is left behind commits nothing, and the next writer fences its producer.
    fn send_offsets(&self, offsets: TopicPartitionList) -> KafkaResult<()> {
        let (producer, group) = (Arc::clone(&self.producer), Arc::clone(&self.group));
        let (reply, outcome) = mpsc::channel();
        let send =
            move || reply.send(producer.send_offsets_to_transaction(&offsets, &group, REQUEST_TIMEOUT));
        let timed_out = || KafkaError::Global(Code::OperationTimedOut);
        let thread = threads::thread("kafka-mark").spawn(send);
        let thread = thread.map_err(|_| KafkaError::Global(Code::CriticalSystemResource))?;
        // A little longer, so that the client's own error comes first if it has one.
        let sent = outcome.recv_timeout(REQUEST_TIMEOUT + Duration::from_secs(1)).map_err(|_| timed_out())?;
        // The producer then closes when the writer is dropped, and no later.
        drop(thread.join());
        sent
    }

    /// The refusal that made the transaction fail, if one did.
    pub fn refusal(&self) -> Option<Refusal> {
        self.producer.context().refusal()
    }

    /// Our error for any other failure. Its outcome is unknown until the next writer has read the mark.
    pub fn failure(&self, error: KafkaError, mark: Mark) -> Error {
        // The broker also fences a producer whose transaction has timed out. Only the mark tells the two apart.
        if let Some((Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch, _)) =
            self.producer.client().fatal_error()
            && let Ok(Some(found)) = self.marks.read()
            && found.log_id == mark.log_id
            && found.epoch > mark.epoch
        {
            return fenced(self.topic());
        }
        let context = self.producer.context();
        context
            .failure(&format!("write to topic `{}`", self.topic()), &context.undelivered().unwrap_or(error))
    }
}

fn start_producer(settings: &Settings, id: &str, sizes: Sizes) -> Result<BaseProducer<Context>, Error> {
    let own_batch_bytes =
        settings.get("batch.size").and_then(|bytes| bytes.parse().ok()).unwrap_or(BATCH_BYTES);
    let settings = settings
        .with("batch.size", own_batch_bytes.min(sizes.batch).max(1))
        .with("message.max.bytes", sizes.message.clamp(MESSAGE_BYTES.0, MESSAGE_BYTES.1));
    let producer: BaseProducer<Context> = client::create(
        &settings,
        &[
            ("transactional.id", id),
            ("partitioner", "murmur2_random"),
            // A transaction that follows another at once is told to try again, and would wait 100 ms.
            ("retry.backoff.ms", "10"),
        ],
    )?;
    let started = producer.init_transactions(REQUEST_TIMEOUT);
    started.map_err(|error| producer.context().failure(&format!("start transactions as `{id}`"), &error))?;
    Ok(producer)
}
