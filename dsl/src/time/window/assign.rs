//! The half of an aligned window that comes before the exchange: it adds each tuple to its cells' partial values.

use std::rc::Rc;
use std::sync::Arc;

use super::directory::Directory;
use super::folding::Folding;
use super::grid::{Grid, Span};
use crate::exec::Context;
use crate::grouped::{KeyedSender, Numbered, Numbers, Target, Then};
use crate::plan::Port;
use crate::rows::TimeIndex;
use crate::time::late::Late;
use crate::time::progress::ProgressUpdate;
use crate::time::watermark::WatermarkId;
use crate::tuples::{Parts, Reader, pack, unpack};
use crate::{Data, Error, Key, Value};

/// Parts go on once there are this many, while they are still in the processor's cache.
const MOST_PARTS: usize = 1 << 15;

/// A key, and the start of a cell.
pub(super) type CellKey<K> = (K, i64);

/// What a worker adds to a cell.
pub(super) struct CellPart<K, P> {
    /// The sender's number for the key.
    pub number: u32,
    /// Only with the first use of that number in a batch.
    pub key: Option<K>,
    pub start: i64,
    pub part: P,
}

impl<K: Data, P: Data> Parts for CellPart<K, P> {
    fn pack(&self, out: &mut Vec<u8>) -> anyhow::Result<()> {
        pack(&(self.number, self.start, self.key.is_some()), out)?;
        if let Some(key) = &self.key {
            pack(key, out)?;
        }
        pack(&self.part, out)
    }

    fn unpack(from: &mut Reader<'_>) -> anyhow::Result<Self> {
        let (number, start, has_key) = unpack(from)?;
        Ok(Self { number, start, key: if has_key { Some(unpack(from)?) } else { None }, part: unpack(from)? })
    }
}

/// How tuples get to their cells.
pub(super) struct Assignment {
    pub grid: Grid,
    pub retention: i64,
    /// A cell is a pane, which windows share, and not a whole window.
    pub shared: bool,
    pub watermark: WatermarkId,
    pub limits: Port<ProgressUpdate>,
}

/// What holds for all tuples of a pane.
#[derive(Default)]
struct Pane {
    span: Span,
    /// Some of its windows take no more tuples.
    is_late: bool,
    /// The starts of the cells that its tuples go into.
    cells: Vec<i64>,
}

impl Assignment {
    /// Moves to the pane of `time`. Windows that end by `horizon` take no more tuples.
    fn enter(&self, pane: &mut Pane, time: i64, horizon: i64) {
        let grid = &self.grid;
        pane.span = grid.pane(time);
        pane.is_late = pane.span.start < horizon && grid.first(time).end <= horizon;
        pane.cells.clear();
        if !self.shared && !grid.tumbles() {
            pane.cells
                .extend(grid.windows(time).filter(|window| window.end > horizon).map(|window| window.start));
        } else if !pane.is_late || grid.last(time).end > horizon {
            pane.cells.push(pane.span.start);
        }
    }

    /// A window closes on all workers in one batch. So to spread many windows over several batches, each worker says how
    /// far the watermark may go.
    fn send_limit(&self, cx: &Context, tuples: usize) -> Result<(), Error> {
        let Some(state) = cx.plan.nodes[cx.node].uses else { return Ok(()) };
        let budget = TimeIndex::base_budget(cx.resources.bindings[state].cache_bytes) + 2 * tuples;
        let directory = Directory::new(cx, state, cx.read_txid());
        if let Some(limit) = directory.limit(&self.grid, self.watermark.on(cx).before(cx.txid()), budget)? {
            cx.output(self.limits).emit(ProgressUpdate::Limit(limit));
        }
        Ok(())
    }
}

/// Finds the part that a cell's next tuple is added to.
#[derive(Default)]
struct Slots {
    /// By key, the start of its latest cell and the index of that cell's part.
    latest: Vec<(i64, u32)>,
    /// The same for cells whose tuples have come out of order.
    earlier: hashbrown::HashMap<(u32, i64), u32>,
}

const NO_PART: u32 = u32::MAX;
const NO_CELL: (i64, u32) = (i64::MIN, NO_PART);

impl Slots {
    #[inline]
    fn of(&mut self, number: u32, start: i64) -> &mut u32 {
        let latest = &mut self.latest[number as usize];
        if latest.0 < start {
            *latest = (start, NO_PART);
        }
        if latest.0 == start { &mut latest.1 } else { earlier(&mut self.earlier, number, start) }
    }
}

