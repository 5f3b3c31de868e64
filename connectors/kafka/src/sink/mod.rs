//! Writes to a Kafka topic. A transaction cannot outlive its process, so rows wait in the outbox, and are sent
//! after the commit together with a mark that says so.

mod mark;
mod message;
mod router;
mod session;
mod topic_config;
mod writer;

use std::fmt;

use leister_core::sink::{Close, Delivery, Publish, Recover, Sink, Stage, Tick};
use leister_core::{Change, Error, ErrorKind, Txid};
use mark::{Mark, MarkReader};
pub use message::KafkaMessage;
use router::Router;
use serde::Serialize;
use session::Session;
use writer::Writer;

#[cfg(feature = "avro")]
use crate::avro::{Encoder, SchemaRegistry};
use crate::client::{Settings, check_topic_name};

type Encode<T> = fn(&KafkaSink<T>, T) -> anyhow::Result<KafkaMessage>;
type KeyOf<T> = Box<dyn Fn(&T) -> Vec<u8> + Send>;

/// Writes each commit's rows to a Kafka topic in a transaction. Consumers that set `isolation.level` to
/// `read_committed` see each row once.
///
/// ```
/// use leister::sink::{Delivery, KafkaSink, Sink};
///
/// let sink = KafkaSink::json("localhost:9092", "counts").key(|(word, _): &(String, u64)| word.clone());
/// assert_eq!(sink.delivery(), Delivery::ExactlyOnce);
/// ```
pub struct KafkaSink<T = KafkaMessage> {
    settings: Settings,
    topic: String,
    dead_letter_topic: Option<String>,
    transactional_id: Option<String>,
    resend_if_unsure: bool,
    encode: Encode<T>,
    #[cfg(feature = "avro")]
    avro: Option<Encoder>,
    key: Option<KeyOf<T>>,
    /// Only if the rows are changes.
    is_retraction: Option<fn(&T) -> bool>,
    session: Option<Session>,
}

impl KafkaSink {
    /// A sink for messages that you put together. `brokers` is `host:port,host:port`. The topic must exist.
    pub fn new(brokers: impl Into<String>, topic: impl Into<String>) -> Self {
        Self::encoding(brokers.into(), topic.into(), |_, message| Ok(message))
    }
}

impl<T: Serialize> KafkaSink<Change<T>> {
    /// A sink that keeps a compacted topic equal to a table with one row for each `key`. A commit sends each new row as
    /// a JSON value, and a tombstone for each key that loses its row and gets no other.
    ///
    /// ```
    /// use leister::sink::KafkaSink;
    ///
    /// let sink = KafkaSink::json_changes("localhost:9092", "counts", |(word, _): &(String, u64)| word.clone());
    /// ```
    pub fn json_changes<K: Into<Vec<u8>>>(
        brokers: impl Into<String>,
        topic: impl Into<String>,
        key: impl Fn(&T) -> K + Send + 'static,
    ) -> Self {
        let mut sink = Self::encoding(brokers.into(), topic.into(), |_, change| {
            Ok(KafkaMessage::new(serde_json::to_vec(change.row())?))
        });
        sink.is_retraction = Some(|change| matches!(change, Change::Retract(_)));
        sink.key(move |change| key(change.row()))
    }
}

impl<T> KafkaSink<T> {
    /// A sink that sends each row as a JSON value.
    pub fn json(brokers: impl Into<String>, topic: impl Into<String>) -> Self
    where
        T: Serialize,
    {
        Self::encoding(brokers.into(), topic.into(), |_, row| {
            Ok(KafkaMessage::new(serde_json::to_vec(&row)?))
        })
    }

    /// A sink that sends each row as an Avro record. It registers the schema under the subject `<topic>-value`.
    #[cfg(feature = "avro")]
    pub fn avro(
        brokers: impl Into<String>,
        topic: impl Into<String>,
        registry: SchemaRegistry,
        schema: leister_formats::Schema,
    ) -> Self
    where
        T: Serialize,
    {
        let sink = Self::encoding(brokers.into(), topic.into(), |sink, row| {
            sink.avro.as_ref().ok_or_else(not_connected)?.encode(&row).map(KafkaMessage::new)
        });
        Self { avro: Some(Encoder::new(registry, schema)), ..sink }
    }

