//! Chooses the files that one batch reads, and how much of each.
//!
//! Outside event time they are read one after another. In event time, the room goes to those that are furthest back,
//! and some is kept to *probe* the others: to read a first record, which tells the watermark where the file starts.

use std::sync::Arc;

use hashbrown::HashSet;
use leister_core::spout::{Pace, Shares};
use leister_lake::names::MAX_ALIGNED;

use super::queue::Queue;
use super::range::Room;
use super::tracked::Tracked;

/// A share is at least this fraction of the batch, so that few files are opened for it.
const LEAST_SHARE: usize = 64;
/// The fraction of a batch's bytes that is kept for probes.
const PROBE_BYTES: usize = 8;

pub(super) struct Turn {
    pub task: usize,
    pub file: usize,
    pub room: Room,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    InOrder,
    Share,
    Probe,
}

pub(super) struct Turns {
    pace: Option<Arc<Pace>>,
    whole: Room,
    left: Room,
    /// The tasks that have had their turn. A position records one range, so each has at most one.
    taken: HashSet<usize>,
    /// The files that are yet to be probed, and how many records each takes.
    unprobed: hashbrown::HashMap<usize, usize>,
    probe_records: usize,
    /// With the task and the file that each share is for.
    shares: Option<(Shares, Vec<(usize, usize)>)>,
    /// Where to go on with reading in order, and with probing.
    next_in_order: usize,
    next_probe: usize,
}

impl Turns {
    pub fn new(pace: Option<Arc<Pace>>, room: Room, queue: &Queue, files: &[Tracked]) -> Self {
        let mut turns = Self {
            pace: pace.filter(|_| queue.due_count() <= MAX_ALIGNED),
            whole: room,
            left: room,
            taken: HashSet::new(),
            unprobed: hashbrown::HashMap::new(),
            probe_records: 0,
            shares: None,
            next_in_order: 0,
            next_probe: 0,
        };
        if turns.pace.is_some() {
            queue.due_from(0).for_each(|(_, file)| turns.add_due(file, files));
        }
        turns
    }

    /// Notes a file that has become due.
    pub fn add_due(&mut self, file: usize, files: &[Tracked]) {
        if let Some(records @ 1..) =
            self.pace.as_ref().and_then(|it| it.records_to_probe(&files[file].partition))
        {
            let records = records.min(self.whole.records);
            self.unprobed.insert(file, records);
            self.probe_records += records;
        }
    }

    /// Notes that a turn left `left` of the room that it was `given`.
    pub fn spend(&mut self, given: Room, left: Room) {
        self.left.records -= given.records - left.records;
        self.left.bytes -= given.bytes - left.bytes;
    }

    pub fn next(&mut self, queue: &Queue, files: &[Tracked]) -> Option<Turn> {
        let turn = self.next_read(queue, files).or_else(|| self.next_probe(queue))?;
        self.taken.insert(turn.task);
        self.probe_records -= self.unprobed.remove(&turn.file).unwrap_or(0);
        Some(turn)
    }

    fn next_read(&mut self, queue: &Queue, files: &[Tracked]) -> Option<Turn> {
        let (task, file) = queue.due_from(self.next_in_order).find(|(task, _)| !self.taken.contains(task))?;
        self.next_in_order = task;
        // A turn can make one more file due.
        let kept = self.probe_records
            + usize::from(self.pace.is_some() && queue.has_later() && self.whole.records > 1);
        let kept_bytes = if kept > 0 { self.whole.bytes / PROBE_BYTES } else { 0 };
        let room = Room {
            records: self.left.records.saturating_sub(kept),
            bytes: self.left.bytes.saturating_sub(kept_bytes),
        };
        if !room.is_left() {
            return None;
        }
        // A first file with no time yet is likely to be the earliest, so the shares come after it.
        if let Some(pace) = &self.pace
            && self.shares.is_none()
            && pace.records_to_probe(&files[file].partition).is_none()
        {
            let tasks: Vec<_> = queue.due_from(task).filter(|(task, _)| !self.taken.contains(task)).collect();
            let names: Vec<&str> = tasks.iter().map(|&(_, file)| &*files[file].partition).collect();
            self.shares = Some((pace.shares(&names), tasks));
        }
        if let Some((shares, tasks)) = &mut self.shares
            && let Some((at, share)) = shares.next_share(room.records, room.bytes)
        {
            let (task, file) = tasks[at];
            let records = share.max(room.records / LEAST_SHARE).max(1);
            return Some(Turn { task, file, room: Room { records, ..room }, kind: Kind::Share });
        }
        Some(Turn { task, file, room, kind: Kind::InOrder })
    }

    fn next_probe(&mut self, queue: &Queue) -> Option<Turn> {
        if self.unprobed.is_empty() || !self.left.is_left() {
            return None;
        }
        let mut due = queue.due_from(self.next_probe);
        let (task, file, records) =
            due.find_map(|(task, file)| Some((task, file, *self.unprobed.get(&file)?)))?;
        self.next_probe = task;
        let room = Room { records: records.min(self.left.records), ..self.left };
        Some(Turn { task, file, room, kind: Kind::Probe })
    }
}
