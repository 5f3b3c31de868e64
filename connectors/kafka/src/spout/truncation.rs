//! Finds where a new leader's log parts from the one that was read (KIP-320).
//!
//! librdkafka asks the leader that on a seek with a leader epoch, and moves back to the answer. So what a consumer
//! finds first after such a seek shows whether anything before the position is still to be read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use leister_core::Error;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::fetcher::is_transient;
use super::partition::Position;
use super::source::{Source, fetch_consumer};
use crate::client::{Consumer, REQUEST_TIMEOUT, set_leader_epochs};

const POLL: Duration = Duration::from_millis(100);

/// For each of these partitions that was cut back to before its position, the offset at which to go on.
pub(super) fn find(
    source: &Source,
    topic: &str,
    positions: &BTreeMap<i32, &Position>,
) -> Result<BTreeMap<i32, i64>, Error> {
    if positions.is_empty() {
        return Ok(BTreeMap::new());
    }
    // Without a rack the leader answers. A follower that is behind would seem to have been cut back.
    let settings = source.settings.with("client.rack", "");
    let consumer = fetch_consumer(&settings, &source.group, "latest")?;
    let mut found = seek(&consumer, topic, positions).map_err(|error| {
        consumer.context().failure(&format!("check topic `{topic}` after a change of leader"), &error)
    })?;
    found.retain(|index, offset| *offset < positions[index].offset);
    Ok(found)
}

fn seek(
    consumer: &Consumer,
    topic: &str,
    positions: &BTreeMap<i32, &Position>,
) -> KafkaResult<BTreeMap<i32, i64>> {
    let mut ends = TopicPartitionList::new();
    let mut saved = TopicPartitionList::new();
    for (index, position) in positions {
        ends.add_partition_offset(topic, *index, Offset::End)?;
        saved.add_partition_offset(topic, *index, Offset::Offset(position.offset))?;
    }
    set_leader_epochs(&mut saved, positions.values().map(|position| position.leader_epoch));

    // Only a partition that is being fetched can seek.
    consumer.assign(&ends)?;
    first_offsets(consumer, positions.keys().copied().collect(), |_| Ok(()))?;
    consumer
        .seek_partitions(saved, REQUEST_TIMEOUT)?
        .elements()
        .iter()
        .try_for_each(|sought| sought.error())?;
    first_offsets(consumer, positions.keys().copied().collect(), |index| {
        let mut done = TopicPartitionList::new();
        done.add_partition(topic, index);
        consumer.pause(&done)
    })
}

/// The offset of each partition's next record or, if it has none, of its end.
fn first_offsets(
    consumer: &Consumer,
    mut awaited: BTreeSet<i32>,
    on_found: impl Fn(i32) -> KafkaResult<()>,
) -> KafkaResult<BTreeMap<i32, i64>> {
    let mut found = BTreeMap::new();
    let mut deadline = Instant::now() + REQUEST_TIMEOUT;
    while !awaited.is_empty() {
        if Instant::now() >= deadline {
            return Err(KafkaError::MessageConsumption(Code::OperationTimedOut));
        }
        let (index, offset) = match consumer.poll(POLL) {
            None => continue,
            Some(Ok(record)) => (record.partition(), record.offset()),
            Some(Err(KafkaError::PartitionEOF(index))) => (index, consumer.context().end_reached()?),
            Some(Err(KafkaError::MessageConsumption(code))) if is_transient(code) => continue,
            Some(Err(error)) => return Err(error),
        };
        if awaited.remove(&index) {
            found.insert(index, offset);
            deadline = Instant::now() + REQUEST_TIMEOUT;
            on_found(index)?;
        }
    }
    Ok(found)
}
