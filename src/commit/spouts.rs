//! Cuts batches from the spouts, and deals their pieces to the workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use leister_dsl::__private::{AnyCut, AnySpout, NodeId, Slice, SpoutId, StreamId};
use leister_dsl::__private::{Chunk, PartitionUpdate, Payload, Site};

use super::alignment::{Alignment, EventTimes, Group, Turn};
use super::history::{self, Fill};
use super::loading::Loading;
use super::{LogContents, Prepared};
use crate::compile::Job;
use crate::metrics::SpoutMetrics;
use crate::panics::contain;
use crate::spout::{Committed, Next, Open, PartitionStatus, Positions};
use crate::{Error, Guarantee, Txid};

/// What the coordinator asks for.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct BatchRequest {
    pub txid: Txid,
    /// The most records.
    pub records: usize,
    /// An attempt that the transactional spouts must repeat.
    pub repeat: Option<Prepared>,
    /// Answer at once, even with nothing.
    pub hurry: bool,
    /// The topology stops after this batch.
    pub last: bool,
    /// Some process of the cluster may have more of a table that loads first.
    pub loading: bool,
    /// From the batches that were processed since the last request.
    pub times: EventTimes,
}

/// One batch's input.
pub(crate) struct BatchInput {
    pub input: Prepared,
    /// By worker of this process.
    pub pieces: Vec<Vec<Chunk>>,
    pub partitions: Vec<PartitionUpdate>,
    /// In a batch of history, each stream with a reader that is not to get it.
    pub muted: Vec<(StreamId, NodeId)>,
    /// By spout: what is in this batch, and what is left.
    pub sizes: Vec<SpoutMetrics>,
    /// Which input this is, for error messages.
    pub range: String,
    /// When the spouts want to be asked again, if they are not woken first.
    pub retry_after: Option<Duration>,
    /// This process has more of a table that loads first.
    pub loading: bool,
}

impl BatchInput {
    pub(crate) fn is_empty(&self) -> bool {
        self.input.moves.is_empty() && self.records() == 0 && self.pieces.iter().all(Vec::is_empty)
    }

    /// Whether this input goes to the coordinator. If not, the spouts are asked again later.
    pub(super) fn answers(&self, request: &BatchRequest) -> bool {
        let has_loaded = request.loading && !self.loading;
        request.hurry || !self.is_empty() || self.input.end_of_input || has_loaded
    }

    pub(crate) fn records(&self) -> u64 {
        self.sizes.iter().map(|size| size.records).sum()
    }
}

#[derive(Clone, Copy)]
struct Room {
    records: usize,
    bytes: usize,
}

impl Room {
    fn less(self, used: Self) -> Self {
        Self {
            records: self.records.saturating_sub(used.records),
            bytes: self.bytes.saturating_sub(used.bytes),
        }
    }
}

pub(crate) struct Spouts {
    pub(super) job: Arc<Job>,
    spouts: Vec<Box<dyn AnySpout>>,
    done: Vec<bool>,
    /// Statuses that no batch has carried yet.
    statuses: BTreeMap<(SpoutId, Arc<str>), PartitionStatus>,
    /// The batch that `statuses` were last offered for.
    offered: Txid,
    alignment: Alignment,
    loading: Loading,
    /// While new states are filled from history, and the waker for when that is done.
    fill: Option<(Fill, Waker)>,
}

impl Spouts {
    pub(crate) fn new(job: Arc<Job>, spouts: Vec<Box<dyn AnySpout>>) -> Self {
        let joins: Vec<bool> = spouts.iter().map(|spout| spout.is_aligned()).collect();
        let alignment = Alignment::new(&job.plan, &joins);
        Self {
            loading: Loading::new(&job.plan),
            job,
            done: vec![false; spouts.len()],
            spouts,
            statuses: BTreeMap::new(),
            offered: 0,
            alignment,
            fill: None,
        }
    }

    pub(crate) fn open(
        &mut self,
        committed: Txid,
        contents: &LogContents,
        waker: &Waker,
    ) -> Result<(), Error> {
        self.done.fill(false);
        self.alignment.reset();
        self.loading.reset();
        self.statuses.clear();
        let job = self.job.clone();
        let none = Positions::new();
        let fill = Fill::of(&job.plan, contents);
        for (id, spout) in job.plan.spouts.iter().enumerate() {
            let in_history = fill.as_ref().and_then(|fill| fill.cursors.get(&id));
            let positions = in_history.or(contents.positions.get(&spout.name)).unwrap_or(&none);
            self.open_one(id, committed, positions, waker)?;
        }
        self.fill = fill.map(|fill| (fill, waker.clone()));
        Ok(())
    }

    fn open_one(
        &mut self,
        id: SpoutId,
        committed: Txid,
        positions: &Positions,
        waker: &Waker,
    ) -> Result<(), Error> {
        let job = &self.job;
        let name = &job.plan.spouts[id].name;
        let mut context = Open::new(&job.plan.name, name, committed, positions, waker);
        context.process = job.settings.process;
        context.processes = job.settings.processes;
        call(name, || self.spouts[id].open(&context))
    }

