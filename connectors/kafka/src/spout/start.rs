//! Decides where each partition is read from, and notices what has been lost.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use leister_core::spout::{Positions, StartAt};
use leister_core::{Error, ErrorKind};
use rdkafka::Offset;

use super::metadata::{TopicMetadata, offsets};
use super::partition::{Partition, Position, partition_name};
use super::source::Source;
use super::truncation;
use crate::client::Consumer;

/// The user's start options, and the offsets that they first resolved to, which a retry reuses.
#[derive(Debug, Default)]
pub(super) struct StartPolicy {
    pub start_at: StartAt,
    pub bounded: bool,
    pub skip_lost: bool,
    first_seen: HashMap<String, FirstSeen>,
}

#[derive(Debug)]
struct FirstSeen {
    id: Option<String>,
    /// For each partition, from the user's start to the end of the topic.
    ranges: Vec<Range<i64>>,
}

impl StartPolicy {
    /// This process's partitions of a topic, each at the position from which it is to be read.
    pub fn partitions(
        &mut self,
        source: &Source,
        topic: &str,
        saved: &Positions,
    ) -> Result<(TopicMetadata, Vec<Partition>), Error> {
        let metadata_client = &*source.metadata_client;
        let was_read = saved.iter().any(|(name, _)| name.rsplit_once('-').is_some_and(|(of, _)| of == topic));
        let Some(metadata) = TopicMetadata::fetch(metadata_client, topic)? else {
            let (kind, problem) = match was_read {
                true => (ErrorKind::Input, "has been deleted; take it out of the spout's topics"),
                false => (ErrorKind::Config, "does not exist; create it, or correct its name"),
            };
            return Err(Error::new(kind, format_args!("Kafka topic `{topic}` {problem}")));
        };
        if self.first_seen.get(topic).is_none_or(|first| first.id != metadata.id) {
            let start_at = if was_read || self.first_seen.contains_key(topic) {
                StartAt::Earliest
            } else {
                self.start_at
            };
            let ranges = ranges_from(start_at, metadata_client, topic, &metadata)?;
            self.first_seen.insert(topic.to_owned(), FirstSeen { id: metadata.id.clone(), ranges });
        }

        let owned = (0..).take(metadata.held.len()).filter(|index| source.owns(topic, *index));
        let saved = owned.map(|index| Ok((index, saved.get(&partition_name(topic, index))?)));
        let saved: Vec<(i32, Option<Position>)> = saved.collect::<Result<_, Error>>()?;
        let cuts = truncation::find(source, topic, &with_new_leaders(&saved, &metadata))?;

        let place = |(index, saved): (i32, Option<Position>)| {
            let name = partition_name(topic, index);
            let held = &metadata.held[index as usize];
            let first = self.first_seen[topic].ranges.get(index as usize);
            let offset = match &saved {
                Some(saved) => {
                    self.resume(topic, &name, saved, &metadata, held, cuts.get(&index).copied())?
                }
                None => first.map_or(held.start, |first| first.start.min(held.end).max(held.start)),
            };
            let stop = self.bounded.then(|| first.map_or(offset, |first| first.end.min(held.end)));
            // A leader that has not heard of its successor yet must not lower the epoch.
            let kept = saved.as_ref().filter(|saved| !saved.is_of_another_topic(&metadata.id));
            let leader_epoch =
                metadata.leader_epochs[index as usize].max(kept.and_then(|kept| kept.leader_epoch));
            let position = Position { offset, topic_id: metadata.id.clone(), leader_epoch, batch: None };
            Ok(Partition::new(index, name, position, saved.as_ref(), held.clone(), stop))
        };
        let partitions = saved.into_iter().map(place).collect::<Result<_, Error>>()?;
        Ok((metadata, partitions))
    }

    fn resume(
        &self,
        topic: &str,
        name: &str,
        saved: &Position,
        metadata: &TopicMetadata,
        held: &Range<i64>,
        cut: Option<i64>,
    ) -> Result<i64, Error> {
        let offset = saved.offset;
        if saved.is_of_another_topic(&metadata.id) {
            self.report_loss(&format!(
                "Kafka topic `{topic}` was deleted and created again, so its saved offsets mean nothing"
            ))?;
            Ok(held.start)
        } else if offset < held.start {
            let last = held.start - 1;
            self.report_loss(&format!(
                "Kafka partition `{name}` lost offsets {offset} to {last} before they were read"
            ))?;
            Ok(held.start)
        } else if let Some(end) = cut.or((offset > held.end).then_some(held.end)) {
            self.report_loss(&format!(
                "Kafka partition `{name}` was read up to offset {offset}, but has been cut back to {end}"
            ))?;
            Ok(end)
        } else {
            Ok(offset)
        }
    }

    /// An error, unless the user has accepted losses.
    pub fn report_loss(&self, loss: &str) -> Result<(), Error> {
        if self.skip_lost {
            tracing::warn!("{loss}; going on with what is left");
            return Ok(());
        }
        let message = format!("{loss}; to go on with what is left, use `KafkaSpout::skip_lost_offsets`");
        Err(Error::new(ErrorKind::Input, message))
    }
}

/// The positions that were saved under an earlier leader, and have records before them.
fn with_new_leaders<'a>(
    saved: &'a [(i32, Option<Position>)],
    metadata: &TopicMetadata,
) -> BTreeMap<i32, &'a Position> {
    let saved = saved.iter().filter_map(|(index, saved)| Some((*index, saved.as_ref()?)));
    saved
        .filter(|(index, saved)| {
            !saved.is_of_another_topic(&metadata.id)
                && saved.is_before_epoch(metadata.leader_epochs[*index as usize])
                && saved.offset > metadata.held[*index as usize].start
        })
        .collect()
}

fn ranges_from(
    start: StartAt,
    metadata_client: &Consumer,
    topic: &str,
    metadata: &TopicMetadata,
) -> Result<Vec<Range<i64>>, Error> {
    let count = metadata.held.len();
    let starts = match start {
        StartAt::Latest => vec![None; count],
        StartAt::Timestamp(time) => {
            let found = offsets(metadata_client, topic, count, Offset::Offset(time.as_millis().max(0)))?;
            found.into_iter().map(|found| found.offset).collect()
        }
        _ => return Ok(metadata.held.clone()),
    };
    Ok(starts
        .into_iter()
        .zip(&metadata.held)
        .map(|(start, held)| start.unwrap_or(held.end)..held.end)
        .collect())
}