    fn encoding(brokers: String, topic: String, encode: Encode<T>) -> Self {
        let settings = Settings::new(brokers);
        Self {
            settings,
            topic,
            dead_letter_topic: None,
            transactional_id: None,
            resend_if_unsure: false,
            encode,
            #[cfg(feature = "avro")]
            avro: None,
            key: None,
            is_retraction: None,
            session: None,
        }
    }

    /// Gives each row's message a key. Rows with equal keys keep their order.
    #[must_use]
    pub fn key<K: Into<Vec<u8>>>(mut self, key: impl Fn(&T) -> K + Send + 'static) -> Self {
        self.key = Some(Box::new(move |row| key(row).into()));
        self
    }

    /// For rows that are changes of another type. They are sent as by [`json_changes`](KafkaSink::json_changes).
    #[doc(hidden)]
    #[must_use]
    pub fn retracts_if(self, is_retraction: fn(&T) -> bool) -> Self {
        Self { is_retraction: Some(is_retraction), ..self }
    }

    /// Sends each message that the topic refuses to this topic instead, once. Without this the topology stops.
    ///
    /// The message keeps its key, value and headers, and gains the headers `leister.topic`, `leister.cause` and,
    /// if it had a time, `leister.timestamp`. The topic must exist, must not be compacted, and needs a
    /// `max.message.bytes` with room for what it is to take.
    #[must_use]
    pub fn dead_letter_topic(mut self, topic: impl Into<String>) -> Self {
        self.dead_letter_topic = Some(topic.into());
        self
    }

    /// Names the producer, and the consumer group in which the sink records what it has published. No other
    /// sink may use the name, and it must not change between runs. The default is `leister.<topology>.<sink>.<topic>`.
    #[must_use]
    pub fn transactional_id(mut self, id: impl Into<String>) -> Self {
        self.transactional_id = Some(id.into());
        self
    }

    /// Sends the last commit's rows, perhaps for the second time, if after a crash the brokers have forgotten
    /// whether they were published. Without this the topology refuses to start.
    #[must_use]
    pub fn resend_if_unsure(mut self) -> Self {
        self.resend_if_unsure = true;
        self
    }

    /// Sets a property of librdkafka's, such as `security.protocol` or `compression.type`.
    #[must_use]
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.set(name.into(), value.into());
        self
    }

    /// The mark, if it is this log's. One that forbids going on is an error.
    fn check(&self, mark: Option<Mark>, id: &str, context: &Recover<'_>) -> Result<Option<Mark>, Error> {
        let topic = &self.topic;
        let committed = context.committed.txid;
        let problem = match mark {
            None => return Ok(None),
            Some(mark) if mark.log_id != context.log_id && mark.last_begun() == 0 => return Ok(None),
            Some(mark) if mark.log_id != context.log_id => "the rows of another batch log".to_owned(),
            Some(mark) if mark.last_begun() > committed && !context.restored => {
                format!("batch {}, but the batch log has only committed {committed}", mark.last_begun())
            }
            Some(mark) if mark.epoch > context.epoch => return Err(mark::fenced(topic)),
            Some(mark) => return Ok(Some(mark)),
        };
        let message = format!(
            "Kafka topic `{topic}` has {problem}; restore the log that wrote to it or, to write on regardless, \
             delete consumer group `{id}`"
        );
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    fn send(&mut self, txid: Option<Txid>, outbox: &[u8]) -> anyhow::Result<()> {
        let messages: Vec<KafkaMessage> = match outbox {
            [] => Vec::new(),
            _ => rmp_serde::from_slice(outbox).map_err(|cause| {
                Error::new(
                    ErrorKind::Corrupt,
                    format_args!("the Kafka sink's outbox cannot be read: {cause}"),
                )
            })?,
        };
        // A failure leaves no session, since only a recovery can tell what became of the transaction.
        let mut session = self.session.take().ok_or_else(not_connected)?;
        session.send(txid, &messages)?;
        self.session = Some(session);
        Ok(())
    }
}