    pub(crate) fn committed(&mut self, txid: Txid) -> Result<(), Error> {
        // A spout would take its place in history for the job's.
        if self.fill.is_some() {
            return Ok(());
        }
        let mut spouts = self.spouts.iter_mut().zip(&self.job.plan.spouts);
        spouts.try_for_each(|(spout, def)| call(&def.name, || spout.committed(&Committed::new(txid))))
    }

    /// Takes the event times that a request brings.
    pub(crate) fn learn(&mut self, request: &BatchRequest) {
        self.alignment.learn(&request.times);
    }

    /// Asks every spout once. `now` is in milliseconds since 1970.
    pub(crate) fn fetch(&mut self, request: &BatchRequest, now: i64) -> Result<BatchInput, Error> {
        let job = self.job.clone();
        let txid = request.txid;
        let count = self.spouts.len();
        let clock = request.repeat.as_ref().map_or(now, |attempt| attempt.clock);
        if std::mem::replace(&mut self.offered, txid) != txid {
            self.statuses.clear();
        }
        let mut fetched = BatchInput {
            input: Prepared { txid, clock, exact_shape: job.exact_shape, ..Prepared::default() },
            pieces: (0..job.settings.workers).map(|_| Vec::new()).collect(),
            partitions: Vec::new(),
            muted: Vec::new(),
            sizes: vec![SpoutMetrics::default(); count],
            range: String::new(),
            retry_after: None,
            loading: false,
        };

        self.loading.begin_batch(request.loading);
        if let Some((mut fill, waker)) = self.fill.take() {
            if !fill.is_done {
                self.reread(&mut fill, request, &mut fetched)?;
                self.fill = Some((fill, waker));
                return Ok(fetched);
            }
            self.done.fill(false);
            (0..count).try_for_each(|id| self.open_one(id, txid - 1, &fill.ends[id], &waker))?;
        }

        // Each spout gets an equal share of the room that is left, and they take turns at going first.
        let room = Room { records: request.records, bytes: job.settings.batch_bytes };
        let mut order: Vec<SpoutId> = (0..count).map(|turn| (turn + txid as usize) % count).collect();
        order.retain(|&id| !self.done[id]);
        let held: Vec<SpoutId> = order.extract_if(.., |id| self.loading.holds_back(*id)).collect();
        self.ask_in_turn(&order, room, request, &mut fetched)?;
        fetched.loading = self.loading.is_behind();
        let is_bare = fetched.sizes.iter().all(|size| size.records == 0);
        if self.loading.has_just_ended() && is_bare && !request.loading {
            // The tables were whole before this batch.
            self.loading.release();
            self.ask_in_turn(&held, room, request, &mut fetched)?;
        } else {
            for id in held {
                // With no room it still says which partitions it has, which the watermark must wait for.
                self.ask(id, Room { records: 0, bytes: 0 }, request, &mut fetched)?;
            }
        }

        if self.loading.has_just_ended() {
            fetched.retry_after = Some(Duration::ZERO);
        }
        fetched.input.end_of_input = self.done.iter().all(|&done| done);
        let update = |((spout, partition), &status): (&(SpoutId, Arc<str>), _)| PartitionUpdate {
            spout: *spout,
            partition: partition.clone(),
            status,
        };
        if fetched.answers(request) {
            fetched.partitions = self.statuses.iter().map(update).collect();
        }
        Ok(fetched)
    }

    fn ask_in_turn(
        &mut self,
        order: &[SpoutId],
        mut room: Room,
        request: &BatchRequest,
        fetched: &mut BatchInput,
    ) -> Result<(), Error> {
        let mut left = order.len();
        for turn in self.alignment.turns(order) {
            let spouts = if let Turn::Together(group) = &turn { group.spouts.len() } else { 1 };
            let part = |all: usize| all.saturating_mul(spouts).div_ceil(left);
            let share = Room { records: part(room.records), bytes: part(room.bytes) };
            room = room.less(match turn {
                Turn::Alone(id) => self.ask(id, share, request, fetched)?,
                Turn::Together(group) => self.ask_aligned(group, share, request, fetched)?,
            });
            left -= spouts;
        }
        Ok(())
    }

    /// Cuts a batch of history. It carries no statuses, so no watermark moves.
    fn reread(
        &mut self,
        fill: &mut Fill,
        request: &BatchRequest,
        fetched: &mut BatchInput,
    ) -> Result<(), Error> {
        let job = self.job.clone();
        fetched.input.clock = *fill.clock.get_or_insert(fetched.input.clock);
        let open: Vec<SpoutId> = fill.cursors.keys().copied().filter(|&id| !self.done[id]).collect();
        for &id in &open {
            let slice = Slice {
                txid: request.txid,
                clock: fetched.input.clock,
                records: request.records.div_ceil(open.len()),
                bytes: job.settings.batch_bytes.div_ceil(open.len()),
                repeat: None,
                reread_to: Some(&fill.ends[id]),
                last: false,
                held: false,
                pace: None,
            };
            let mut part = call(&job.plan.spouts[id].name, || self.spouts[id].cut(slice))?;
            part.statuses.clear();
            self.add(id, part, fetched);
        }
        let is_last = open.iter().all(|&id| self.done[id]);
        if is_last || fetched.answers(request) {
            fill.mark(&job.plan, &mut fetched.input, is_last);
            fetched.muted = history::muted(&job.plan, &fetched.input);
        }
        Ok(())
    }

