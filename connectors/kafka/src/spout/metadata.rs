use std::ops::Range;

use leister_core::Error;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::client::{Consumer, REQUEST_TIMEOUT, describe, leader_epochs};

/// What a topic held at one moment.
#[derive(Debug)]
pub(super) struct TopicMetadata {
    pub id: Option<String>,
    /// The offsets of each partition, up to its first open transaction.
    pub held: Vec<Range<i64>>,
    /// For each partition, the epoch of the leader that gave its end.
    pub leader_epochs: Vec<Option<i32>>,
}

/// A leader's answer about one partition.
pub(super) struct ListedOffset {
    pub offset: Option<i64>,
    leader_epoch: Option<i32>,
}

impl TopicMetadata {
    /// `None` means that the topic does not exist.
    pub fn fetch(consumer: &Consumer, topic: &str) -> Result<Option<Self>, Error> {
        let Some(found) = describe(consumer, topic)? else { return Ok(None) };
        let starts = offsets(consumer, topic, found.partitions, Offset::Beginning)?;
        let ends = offsets(consumer, topic, found.partitions, Offset::End)?;
        let held: Option<_> =
            starts.iter().zip(&ends).map(|(start, end)| Some(start.offset?..end.offset?)).collect();
        let held =
            held.ok_or_else(|| failure(consumer, topic, &KafkaError::Global(Code::OffsetNotAvailable)))?;
        let leader_epochs = ends.iter().map(|end| end.leader_epoch).collect();
        Ok(Some(Self { id: found.id, held, leader_epochs }))
    }
}

/// For each partition, its first offset, its last, or the first at a time given as an offset, if there is one.
pub(super) fn offsets(
    consumer: &Consumer,
    topic: &str,
    partitions: usize,
    wanted: Offset,
) -> Result<Vec<ListedOffset>, Error> {
    let ask = || -> KafkaResult<_> {
        let mut list = TopicPartitionList::new();
        (0..).take(partitions).try_for_each(|index| list.add_partition_offset(topic, index, wanted))?;
        let list = consumer.offsets_for_times(list, REQUEST_TIMEOUT)?;
        let epochs = leader_epochs(&list);
        let mut answers: Vec<_> = list.elements().into_iter().zip(epochs).collect();
        answers.sort_by_key(|(answer, _)| answer.partition());
        let listed = answers.into_iter().map(|(answer, leader_epoch)| {
            answer.error().map(|()| ListedOffset { offset: number(answer.offset()), leader_epoch })
        });
        listed.collect()
    };
    // A partition that is new, or is changing hands, has no leader for a moment.
    let mut answer = ask();
    for _ in 0..20 {
        match answer.as_ref().err().and_then(KafkaError::rdkafka_error_code) {
            None | Some(Code::OperationTimedOut | Code::AllBrokersDown) => break,
            Some(_) => std::thread::sleep(REQUEST_TIMEOUT / 200),
        }
        answer = ask();
    }
    answer.map_err(|error| failure(consumer, topic, &error))
}

fn number(offset: Offset) -> Option<i64> {
    offset.to_raw().filter(|offset| *offset >= 0)
}

fn failure(consumer: &Consumer, topic: &str, error: &KafkaError) -> Error {
    consumer.context().failure(&format!("list the offsets of topic `{topic}`"), error)
}
