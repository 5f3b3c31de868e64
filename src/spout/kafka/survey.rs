use std::ops::Range;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::Error;
use crate::kafka::{Consumer, PATIENCE, describe};

/// What a topic held at one moment.
#[derive(Debug)]
pub(super) struct Survey {
    pub id: Option<String>,
    /// The offsets of each partition, up to its first open transaction.
    pub held: Vec<Range<i64>>,
}

impl Survey {
    /// `None` means that the topic does not exist.
    pub fn take(consumer: &Consumer, topic: &str) -> Result<Option<Self>, Error> {
        let Some(found) = describe(consumer, topic)? else { return Ok(None) };
        let starts = offsets(consumer, topic, found.partitions, Offset::Beginning)?;
        let ends = offsets(consumer, topic, found.partitions, Offset::End)?;
        let held: Option<_> = starts.into_iter().zip(ends).map(|(start, end)| Some(start?..end?)).collect();
        let held =
            held.ok_or_else(|| failure(consumer, topic, &KafkaError::Global(Code::OffsetNotAvailable)))?;
        Ok(Some(Self { id: found.id, held }))
    }
}

/// For each partition, its first offset, its last, or the first at a time given as an offset, if there is one.
pub(super) fn offsets(
    consumer: &Consumer,
    topic: &str,
    partitions: usize,
    wanted: Offset,
) -> Result<Vec<Option<i64>>, Error> {
    let ask = || -> KafkaResult<_> {
        let mut list = TopicPartitionList::new();
        (0..).take(partitions).try_for_each(|index| list.add_partition_offset(topic, index, wanted))?;
        let list = consumer.offsets_for_times(list, PATIENCE)?;
        let mut answers = list.elements();
        answers.sort_by_key(|answer| answer.partition());
        answers.iter().map(|answer| answer.error().map(|()| number(answer.offset()))).collect()
    };
    // A partition that is new, or is changing hands, has no leader for a moment.
    let mut answer = ask();
    for _ in 0..20 {
        match answer.as_ref().err().and_then(KafkaError::rdkafka_error_code) {
            None | Some(Code::OperationTimedOut | Code::AllBrokersDown) => break,
            Some(_) => std::thread::sleep(PATIENCE / 200),
        }
        answer = ask();
    }
    answer.map_err(|error| failure(consumer, topic, &error))
}

pub(super) fn number(offset: Offset) -> Option<i64> {
    offset.to_raw().filter(|offset| *offset >= 0)
}

fn failure(consumer: &Consumer, topic: &str, error: &KafkaError) -> Error {
    consumer.context().failure(&format!("list the offsets of topic `{topic}`"), error)
}
