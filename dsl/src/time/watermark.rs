//! The watermark of one state or sink. Every worker works out the same one from the same updates, and the first saves
//! it in the batch log, under the state's name.

mod tracker;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
pub(super) use tracker::{Finish, Tracker, unforced_end};

use super::progress::{Progress, ProgressUpdate, WatermarkStrategy};
use crate::exec::Env;
use crate::ids::NodeId;
use crate::{Error, Stream, Txid};

/// A node that gives tuples their times, or a state whose results have times.
#[derive(Clone)]
pub(super) struct Source {
    pub updates: Stream<ProgressUpdate>,
    pub strategy: WatermarkStrategy,
    /// Why no state may follow it.
    pub refusal: Option<&'static str>,
    pub shift: Shift,
}

impl Source {
    pub fn new(updates: Stream<ProgressUpdate>, strategy: WatermarkStrategy) -> Self {
        Self { updates, strategy, refusal: None, shift: Shift::default() }
    }
}

/// How far `retime` may have moved a tuple from the time that its source gave it, in milliseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Shift {
    pub earlier: i64,
    pub later: i64,
}

/// Where a batch leaves time.
#[derive(Clone, Copy)]
pub(super) struct Watermark {
    pub time: i64,
    /// The latest time of any tuple so far.
    pub latest: i64,
    /// Where `time` would be if no end of an input had pushed it on.
    pub unforced: i64,
    /// The end of an input has closed nothing for a later tuple than this.
    pub swept: i64,
    /// What ended by this time has been let go.
    gone: i64,
    /// How far the clock is ahead, if the watermark moves with it.
    pub lag: Option<i64>,
    /// Some input that is not idle holds it where it is.
    pub held: bool,
    /// The number of the source that does.
    holder: Option<usize>,
    /// The node that tracks it.
    node: NodeId,
    ended: bool,
}

impl Watermark {
    pub fn has_ended(self) -> bool {
        self.ended
    }

    /// What is due by this time must be dealt with.
    pub fn through(self) -> i64 {
        if self.ended { i64::MAX } else { self.time }
    }

    /// Asks for a batch when the watermark will reach `due`, if it gets there without input.
    pub fn wake_for(self, due: Option<i64>, env: &Env) {
        env.report.borrow_mut().observed().dues.extend(due.map(|due| (self.node, due)));
        if let (Some(due), Some(lag)) = (due, self.lag) {
            env.report.borrow_mut().wake_at(due.saturating_add(lag));
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    shape: String,
    watermark: i64,
    /// The watermark, but for the ends of inputs.
    unforced: i64,
    /// What ended by this time has been let go, so a longer retention cannot reopen it.
    gone: i64,
    /// The latest time of any tuple.
    latest: Option<i64>,
    /// By the names of their spouts.
    sources: BTreeMap<String, Progress>,
}

/// One worker's watermarks of the batches that can still be asked about, oldest first.
#[derive(Clone)]
pub(super) struct Watermarks(Rc<RefCell<VecDeque<(Txid, Watermark)>>>);

impl Watermarks {
    pub fn after(&self, txid: Txid) -> Watermark {
        let recent = self.0.borrow();
        recent[recent.partition_point(|&(batch, _)| batch <= txid).saturating_sub(1)].1
    }

    /// Forgets what no batch from `txid` on can ask for.
    pub fn forget_before(&self, txid: Txid) {
        let mut recent = self.0.borrow_mut();
        while recent.get(1).is_some_and(|&(batch, _)| batch <= txid) {
            recent.pop_front();
        }
    }

    /// Whether a tuple of this time, in this batch, keeps within the stated lateness.
    pub fn is_punctual(&self, txid: Txid, time: i64) -> bool {
        time >= self.after(txid - 1).unforced
    }

    /// The watermark that decides which tuples of a batch are late.
    pub fn before(&self, txid: Txid) -> i64 {
        self.after(txid - 1).time
    }

    /// Windows that end by this time take none of the batch's tuples.
    pub fn horizon(&self, txid: Txid, retention: i64) -> i64 {
        let before = self.after(txid - 1);
        before.gone.max(before.time.saturating_sub(retention))
    }
}

/// How a state's operators find its watermark.
#[derive(Clone)]
pub(super) struct WatermarkId {
    node: NodeId,
    name: String,
}

impl WatermarkId {
    pub fn on(&self, env: &Env) -> Watermarks {
        Watermarks(env.resources.of(self.node, &|| {
            // If it cannot be read, the tracker fails the first batch.
            let saved = self.saved(env).ok().flatten();
            let [time, unforced, gone, swept] = saved.map_or([i64::MIN; 4], |saved| {
                [saved.watermark, saved.unforced, saved.gone, saved.latest.unwrap_or(i64::MIN)]
            });
            VecDeque::from([(
                0,
                Watermark {
                    time,
                    latest: time,
                    unforced,
                    swept,
                    gone,
                    lag: None,
                    held: true,
                    holder: None,
                    node: self.node,
                    ended: false,
                },
            )])
        }))
    }

    pub fn state_name(&self) -> &str {
        &self.name
    }

    fn saved(&self, env: &Env) -> Result<Option<Saved>, Error> {
        env.resources.saved.get(&self.name)
    }
}
