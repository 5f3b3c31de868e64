//! What a topic takes, by its settings.

use leister_core::Error;
use rdkafka::admin::{AdminClient, AdminOptions, ConfigResource, ResourceSpecifier};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::KafkaMessage;
use crate::client::{Context, REQUEST_TIMEOUT};

/// The header of a record batch, which counts against the topic's limit.
const BATCH_HEADER: usize = 61;

/// The default allows every message. It stands for a topic whose settings cannot be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct TopicConfig {
    pub max_bytes: Option<usize>,
    pub is_compacted: bool,
    ahead: Option<TimeLimit>,
    behind: Option<TimeLimit>,
}

/// How far a message's time may be from the broker's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct TimeLimit {
    setting: &'static str,
    millis: i64,
}

impl TopicConfig {
    pub fn read(admin: &AdminClient<Context>, topic: &str) -> Result<Self, Error> {
        let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
        match pollster::block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options)) {
            // A user without the right gets an empty list of settings.
            Ok(found) => Ok(found.iter().flatten().next().map(Self::from_settings).unwrap_or_default()),
            Err(error) => match error.rdkafka_error_code() {
                Some(Code::OperationTimedOut | Code::BrokerTransportFailure | Code::AllBrokersDown) => {
                    Err(admin
                        .inner()
                        .context()
                        .failure(&format!("read the settings of topic `{topic}`"), &error))
                }
                _ => Ok(Self::default()),
            },
        }
    }

    fn from_settings(settings: &ConfigResource) -> Self {
        let get = |name: &str| settings.get(name)?.value.as_deref();
        let keeps_times = get("message.timestamp.type") != Some("LogAppendTime");
        // Brokers before 3.6 have one setting for both directions.
        let time_limit = |setting: &'static str| {
            let limits = [setting, "message.timestamp.difference.max.ms"].into_iter();
            let mut limits =
                limits.filter_map(|setting| Some(TimeLimit { setting, millis: get(setting)?.parse().ok()? }));
            limits.find(|limit| keeps_times && limit.millis < i64::MAX)
        };
        Self {
            max_bytes: get("max.message.bytes").and_then(|bytes| bytes.parse().ok()),
            is_compacted: get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            ahead: time_limit("message.timestamp.after.max.ms"),
            behind: time_limit("message.timestamp.before.max.ms"),
        }
    }

    /// Why the topic would refuse a message at the time `now`. The limit on size holds after compression, so for
    /// a message that is to be compressed only the broker can tell.
    pub fn violation(&self, message: &KafkaMessage, is_compressed: bool, now: i64) -> Option<String> {
        let size = BATCH_HEADER + message.record_size();
        if let Some(limit) = self.max_bytes.filter(|limit| size > *limit && !is_compressed) {
            return Some(format!("it takes {size} bytes, and the topic's `max.message.bytes` is {limit}"));
        }
        if self.is_compacted && !message.has_key() {
            return Some("it has no key, and the topic is compacted".to_owned());
        }
        let lead = message.millis()?.saturating_sub(now);
        let (limit, side) = if lead > 0 { (self.ahead?, "future") } else { (self.behind?, "past") };
        let distance = lead.saturating_abs();
        let TimeLimit { setting, millis } = limit;
        (distance > millis).then(|| {
            format!("its time is {distance} ms in the {side}, and the topic's `{setting}` is {millis}")
        })
    }
}
