//! The sink's record of what it has published.
//!
//! The mark is the committed offset of partition 0 in a consumer group that is named like the transactional id.

use leister_core::{Error, ErrorKind, Txid};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use crate::client::{self, Consumer, REQUEST_TIMEOUT, Settings, describe};

/// Who writes to the topic, and how far they have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub log_id: u64,
    pub epoch: u64,
    /// The last commit that had rows and was sent whole, or 0.
    pub txid: Txid,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
}

/// A later commit, of which only the first rows have been sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Part {
    pub txid: Txid,
    pub rows: usize,
}

impl Mark {
    /// The last commit of which any row has been sent, or 0.
    pub fn last_begun(&self) -> Txid {
        self.part.map_or(self.txid, |part| part.txid)
    }
}

/// Reads the mark.
pub(super) struct MarkReader {
    consumer: Consumer,
    pub topic: String,
    pub id: String,
}

impl MarkReader {
    /// A `stable` reader waits for a transaction that is writing the mark to end.
    pub fn connect(settings: &Settings, topic: &str, id: &str, stable: bool) -> Result<Self, Error> {
        let isolation = if stable { "read_committed" } else { "read_uncommitted" };
        let consumer = client::create(
            settings,
            &[("group.id", id), ("enable.auto.commit", "false"), ("isolation.level", isolation)],
        )?;
        if describe(&consumer, topic)?.is_none() {
            let message = format!("Kafka topic `{topic}` does not exist; create it, or correct its name");
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(Self { consumer, topic: topic.to_owned(), id: id.to_owned() })
    }

    pub fn consumer(&self) -> &Consumer {
        &self.consumer
    }

    pub fn read(&self) -> Result<Option<Mark>, Error> {
        let fetch = || -> KafkaResult<_> {
            let mut list = TopicPartitionList::new();
            list.add_partition(&self.topic, 0);
            let list = self.consumer.committed_offsets(list, REQUEST_TIMEOUT)?;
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

pub(super) fn fenced(topic: &str) -> Error {
    Error::new(
        ErrorKind::Fenced,
        format_args!("a newer run has taken over the sink to Kafka topic `{topic}`"),
    )
}

#[cfg(test)]
mod tests {
    use super::{Mark, Part};

    #[test]
    fn a_mark_of_format_1_is_read_and_written() {
        let stored = r#"{"log_id":7,"epoch":2,"txid":9}"#;
        let mark = Mark { log_id: 7, epoch: 2, txid: 9, part: None };
        assert_eq!(serde_json::from_str::<Mark>(stored).unwrap(), mark);
        assert_eq!(serde_json::to_string(&mark).unwrap(), stored);
    }

    #[test]
    fn a_mark_within_a_commit_is_read_and_written() {
        let stored = r#"{"log_id":7,"epoch":2,"txid":9,"part":{"txid":11,"rows":500}}"#;
        let mark = Mark { log_id: 7, epoch: 2, txid: 9, part: Some(Part { txid: 11, rows: 500 }) };
        assert_eq!(serde_json::from_str::<Mark>(stored).unwrap(), mark);
        assert_eq!(serde_json::to_string(&mark).unwrap(), stored);
    }
}
