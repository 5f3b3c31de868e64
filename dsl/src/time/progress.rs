//! How far the partitions of one source of times have got.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::spout::PartitionStatus;

/// What a worker tells every worker at the end of a batch. Partitions are named `spout/partition`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum News {
    /// The latest time among some tuples of a partition.
    Seen(Text, i64),
    Status(Text, PartitionStatus),
    /// The processing time, and whether any tuple got it.
    Clock(i64, bool),
}

/// In milliseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Patience {
    pub lateness: i64,
    pub idle_after: Option<i64>,
    /// The end of the input is not the end of time.
    pub resumable: bool,
}

/// A time that a source has reached.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reached {
    pub time: i64,
    /// It goes on with the clock, without any input.
    pub moving: bool,
}

/// What a source has to say about the watermark.
#[derive(Default)]
pub(super) struct Vote {
    /// Tuples from this time on may still come.
    pub holds: Option<Reached>,
    /// Where the watermark may go if no source holds it.
    pub allows: Option<Reached>,
    /// When a partition could next turn idle.
    pub review_at: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The latest time of any tuple.
    pub latest: Option<i64>,
    /// Those that have not ended.
    #[serde(serialize_with = "without_unread")]
    partitions: BTreeMap<Text, Partition>,
    #[serde(skip)]
    clock: Option<i64>,
    #[serde(skip)]
    started: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Partition {
    latest: Option<i64>,
    /// The clock when it last gave a tuple, or had some waiting.
    heard: i64,
    behind: bool,
    /// Its spout reports statuses.
    reported: bool,
}

/// A folder can hold very many files that wait their turn, and the spout names them again at every start.
fn without_unread<S: serde::Serializer>(all: &BTreeMap<Text, Partition>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(all.iter().filter(|(_, partition)| partition.latest.is_some() || !partition.behind))
}

impl Progress {
    /// Takes all of one batch's news.
    pub fn learn(&mut self, news: Vec<News>, clock: i64) {
        let (mut statuses, new) = (Vec::new(), || Partition { heard: clock, ..Partition::default() });
        for news in news {
            match news {
                News::Seen(name, time) => {
                    let partition = self.partitions.entry(name).or_insert_with(new);
                    (partition.latest, partition.heard) = (partition.latest.max(Some(time)), clock);
                    self.latest = self.latest.max(Some(time));
                }
                News::Status(name, status) => statuses.push((name, status)),
                News::Clock(now, used) => {
                    self.clock = Some(now);
                    self.latest = self.latest.max(used.then_some(now));
                }
            }
        }
        if !std::mem::replace(&mut self.started, true) {
            // A spout reports every partition when it opens, so the others have gone meanwhile.
            let present: BTreeSet<&Text> = statuses.iter().map(|(name, _)| name).collect();
            self.partitions.retain(|name, partition| !partition.reported || present.contains(name));
        }
        // A status is as of the batch's end, so it comes last.
        for (name, status) in statuses {
            if status == PartitionStatus::Ended {
                self.partitions.remove(&name);
            } else {
                let partition = self.partitions.entry(name).or_insert_with(new);
                (partition.behind, partition.reported) = (status == PartitionStatus::Behind, true);
            }
        }
        self.partitions
            .values_mut()
            .filter(|partition| partition.behind)
            .for_each(|behind| behind.heard = clock);
    }

    pub fn vote(&self, Patience { lateness, idle_after, .. }: Patience, clock: i64) -> Vote {
        if let Some(time) = self.clock {
            return Vote { holds: Some(Reached { time, moving: true }), ..Vote::default() };
        }
        let idle_at = |partition: &Partition| idle_after.map(|after| partition.heard.saturating_add(after));
        let active =
            || self.partitions.values().filter(|partition| idle_at(partition).is_none_or(|at| clock < at));
        let slowest =
            active().map(|partition| partition.latest.map_or(i64::MIN, |time| time - lateness)).min();
        // While every partition is idle, event time is taken to pass as the clock does.
        let quiet_for = self.partitions.values().map(|partition| clock - partition.heard).min();
        let allows = self.latest.map(|latest| Reached {
            time: latest - lateness + quiet_for.unwrap_or(0),
            moving: quiet_for.is_some(),
        });
        Vote {
            holds: slowest.map(|time| Reached { time, moving: false }),
            allows,
            review_at: active().filter_map(idle_at).min(),
        }
    }
}