    /// Divides `room` among spouts that advance together, and gives what they have used.
    fn ask_aligned(
        &mut self,
        group: Group,
        room: Room,
        request: &BatchRequest,
        fetched: &mut BatchInput,
    ) -> Result<Room, Error> {
        let Group { spouts, mut shares } = group;
        let most = room.records.div_ceil(spouts.len());
        let extra = |&id: &SpoutId| (id, self.alignment.extra(id).min(most));
        let mut extras: BTreeMap<SpoutId, usize> = spouts.iter().map(extra).collect();
        let mut used = Room { records: 0, bytes: 0 };
        loop {
            let left = room.less(used);
            let shared = left.records.saturating_sub(extras.values().sum());
            let Some((id, share)) = shares.next_share(shared, left.bytes) else { return Ok(used) };
            let extra = extras.remove(&id).unwrap_or(0);
            // Only a batch that opens brings new times, so it must not stay empty.
            let least = usize::from(used.records == 0 && shared > 0);
            let records = (share + extra).max(least).min(left.records);
            let bytes =
                if extra > 0 { left.bytes.max(room.bytes.div_ceil(spouts.len())) } else { left.bytes };
            let given = self.ask(id, Room { records, bytes }, request, fetched)?;
            if given.records < share && self.alignment.has_unread(id) {
                shares.fell_short(given.records);
            }
            used = Room { records: used.records + given.records, bytes: used.bytes + given.bytes };
        }
    }

    /// Adds one spout's part to the batch, and gives its size.
    fn ask(
        &mut self,
        id: SpoutId,
        room: Room,
        request: &BatchRequest,
        fetched: &mut BatchInput,
    ) -> Result<Room, Error> {
        let none = Positions::new();
        let name = &self.job.plan.spouts[id].name;
        let held = self.loading.holds_back(id);
        let attempt = request.repeat.as_ref().filter(|_| self.job.spouts[id] == Guarantee::Transactional);
        let slice = Slice {
            txid: request.txid,
            clock: fetched.input.clock,
            records: room.records,
            bytes: room.bytes,
            repeat: attempt.map(|attempt| attempt.moves.get(name).unwrap_or(&none)),
            reread_to: None,
            // A stop must not flush a queue past a table that is half loaded.
            last: request.last && !held,
            held,
            pace: self.alignment.pace(id),
        };
        let mut part = call(name, || self.spouts[id].cut(slice))?;
        self.alignment.note(id, request.txid, room.records > 0 && room.bytes > 0, &mut part);
        self.loading.note(id, &part);
        self.add(id, part, fetched);
        Ok(Room { records: fetched.sizes[id].records as usize, bytes: fetched.sizes[id].bytes as usize })
    }

    fn add(&mut self, id: SpoutId, part: AnyCut, fetched: &mut BatchInput) {
        let settings = &self.job.settings;
        let def = &self.job.plan.spouts[id];
        let records: usize = part.pieces.iter().map(|(_, records)| records).sum();
        let local = settings.local_workers();
        let mut dealt = 0;
        for (piece, weight) in part.pieces {
            let index = ((dealt + weight / 2) * local.len() / records.max(1)).min(local.len() - 1);
            let worker = Site::worker_at(&local, index, fetched.input.txid);
            fetched.pieces[worker - local.start].push(Chunk {
                worker,
                node: def.node,
                rank: 0,
                payload: Payload::input(piece),
            });
            dealt += weight;
        }

        if !part.moves.is_empty() {
            fetched.input.moves.insert(def.name.clone(), part.moves);
        }
        if !part.range.is_empty() {
            fetched.range += &format!("; spout \"{}\": {}", def.name, part.range);
        }
        if self.job.plan.timed {
            self.statuses
                .extend(part.statuses.into_iter().map(|(partition, status)| ((id, partition), status)));
        }
        let size = &mut fetched.sizes[id];
        size.records = records as u64;
        size.bytes = part.bytes as u64;
        size.backlog = part.backlog;
        size.lag = part.backlog.map(|backlog| backlog.saturating_add(part.blocked));
        size.warnings = part.warnings;
        self.done[id] = part.next == Next::Done;
        let wait = match part.next {
            Next::Now => Some(Duration::ZERO),
            Next::After(wait) => Some(wait),
            _ => None,
        };
        fetched.retry_after = fetched.retry_after.into_iter().chain(wait).min();
    }
}

fn call<T>(spout: &str, call: impl FnOnce() -> anyhow::Result<T>) -> Result<T, Error> {
    contain(call).map_err(|error| error.at(format_args!("spout \"{spout}\"")))
}
