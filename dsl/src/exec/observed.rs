//! What a worker notes during a batch for the metrics alone.

use serde::{Deserialize, Serialize};

use crate::ids::{NodeId, StateId};

/// How many tuples of a batch one stage describes, of those that it rejects and of those that are late.
const SET_ASIDE: usize = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Observed {
    pub watermarks: Vec<WatermarkReport>,
    /// With the node that tracks a watermark, a time at which its state has something due.
    pub dues: Vec<(NodeId, i64)>,
    pub set_aside: Vec<SetAsideReport>,
    /// Of each node that assigns event times, the pieces with the earliest ones.
    pub earliest: Vec<Earliest>,
    /// Sampled keys as JSON, each with the number of tuples that it stands for.
    pub keys: Vec<(StateId, Vec<(String, u64)>)>,
}

/// Where a state's watermark is, and why.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WatermarkReport {
    pub state: StateId,
    /// The node that tracks it.
    pub node: NodeId,
    pub time: Option<i64>,
    /// The latest time of any tuple.
    pub latest: Option<i64>,
    pub follows_clock: bool,
    /// A partition, or an earlier state.
    pub holder: Option<String>,
    /// The holder is a partition with nothing to read, far behind the others.
    pub holder_trails: bool,
    pub idle_count: u64,
    /// The first few.
    pub idle: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SetAsideReport {
    pub node: NodeId,
    /// Its time, if it was late.
    pub late: Option<i64>,
    pub cause: String,
    pub origin: Option<Origin>,
    pub text: Option<String>,
}

/// Some records in a row.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub source: String,
    pub first: u64,
    pub records: usize,
}

/// The earliest event time in a piece. A tuple turns out late only once its piece is gone, and is traced back by this.
#[derive(Clone, Serialize, Deserialize)]
pub struct Earliest {
    pub node: NodeId,
    pub time: i64,
    pub origin: Origin,
}

impl Observed {
    pub fn absorb(&mut self, mut other: Self) {
        self.watermarks.append(&mut other.watermarks);
        self.dues.append(&mut other.dues);
        self.set_aside.append(&mut other.set_aside);
        self.earliest.append(&mut other.earliest);
        self.keys.append(&mut other.keys);
    }

    /// Whether to describe the `count`th tuple that a stage sets aside.
    pub(crate) fn describes(count: u64) -> bool {
        count <= SET_ASIDE as u64
    }

    /// Keeps a piece if its time is among the earliest.
    pub(crate) fn note_earliest(&mut self, node: NodeId, time: i64, origin: &dyn Fn() -> Option<Origin>) {
        let own = || self.earliest.iter().enumerate().filter(|(_, piece)| piece.node == node);
        if own().count() >= SET_ASIDE {
            let later = own().max_by_key(|(_, piece)| piece.time).filter(|(_, piece)| time < piece.time);
            let Some((at, _)) = later else { return };
            self.earliest.swap_remove(at);
        }
        self.earliest.extend(origin().map(|origin| Earliest { node, time, origin }));
    }
}

pub(crate) fn shortened(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
