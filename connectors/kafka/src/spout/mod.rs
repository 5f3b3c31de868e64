//! Reads Kafka topics. The batch log keeps the offsets; no consumer group assigns partitions.

mod fetcher;
mod lag;
mod metadata;
mod partition;
mod reader;
mod record;
mod source;
mod start;
mod truncation;
mod typed;
mod watcher;

use std::fmt;

use lag::KafkaLag;
pub use leister_core::spout::StartAt;
use leister_core::spout::{Batch, Committed, LagGauge, Next, Open, Positions, Spout};
use leister_core::{Error, ErrorKind, Guarantee};
use reader::Reader;
pub use record::{KafkaHeader, KafkaRecord};
use start::StartPolicy;
pub use typed::TypedKafkaSpout;

use crate::client::{Settings, check_topic_name};

/// Each topic has its own consumer, with threads and connections.
const MAX_TOPICS: usize = 256;

/// Reads the committed records of Kafka topics, including those of partitions that are added later.
///
/// ```
/// use leister::Guarantee;
/// use leister::spout::{KafkaSpout, Spout, StartAt};
///
/// let spout = KafkaSpout::new("broker-1:9093,broker-2:9093", ["rides", "drivers"])
///     .start_at(StartAt::Latest)
///     .property("security.protocol", "ssl");
/// assert_eq!(spout.guarantee(), Guarantee::Opaque);
/// assert_eq!(spout.transactional().guarantee(), Guarantee::Transactional);
/// ```
pub struct KafkaSpout {
    settings: Settings,
    topics: Vec<String>,
    group: Option<String>,
    transactional: bool,
    starts: StartPolicy,
    reader: Option<Reader>,
    lag: KafkaLag,
}

impl KafkaSpout {
    /// An opaque spout that starts at the earliest records and never ends. `brokers` is `host:port,host:port`.
    pub fn new(brokers: impl Into<String>, topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut topics: Vec<String> = topics.into_iter().map(Into::into).collect();
        topics.sort();
        topics.dedup();
        let settings = Settings::new(brokers.into());
        Self {
            settings,
            topics,
            group: None,
            transactional: false,
            starts: StartPolicy::default(),
            reader: None,
            lag: KafkaLag::default(),
        }
    }

    /// Repeats a failed batch exactly, as a transactional state needs. If retention or compaction has removed
    /// any of its records since, the topology stops.
    #[must_use]
    pub fn transactional(mut self) -> Self {
        self.transactional = true;
        self
    }

    /// Where to start in a topic for which the batch log has no offsets.
    #[must_use]
    pub fn start_at(mut self, start: StartAt) -> Self {
        self.starts.start_at = start;
        self
    }

    /// Ends at the records that were committed when the topology started.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.starts.bounded = true;
        self
    }

    /// The consumer group that committed offsets are copied to, for tools that show lag. They are never read
    /// back. The default is `leister.<topology>.<spout>`.
    #[must_use]
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.group = Some(group.into());
        self
    }

    /// Goes on with what is left when unread records are gone, a partition has been cut back, or a topic has been
    /// created again. Without this the topology stops, and names what was lost.
    #[must_use]
    pub fn skip_lost_offsets(mut self) -> Self {
        self.starts.skip_lost = true;
        self
    }

    /// Sets a property of librdkafka's, such as `security.protocol` or `sasl.password`.
    #[must_use]
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.set(name.into(), value.into());
        self
    }

    fn opened(&mut self) -> Result<(&mut Reader, &mut StartPolicy), Error> {
        let closed = || Error::new(ErrorKind::Stopped, "the Kafka spout is not open");
        Ok((self.reader.as_mut().ok_or_else(closed)?, &mut self.starts))
    }
}

impl Spout for KafkaSpout {
    type Item = KafkaRecord;

    fn guarantee(&self) -> Guarantee {
        if self.transactional { Guarantee::Transactional } else { Guarantee::Opaque }
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        (!self.starts.bounded).then(|| Box::new(self.lag.clone()) as _)
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.reader = None;
        if !(1..=MAX_TOPICS).contains(&self.topics.len()) {
            let message = format!("a Kafka spout reads 1 to {MAX_TOPICS} topics, not {}", self.topics.len());
            return Err(Error::new(ErrorKind::Config, message).into());
        }
        self.topics.iter().try_for_each(|topic| check_topic_name(topic))?;
        let group =
            self.group.clone().unwrap_or_else(|| format!("leister.{}.{}", context.topology, context.name));
        self.reader =
            Some(Reader::open(&self.settings, group, &self.topics, &mut self.starts, &self.lag, context)?);
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<KafkaRecord>) -> anyhow::Result<Next> {
        let (reader, starts) = self.opened()?;
        reader.next_batch(starts, None, batch, &mut record::piece)
    }

    /// Where any other start lay is not stored.
    fn can_reread(&self) -> bool {
        self.starts.start_at == StartAt::Earliest
    }

    fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<KafkaRecord>) -> anyhow::Result<Next> {
        let (reader, starts) = self.opened()?;
        reader.next_batch(starts, Some(end), batch, &mut record::piece)
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<KafkaRecord>) -> anyhow::Result<()> {
        let (reader, starts) = self.opened()?;
        reader.repeat_batch(starts, end, batch, &mut record::piece)
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        if let Some(reader) = &mut self.reader {
            reader.committed(context.txid);
        }
        Ok(())
    }
}

impl fmt::Debug for KafkaSpout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut spout = f.debug_struct("KafkaSpout");
        spout.field("settings", &self.settings).field("topics", &self.topics).finish_non_exhaustive()
    }
}
