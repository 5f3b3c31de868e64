//! How far the partitions of one source of times have got.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::spout::PartitionStatus;

/// What a worker tells every worker at the end of a batch. Partitions are named `spout/partition`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum ProgressUpdate {
    /// The latest time among some tuples of a partition.
    Seen(Text, i64),
    Status(Text, PartitionStatus),
    /// The processing time, and whether any tuple got it.
    Clock(i64, bool),
    /// How far one worker's share of an earlier state has got with its results.
    Results(Frontier),
    /// One worker can close no window beyond this time in this batch.
    Limit(i64),
}

/// What the watermark of a state's results follows from.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Frontier {
    /// No result with an earlier time is to come.
    pub time: i64,
    /// It goes on with the clock, without any input.
    pub moving: bool,
    /// Otherwise its input is idle or has ended, and it has nothing waiting.
    pub holds: bool,
    /// The latest time that a result can have so far.
    pub latest: Option<i64>,
    /// It has given its last result.
    pub ended: bool,
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WatermarkStrategy {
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
    #[serde(serialize_with = "without_resting")]
    partitions: BTreeMap<Text, Partition>,
    /// The clock when any partition was last heard, even one that has ended since.
    heard: i64,
    /// Idle partitions are left out of `partitions` as it is saved.
    some_idle: bool,
    #[serde(skip)]
    clock: Option<i64>,
    #[serde(skip)]
    started: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Partition {
    latest: Option<i64>,
    /// The clock when it last gave a tuple, or had some waiting; [`IDLE`] once that is too long ago.
    heard: i64,
    behind: bool,
    /// Its spout reports statuses.
    reported: bool,
}

const IDLE: i64 = i64::MIN;

impl Partition {
    fn idle_at(&self, idle_after: Option<i64>) -> Option<i64> {
        idle_after.map(|after| self.heard.saturating_add(after))
    }

    fn is_idle(&self, idle_after: Option<i64>, clock: i64) -> bool {
        self.idle_at(idle_after).is_some_and(|at| at <= clock)
    }
}

/// A folder can hold very many files that wait their turn or lie idle, and the spout names them again at every start.
fn without_resting<S: serde::Serializer>(all: &BTreeMap<Text, Partition>, out: S) -> Result<S::Ok, S::Error> {
    let is_unread = |partition: &Partition| partition.behind && partition.latest.is_none();
    let is_resting =
        |partition: &Partition| is_unread(partition) || partition.reported && partition.heard == IDLE;
    out.collect_map(all.iter().filter(|(_, partition)| !is_resting(partition)))
}

impl Progress {
    /// Takes all of one batch's updates.
    pub fn learn(&mut self, updates: Vec<ProgressUpdate>, idle_after: Option<i64>, clock: i64) {
        let mut statuses = Vec::new();
        let new = || Partition { heard: clock, ..Partition::default() };
        for update in updates {
            match update {
                ProgressUpdate::Seen(name, time) => {
                    let partition = self.partitions.entry(name).or_insert_with(new);
                    partition.latest = partition.latest.max(Some(time));
                    partition.heard = clock;
                    self.latest = self.latest.max(Some(time));
                    self.heard = clock;
                }
                ProgressUpdate::Status(name, status) => statuses.push((name, status)),
                ProgressUpdate::Clock(now, used) => {
                    self.clock = Some(now);
                    self.latest = self.latest.max(used.then_some(now));
                }
                ProgressUpdate::Results(_) | ProgressUpdate::Limit(_) => {}
            }
        }
        let restarted = !std::mem::replace(&mut self.started, true);
        if restarted {
            // A spout reports every partition when it opens, so the others have gone meanwhile.
            let present: BTreeSet<&Text> = statuses.iter().map(|(name, _)| name).collect();
            self.partitions.retain(|name, partition| !partition.reported || present.contains(name));
        }
        // A status is as of the batch's end, so it comes last.
        for (name, status) in statuses {
            if status == PartitionStatus::Ended {
                self.partitions.remove(&name);
            } else {
                let heard = if restarted && self.some_idle { IDLE } else { clock };
                let partition = self.partitions.entry(name).or_insert(Partition { heard, ..new() });
                partition.behind = status == PartitionStatus::Behind;
                partition.reported = true;
            }
        }
        self.age(idle_after, clock);
    }

    fn age(&mut self, idle_after: Option<i64>, clock: i64) {
        self.some_idle = false;
        for partition in self.partitions.values_mut() {
            if partition.behind || partition.heard == clock {
                partition.heard = clock;
                self.heard = clock;
            } else if partition.is_idle(idle_after, clock) {
                partition.latest = None;
                partition.heard = IDLE;
                self.some_idle = true;
            }
        }
    }

    /// The partition that is furthest back and not idle: its latest time, its name, and whether it has unread input.
    pub fn slowest(&self) -> Option<(Option<i64>, &Text, bool)> {
        let active = self.partitions.iter().filter(|(_, partition)| partition.heard != IDLE);
        active.map(|(name, partition)| (partition.latest, name, partition.behind)).min()
    }

    pub fn idle(&self) -> impl Iterator<Item = &Text> {
        self.partitions.iter().filter(|(_, partition)| partition.heard == IDLE).map(|(name, _)| name)
    }

    pub fn vote(
        &self,
        WatermarkStrategy { lateness, idle_after, .. }: WatermarkStrategy,
        clock: i64,
    ) -> Vote {
        if let Some(time) = self.clock {
            return Vote { holds: Some(Reached { time, moving: true }), ..Vote::default() };
        }
        let active = || self.partitions.values().filter(|partition| !partition.is_idle(idle_after, clock));
        let slowest =
            active().map(|partition| partition.latest.map_or(i64::MIN, |time| time - lateness)).min();
        // While every partition is idle, event time is taken to pass as the clock does.
        let quiet_for = (!self.partitions.is_empty()).then_some(clock - self.heard);
        let allows = self.latest.map(|latest| Reached {
            time: latest - lateness + quiet_for.unwrap_or(0),
            moving: quiet_for.is_some(),
        });
        Vote {
            holds: slowest.map(|time| Reached { time, moving: false }),
            allows,
            review_at: active().filter_map(|partition| partition.idle_at(idle_after)).min(),
        }
    }
}
