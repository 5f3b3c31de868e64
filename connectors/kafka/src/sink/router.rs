//! Decides whether a message goes to the sink's topic, to its dead-letter topic, or nowhere.

use std::borrow::Cow;
use std::time::{Duration, Instant, SystemTime};

use leister_core::{Error, ErrorKind};
use rdkafka::admin::AdminClient;
use rdkafka::util::millis_to_epoch;

use super::KafkaMessage;
use super::topic_config::TopicConfig;
use crate::client::{self, Consumer, Context, Settings, check_topic_name, describe_with_rights};

/// librdkafka's default for `message.max.bytes`.
const MAX_MESSAGE_BYTES: usize = 1_000_000;

/// How long a topic's settings are trusted while no message breaks them.
const CONFIG_LIFETIME: Duration = Duration::from_secs(60);

pub(super) struct Router {
    admin: AdminClient<Context>,
    main: Destination,
    dead: Option<Destination>,
    read_at: Instant,
    /// The sink's own limit, `message.max.bytes`.
    max_bytes: usize,
    /// Lowered when a broker finds a record batch too large.
    batch_bytes: usize,
    is_compressed: bool,
}

struct Destination {
    topic: String,
    config: TopicConfig,
}

/// A message as it is sent.
pub(super) struct Routed<'a> {
    pub topic: &'a str,
    pub message: Cow<'a, KafkaMessage>,
    /// Why it is a dead letter, if it is one.
    pub cause: Option<String>,
}

/// The limits for a producer, in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sizes {
    /// A topic's limit holds for each record batch, however small its messages.
    pub batch: usize,
    /// The largest message that can be routed.
    pub message: usize,
}

/// What brokers have cause against one message.
#[derive(Default)]
pub(super) struct Rejection {
    pub in_topic: Option<String>,
    pub as_dead_letter: Option<String>,
}

pub(super) fn now() -> i64 {
    millis_to_epoch(SystemTime::now())
}

impl Router {
    pub fn connect(
        settings: &Settings,
        consumer: &Consumer,
        topic: &str,
        dead: Option<&str>,
    ) -> Result<Self, Error> {
        if dead == Some(topic) {
            return Err(topic_error(topic, "is the sink's own; give `dead_letter_topic` another"));
        }
        let destination = |topic: &str| {
            check_topic_name(topic)?;
            match describe_with_rights(consumer, topic)? {
                None => Err(topic_error(topic, "does not exist; create it, or correct its name")),
                Some(found) if found.is_write_denied => {
                    Err(topic_error(topic, "may not be written by this user; grant the right Write"))
                }
                Some(_) => Ok(Destination { topic: topic.to_owned(), config: TopicConfig::default() }),
            }
        };
        let max_bytes = settings.get("message.max.bytes").and_then(|bytes| bytes.parse().ok());
        let mut codecs =
            ["compression.type", "compression.codec"].into_iter().filter_map(|name| settings.get(name));
        let mut router = Self {
            main: destination(topic)?,
            dead: dead.map(destination).transpose()?,
            admin: client::create(settings, &[])?,
            read_at: Instant::now(),
            max_bytes: max_bytes.unwrap_or(MAX_MESSAGE_BYTES),
            batch_bytes: usize::MAX,
            is_compressed: codecs.any(|codec| !["none", "inherit"].contains(&codec)),
        };
        router.refresh()?;
        if router.main.config == TopicConfig::default() {
            tracing::warn!(
                "cannot read the settings of Kafka topic `{topic}`, so a row that it refuses is found only after \
                 its commit; grant the right DescribeConfigs"
            );
        }
        Ok(router)
    }

    /// Reads the topics' settings again. Returns whether they have changed.
    pub fn refresh(&mut self) -> Result<bool, Error> {
        let mut changed = false;
        for destination in [&mut self.main].into_iter().chain(&mut self.dead) {
            let config = TopicConfig::read(&self.admin, &destination.topic)?;
            changed |= config != destination.config;
            destination.config = config;
        }
        self.read_at = Instant::now();
        match self.dead.as_ref().filter(|dead| dead.config.is_compacted) {
            Some(dead) => {
                Err(topic_error(&dead.topic, "is compacted, so it would lose dead letters; use another"))
            }
            None => Ok(changed),
        }
    }

    pub fn sizes(&self) -> Sizes {
        let dead = self.dead.as_ref().and_then(|dead| dead.config.max_bytes);
        let limits = [self.main.config.max_bytes, dead].into_iter().flatten();
        Sizes {
            batch: limits.fold(self.max_bytes.min(self.batch_bytes), usize::min),
            message: self.max_bytes.max(dead.unwrap_or(0)),
        }
    }

    pub fn limit_batches(&mut self, bytes: usize) {
        self.batch_bytes = self.batch_bytes.min(bytes);
    }

    /// Why one of the messages has nowhere to go. Settings are read again before any is refused.
    pub fn find_violation(&mut self, messages: &[KafkaMessage]) -> Result<Option<String>, Error> {
        let now = now();
        let all_fit = |router: &Self| messages.iter().all(|message| router.violation(message, now).is_none());
        if self.read_at.elapsed() < CONFIG_LIFETIME && all_fit(self) {
            return Ok(None);
        }
        self.refresh()?;
        Ok(messages.iter().find_map(|message| self.route(message, None, now).err()))
    }

    /// The error says why the message has nowhere to go, and what to do.
    pub fn route<'a>(
        &'a self,
        message: &'a KafkaMessage,
        rejection: Option<&Rejection>,
        now: i64,
    ) -> Result<Routed<'a>, String> {
        let topic = &*self.main.topic;
        let Some(cause) = self.violation(message, now).or_else(|| rejection?.in_topic.clone()) else {
            return Ok(Routed { topic, message: Cow::Borrowed(message), cause: None });
        };
        let Some(dead) = &self.dead else {
            return Err(format!(
                "{cause}; change that, or set such rows aside with `KafkaSink::dead_letter_topic`"
            ));
        };
        let letter = message.dead_letter(topic, &cause);
        let violation = dead.config.violation(&letter, self.is_compressed, now);
        let violation = violation.or_else(|| too_large(&letter, self.sizes().message));
        match violation.or_else(|| rejection?.as_dead_letter.clone()) {
            None => Ok(Routed { topic: &dead.topic, message: Cow::Owned(letter), cause: Some(cause) }),
            Some(violation) => Err(format!(
                "{cause}. Nor can it go to the dead-letter topic `{}`: {violation}; change either",
                dead.topic
            )),
        }
    }

    fn violation(&self, message: &KafkaMessage, now: i64) -> Option<String> {
        if let Some(millis) = message.millis().filter(|millis| *millis <= 0) {
            return Some(format!("its timestamp is {millis}, which is not after the start of 1970"));
        }
        self.main
            .config
            .violation(message, self.is_compressed, now)
            .or_else(|| too_large(message, self.max_bytes))
    }
}

fn too_large(message: &KafkaMessage, limit: usize) -> Option<String> {
    let size = message.framed_size();
    (size > limit)
        .then(|| format!("it takes {size} bytes, and the sink's property `message.max.bytes` is {limit}"))
}

fn topic_error(topic: &str, problem: &str) -> Error {
    Error::new(ErrorKind::Config, format_args!("Kafka topic `{topic}` {problem}"))
}