#[inline(never)]
fn earlier(slots: &mut hashbrown::HashMap<(u32, i64), u32>, number: u32, start: i64) -> &mut u32 {
    slots.entry((number, start)).or_insert(NO_PART)
}

/// One worker's sender.
pub(super) struct AssignCells<K, T: Value, F: Folding<T>> {
    assignment: Arc<Assignment>,
    folding: Arc<F>,
    late: Late<(K, T)>,
    slots: Slots,
    /// Each with its key's number and its cell's start, in the order of their first tuples.
    parts: Vec<(u32, i64, F::Part<T>)>,
    /// By key, the last round in which its owner was told its number.
    told: Vec<u32>,
    round: u32,
    tuples: usize,
    sender: KeyedSender<CellPart<K, F::Part<T>>>,
}

impl<K: Key, T: Value, F: Folding<T>> AssignCells<K, T, F> {
    pub fn new(cx: &Rc<Context>, assignment: Arc<Assignment>, folding: Arc<F>, late: Late<(K, T)>) -> Self {
        Self {
            assignment,
            folding,
            late,
            slots: Slots::default(),
            parts: Vec::new(),
            told: Vec::new(),
            round: 1,
            tuples: 0,
            sender: KeyedSender::new(cx),
        }
    }

    #[inline(always)]
    fn add(&mut self, number: u32, start: i64, tuple: T) {
        let mut part = self.folding.part(tuple);
        if F::MERGES {
            let slot = self.slots.of(number, start);
            if let Some((_, _, partial)) = self.parts.get_mut(*slot as usize) {
                // Whether this is an overflow is for the key's owner to say, who knows the total.
                let Some(refused) = self.folding.try_join(partial, part) else { return };
                part = refused;
            }
            *slot = self.parts.len() as u32;
        }
        self.parts.push((number, start, part));
    }

    #[inline(never)]
    fn add_to_several(&mut self, key: K, pane: &Pane, (number, time, tuple): (u32, i64, T)) {
        for &start in &pane.cells {
            self.add(number, start, tuple.clone());
        }
        if pane.is_late {
            self.late.emit(&self.sender.sender.cx, time, (key, tuple));
        }
    }

    fn send_parts(&mut self, keys: &[K]) {
        self.slots.earlier.clear();
        for (number, start, part) in self.parts.drain(..) {
            self.slots.latest[number as usize] = NO_CELL;
            let is_told = std::mem::replace(&mut self.told[number as usize], self.round) == self.round;
            let key = if is_told { None } else { Some(keys[number as usize].clone()) };
            self.sender.send(number, CellPart { number, key, start, part });
        }
    }
}

impl<K: Key, T: Value, F: Folding<T>> Target<K, (K, (i64, T))> for AssignCells<K, T, F> {
    fn take(
        &mut self,
        Numbered { keys, numbers, tuples, then, combined, .. }: &mut Numbered<K, (K, (i64, T))>,
    ) {
        let cx = self.sender.sender.cx.clone();
        let horizon = self.assignment.watermark.on(&cx).horizon(cx.txid(), self.assignment.retention);
        *combined = true;
        self.sender.learn(keys);
        self.slots.latest.resize(keys.len(), NO_CELL);
        self.told.resize(keys.len(), 0);
        self.tuples += tuples.len();
        let mut pane = Pane::default();
        let mut numbers = Numbers::of(numbers);
        for (key, (time, tuple)) in tuples.drain(..) {
            let number = numbers.take();
            if time < pane.span.start || time >= pane.span.end {
                self.assignment.enter(&mut pane, time, horizon);
            }
            match pane.cells[..] {
                [start] if !pane.is_late => self.add(number, start, tuple),
                _ => self.add_to_several(key, &pane, (number, time, tuple)),
            }
        }
        if *then != Then::More || self.parts.len() >= MOST_PARTS.max(2 * keys.len()) {
            self.send_parts(keys);
        }
        if *then != Then::More {
            self.round = self.round.wrapping_add(1);
            if self.round == 0 {
                self.told.clear();
                self.round = 1;
            }
        }
        self.sender.end_list(*then);
        if *then == Then::EndOfBatch
            && let Err(error) = self.assignment.send_limit(&cx, std::mem::take(&mut self.tuples))
        {
            cx.fail(error);
        }
    }
}
