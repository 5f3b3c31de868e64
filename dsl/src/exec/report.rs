use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::observed::Observed;
use super::times::PartitionTime;
use crate::ids::SinkId;
use crate::shard::StateReport;
use crate::spout::Positions;
use crate::tuples::AnyValue;

/// What a batch left to be committed, from one worker or from several.
///
/// Rows and changes never leave their process, so serializing leaves them out.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub states: Vec<StateReport>,
    /// A `Vec` of rows for each sink.
    #[serde(skip)]
    pub rows: Vec<(SinkId, AnyValue)>,
    /// Small values, such as watermarks, that operators keep in the batch log.
    pub saved: Positions,
    /// The earliest clock reading at which an operator needs a batch, input or not.
    pub due: Option<i64>,
    /// Some of what was due has been left to the next batch, which must open even if there is no input.
    pub unfinished: bool,
    /// A durable view is not whole yet, so queries must wait.
    pub rebuilding: bool,
    pub times: Vec<PartitionTime>,
    pub rejected: u64,
    pub late: u64,
    /// About what the tuples between stages took, and the part of it that records fanned out to.
    pub sent_bytes: usize,
    pub fan_out_bytes: usize,
    /// Time spent in operators.
    pub busy: Duration,
    pub observed: Option<Box<Observed>>,
}

impl Report {
    pub(crate) fn observed(&mut self) -> &mut Observed {
        self.observed.get_or_insert_default()
    }

    pub fn wake_at(&mut self, due: i64) {
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    pub fn absorb(&mut self, mut other: Report) {
        self.states.append(&mut other.states);
        self.rows.append(&mut other.rows);
        self.saved.follow_with(&other.saved);
        if let Some(due) = other.due {
            self.wake_at(due);
        }
        self.unfinished |= other.unfinished;
        self.rebuilding |= other.rebuilding;
        self.times.append(&mut other.times);
        self.rejected += other.rejected;
        self.late += other.late;
        self.sent_bytes += other.sent_bytes;
        self.fan_out_bytes += other.fan_out_bytes;
        self.busy += other.busy;
        if let Some(observed) = other.observed {
            self.observed().absorb(*observed);
        }
    }
}