fn not_connected() -> Error {
    Error::new(ErrorKind::Unavailable, "the Kafka sink is not connected")
}

impl<T: 'static> Sink<T> for KafkaSink<T> {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.session = None;
        let topic = &self.topic;
        let txid = context.committed.txid;
        check_topic_name(topic)?;
        #[cfg(feature = "avro")]
        self.avro.iter_mut().try_for_each(|avro| avro.register(topic))?;
        let default_id = || format!("leister.{}.{}.{topic}", context.topology, context.name);
        let id = self.transactional_id.clone().unwrap_or_else(default_id);

        // Taking over fences the current writer, so check first. The mark can change until then, so check again.
        let marks = MarkReader::connect(&self.settings, topic, &id, false)?;
        let router =
            Router::connect(&self.settings, marks.consumer(), topic, self.dead_letter_topic.as_deref())?;
        self.check(marks.read()?, &id, context)?;
        let (writer, found) = Writer::take_over(&self.settings, topic, &id, router.sizes())?;
        let found = self.check(found, &id, context)?;
        if found.is_none() && !context.outbox.is_empty() && !self.resend_if_unsure && !context.restored {
            let message = format!(
                "Kafka consumer group `{id}` has expired or been deleted, so it is unknown whether batch {txid} \
                 reached topic `{topic}`; to send it, perhaps again, use `KafkaSink::resend_if_unsure`"
            );
            return Err(Error::new(ErrorKind::Mismatch, message).into());
        }

        let mut mark = Mark { log_id: context.log_id, epoch: context.epoch, ..found.unwrap_or_default() };
        if mark.last_begun() > txid {
            let (name, first, last) = (context.name, txid + 1, mark.last_begun());
            tracing::warn!(
                "sink `{name}` repeats the rows of batches {first} to {last}, in Kafka topic `{topic}`"
            );
            mark = Mark { txid, part: None, ..mark };
        }
        self.session = Some(Session::new(writer, router, mark));
        match mark.txid < txid && !context.outbox.is_empty() {
            true => self.send(Some(txid), context.outbox),
            false => self.send(None, &[]),
        }
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let refuse = |violation: String| {
            Error::new(
                ErrorKind::Input,
                format_args!("a row cannot go to Kafka topic `{}`: {violation}", self.topic),
            )
        };
        let mut messages = Vec::with_capacity(rows.len());
        let mut changes = Vec::new();
        for row in rows {
            let is_retraction = self.is_retraction.map(|is_retraction| is_retraction(&row));
            let key = self.key.as_ref().map(|key| key(&row));
            let message = (self.encode)(self, row).map_err(|cause| refuse(cause.to_string()))?;
            let message = key.into_iter().fold(message, KafkaMessage::key);
            match is_retraction {
                None => messages.push(message),
                Some(true) => changes.push(Change::Retract(message)),
                Some(false) => changes.push(Change::Insert(message)),
            }
        }
        messages.extend(message::upserts(changes));
        if messages.is_empty() {
            return Ok(());
        }
        // Once it has committed, a message that Kafka refuses would hold up every later one.
        let violation = match &mut self.session {
            Some(session) => session.router.find_violation(&messages)?,
            None => None,
        };
        if let Some(violation) = violation {
            return Err(refuse(violation).into());
        }
        Ok(rmp_serde::encode::write_named(&mut context.outbox, &messages)?)
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        match context.outbox {
            [] => self.tick(&Tick::default()),
            outbox => self.send(Some(context.id.txid), outbox),
        }
    }

    fn tick(&mut self, _: &Tick) -> anyhow::Result<()> {
        match &self.session {
            Some(session) if session.mark_is_old() => self.send(None, &[]),
            _ => Ok(()),
        }
    }

    fn wants_ticks(&self) -> bool {
        true
    }

    fn close(&mut self, _: &Close) -> anyhow::Result<()> {
        self.session = None;
        Ok(())
    }
}

impl<T> fmt::Debug for KafkaSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sink = f.debug_struct("KafkaSink");
        sink.field("settings", &self.settings).field("topic", &self.topic).finish_non_exhaustive()
    }
}
