//! Keeps each key's values in order, so that the least few are known after any change.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::circuit::{Maintainer, Reducer, Update};
use super::datum::Datum;
use crate::Txid;
use crate::keys::Groups;
use crate::tuples::CHUNK;

/// Gives for each key what a reducer makes of its least `keep` different values.
pub(super) struct Leaders {
    keep: usize,
    reducer: Reducer,
    groups: hashbrown::HashMap<Datum, Group>,
    /// The batch's own changes. They wait until the rows that it restores have their results.
    changes: Vec<(Datum, Datum, isize)>,
    /// The keys whose leaders may have changed.
    touched: Groups<Datum, ()>,
    /// Those of them that are yet to get their results, once no more are to come.
    unsettled: Vec<(Datum, ())>,
    /// Whether the batch's own changes are being applied.
    is_current: bool,
    results: Vec<Update>,
}

#[derive(Default)]
struct Group {
    /// With how many copies of each there are.
    values: BTreeMap<Datum, isize>,
    result: Option<Datum>,
    /// The last of the leaders behind the result, if there were `keep` of them.
    last: Option<Datum>,
}

impl Leaders {
    pub(super) fn new(keep: usize, reducer: Reducer) -> Self {
        Self {
            keep,
            reducer,
            groups: hashbrown::HashMap::new(),
            changes: Vec::new(),
            touched: Groups::default(),
            unsettled: Vec::new(),
            is_current: false,
            results: Vec::new(),
        }
    }

    fn apply(&mut self, key: Datum, value: Datum, diff: isize) {
        let group = self.groups.entry(key.clone()).or_default();
        if group.last.as_ref().is_none_or(|last| value <= *last) {
            self.touched.entry(key, || ());
        }
        match group.values.entry(value) {
            Entry::Vacant(entry) => drop(entry.insert(diff)),
            Entry::Occupied(entry) if *entry.get() == -diff => drop(entry.remove()),
            Entry::Occupied(mut entry) => *entry.get_mut() += diff,
        }
    }

    /// Replaces a key's result. Returns how many values it has read.
    fn refresh(&mut self, key: Datum, time: Txid) -> usize {
        let Some(group) = self.groups.get_mut(&key) else { return 0 };
        let leaders: Vec<_> =
            group.values.iter().take(self.keep).map(|(value, copies)| (value, *copies)).collect();
        let read = leaders.len();
        let result = (read > 0).then(|| (self.reducer)(&key, &leaders));
        group.last = leaders.last().filter(|_| read == self.keep).map(|(value, _)| (*value).clone());
        if result != group.result {
            let old = std::mem::replace(&mut group.result, result.clone());
            self.results.extend(old.map(|old| (key.clone(), old, time, -1)));
            self.results.extend(result.map(|new| (key.clone(), new, time, 1)));
        }
        if read == 0 {
            self.groups.remove(&key);
        }
        read
    }
}

impl Maintainer for Leaders {
    fn update(&mut self, _: usize, key: Datum, value: Datum, (_, restored): (Txid, bool), diff: isize) {
        if restored { self.apply(key, value, diff) } else { self.changes.push((key, value, diff)) }
    }

    fn settle(&mut self, txid: Txid) -> Option<Vec<Update>> {
        let mut work = 0;
        while work < CHUNK {
            work += 1;
            if let Some((key, value, diff)) = self.changes.pop_if(|_| self.is_current) {
                self.apply(key, value, diff);
            } else if let Some((key, ())) = self.unsettled.pop() {
                work += self.refresh(key, txid - u64::from(!self.is_current));
            } else {
                self.unsettled = self.touched.take();
                if self.unsettled.is_empty() && std::mem::replace(&mut self.is_current, true) {
                    self.is_current = false;
                    self.changes = Vec::new();
                    return Some(std::mem::take(&mut self.results));
                }
            }
        }
        None
    }
}
