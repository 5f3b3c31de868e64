//! The half of an aligned window that comes before the exchange: it finds each tuple's cells, and combines.

use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Folding;
use super::grid::{Grid, Span};
use super::panes::CellKey;
use crate::exec::{Groups, Poster, Probe, Router, Step, Wiring};
use crate::time::late::Late;
use crate::time::watermark::Marks;
use crate::{Error, Key, Value};

/// What is added to a cell.
#[derive(Serialize, Deserialize)]
pub(super) enum Part<T, V> {
    Tuple(T),
    Total(V),
}

type Letter<K, T, V> = (CellKey<K>, Part<T, V>);

pub(super) struct Sender<K, T, F: Folding<T>> {
    probe: Rc<Probe>,
    grid: Grid,
    retention: i64,
    folding: Arc<F>,
    marks: Marks,
    /// The pane of the last tuple; empty at the start of a batch.
    pane: Span,
    /// The start of the batch's latest pane so far.
    furthest: i64,
    /// Windows that end by this time take no more tuples.
    gone: i64,
    /// Some of the pane's windows are gone, and all of them are.
    late: (bool, bool),
    /// With whether any tuple has gone into it.
    totals: Groups<CellKey<K>, (F::Value, bool)>,
    poster: Poster<Letter<K, T, F::Value>>,
    router: Router,
    late_tuples: Late<(K, T)>,
}

impl<K: Key, T: Value, F: Folding<T>> Sender<K, T, F> {
    pub fn wire(wiring: &mut Wiring<'_>, grid: Grid, retention: i64, folding: Arc<F>, marks: Marks) {
        let sender = Self {
            probe: wiring.probe(),
            grid,
            retention,
            folding,
            marks: marks.clone(),
            pane: Span::default(),
            furthest: i64::MIN,
            gone: i64::MIN,
            late: (false, false),
            totals: Groups::default(),
            poster: wiring.poster(),
            router: wiring.router(),
            late_tuples: Late::new(wiring, 0, marks),
        };
        wiring.gather(sender, Self::take, Self::flush);
    }

    #[inline]
    fn take(&mut self, (key, (time, tuple)): (K, (i64, T))) {
        if !(self.pane.start..self.pane.end).contains(&time) {
            self.enter_pane(time);
        }
        match self.late {
            (_, true) => return self.late_tuples.emit(time, (key, tuple)),
            (true, _) => self.late_tuples.emit(time, (key.clone(), tuple.clone())),
            _ => {}
        }
        if F::MERGES {
            // A global window has one key, so it needs no lookup.
            let newest =
                self.totals.newest().filter(|(cell, _)| size_of::<K>() == 0 && cell.1 == self.pane.start);
            let (cell, (total, filled)) = match newest {
                Some(newest) => newest,
                None => self.totals.entry((key, self.pane.start), || (self.folding.zero(), false)),
            };
            // Whether this is an overflow is for the key's owner to say, who knows the total.
            if let Some(tuple) = self.folding.try_add(total, tuple) {
                let cell = cell.clone();
                self.post(cell, Part::Tuple(tuple));
            } else {
                *filled = true;
            }
        } else if self.grid.tumbles() {
            self.post((key, self.pane.start), Part::Tuple(tuple));
        } else {
            let owner = self.router.owner(&key, self.poster.hosts().len());
            for window in self.grid.windows(time).filter(|window| window.end > self.gone) {
                self.poster.post(owner, ((key.clone(), window.start), Part::Tuple(tuple.clone())));
            }
        }
    }

    fn enter_pane(&mut self, time: i64) {
        self.pane = self.grid.pane(time);
        // Earlier panes will get few more tuples, and without them the totals stay in the processor's cache.
        if self.pane.start > self.furthest {
            self.furthest = self.pane.start;
            self.post_totals();
        }
        self.gone = self.marks.horizon(self.probe.env.txid(), self.retention);
        let missed = self.pane.start < self.gone && self.grid.first(time).end <= self.gone;
        self.late = (missed, missed && self.grid.last(time).end <= self.gone);
    }

    fn post(&mut self, cell: CellKey<K>, part: Part<T, F::Value>) {
        let owner = self.router.owner(&cell.0, self.poster.hosts().len());
        self.poster.post(owner, (cell, part));
    }

    fn post_totals(&mut self) {
        for (cell, (total, filled)) in self.totals.take() {
            if filled {
                self.post(cell, Part::Total(total));
            }
        }
    }

    fn flush(&mut self) -> Result<Step, Error> {
        self.post_totals();
        self.poster.flush();
        self.pane = Span::default();
        self.furthest = i64::MIN;
        Ok(Step::Done)
    }
}
