//! How tumbling, sliding and calendar windows are stored and read.
//!
//! Each key has a record, a *cell*, for each pane in which it has tuples, so a tuple rewrites only its own pane. A
//! reducer cannot join panes, so its cells are whole windows. All cells of a key live on the key's worker.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::folding::total;
use super::grid::Grid;
use super::open::View;
use super::{Folding, Window};
use crate::exec::{Groups, Wiring};
use crate::plan::{NodeId, StateId};
use crate::state::{Shard, shard};
use crate::store::Codec;
use crate::time::watermark::{Marks, Watermark};
use crate::{Error, Key, Txid, Value};

/// A key, and the start of a cell.
pub(super) type CellKey<K> = (K, i64);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cell<V> {
    pub value: V,
    /// How many corrections this cell has caused, by the window's end. A window's revision is the sum over its cells.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<(i64, u32)>,
}

impl<V> Cell<V> {
    pub fn note_correction(&mut self, window_end: i64) {
        match self.corrections.iter_mut().find(|(end, _)| *end == window_end) {
            Some((_, count)) => *count += 1,
            None => self.corrections.push((window_end, 1)),
        }
    }
}

/// Which cells one worker has.
pub(super) struct Directory<K> {
    pub keys_by_start: BTreeMap<i64, Vec<K>>,
    /// Cells that are listed, but were refused by the store.
    pub refused: hashbrown::HashSet<CellKey<K>>,
    /// Starts whose cells a batch removed, while queries can still ask for the batch before.
    pub retired: VecDeque<(Txid, i64)>,
    loaded: bool,
}

impl<K: Key> Directory<K> {
    pub fn of(wiring: &Wiring<'_>, owner: NodeId) -> Rc<RefCell<Self>> {
        wiring.resources.of(owner, || Self {
            keys_by_start: BTreeMap::new(),
            refused: hashbrown::HashSet::new(),
            retired: VecDeque::new(),
            loaded: false,
        })
    }

    /// Lists a cell that has just got its first value.
    pub fn add(&mut self, cell: &CellKey<K>) {
        if self.refused.is_empty() || !self.refused.remove(cell) {
            self.keys_by_start.entry(cell.1).or_default().push(cell.0.clone());
        }
    }

    /// Reads the store, once. No batch changes the shard before that.
    pub fn load<V: Value>(
        &mut self,
        shard: &mut Shard<CellKey<K>, Cell<V>>,
        txid: Txid,
    ) -> Result<(), Error> {
        if !self.loaded {
            self.keys_by_start.clear();
            shard.scan(txid, &mut |(key, start), _| {
                self.keys_by_start.entry(*start).or_default().push(key.clone())
            })?;
            self.loaded = true;
        }
        Ok(())
    }
}

pub(super) type CellShard<K, V> = Rc<RefCell<Shard<CellKey<K>, Cell<V>>>>;

pub(super) fn cell_shard<K: Key, V: Value>(wiring: &Wiring<'_>, state: StateId) -> CellShard<K, V> {
    let cells = shard::<CellKey<K>, Cell<V>>(wiring, state);
    cells.borrow_mut().set_home(|(key, _), out| crate::encoding::encode_key(Codec::MessagePack, key, out));
    cells.borrow_mut().forgo_agenda();
    cells
}

/// Those of a key's cells with these starts that exist as of a batch.
pub(super) fn read<K: Key, V: Value>(
    shard: &mut Shard<CellKey<K>, Cell<V>>,
    key: &K,
    starts: impl IntoIterator<Item = i64>,
    txid: Txid,
) -> Result<Vec<(i64, Cell<V>)>, Error> {
    let cells = shard.get(starts.into_iter().map(|start| (key.clone(), start)).collect(), txid)?;
    Ok(cells.into_iter().filter_map(|((_, start), cell)| Some((start, cell?))).collect())
}

/// Puts whole windows together for queries.
pub(super) struct PaneView<K, T, F: Folding<T>> {
    shard: CellShard<K, F::Value>,
    directory: Rc<RefCell<Directory<K>>>,
    marks: Marks,
    grid: Grid,
    folding: Arc<F>,
    tuples: PhantomData<fn(T)>,
}

impl<K: Key, T, F: Folding<T>> PaneView<K, T, F> {
    pub fn new(
        wiring: &Wiring<'_>,
        (state, owner): (StateId, NodeId),
        watermark: &Watermark,
        grid: Grid,
        folding: Arc<F>,
    ) -> Self {
        let shard = cell_shard(wiring, state);
        let directory = Directory::of(wiring, owner);
        Self { shard, directory, marks: watermark.marks(wiring), grid, folding, tuples: PhantomData }
    }

    /// `cells` are one key's, in order.
    fn windows(&self, cells: &[(i64, Cell<F::Value>)], txid: Txid) -> Result<Vec<(Window, F::Value)>, Error> {
        let from = |time: i64| &cells[cells.partition_point(|&(start, _)| start < time)..];
        let mut open = Vec::new();
        let mut closed = self.marks.after(txid).time;
        while let Some(span) = self.grid.next(closed, F::MERGES, |time| from(time).first().map(|cell| cell.0))
        {
            let parts = from(span.start).iter().take_while(|cell| span.cells(F::MERGES).contains(&cell.0));
            open.push((span.window(), total(&*self.folding, parts.map(|(_, cell)| cell.value.clone()))?));
            closed = span.end;
        }
        Ok(open)
    }
}

impl<K: Key, T, F: Folding<T>> View<K, F::Value> for PaneView<K, T, F> {
    fn get(&self, key: &K, txid: Txid) -> Result<Vec<(Window, F::Value)>, Error> {
        let shard = &mut *self.shard.borrow_mut();
        let directory = &mut *self.directory.borrow_mut();
        directory.load(shard, txid)?;
        let retired = directory.retired.iter().map(|&(_, start)| start);
        let starts: BTreeSet<i64> = directory.keys_by_start.keys().copied().chain(retired).collect();
        self.windows(&read(shard, key, starts, txid)?, txid)
    }

    fn scan(&self, txid: Txid, visit: &mut dyn FnMut(&K, Window, F::Value)) -> Result<(), Error> {
        let mut by_key = Groups::<K, Vec<_>>::default();
        self.shard.borrow_mut().scan(txid, &mut |(key, start), cell| {
            by_key.entry(key.clone(), Vec::new).1.push((*start, cell.clone()));
        })?;
        for (key, mut cells) in by_key.take() {
            cells.sort_unstable_by_key(|&(start, _)| start);
            self.windows(&cells, txid)?.into_iter().for_each(|(window, value)| visit(&key, window, value));
        }
        Ok(())
    }
}
