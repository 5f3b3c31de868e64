//! `DISTINCT` in an aggregate. Each value of each group is a key, which tells the group when it comes and goes.

use std::sync::Arc;

use leister::Emitter;
use leister::aggregate::Combiner;
use leister::state::Slot;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::operators::{Aggregation, Input};
use crate::row::{Cell, Delta, Key, Row};

/// How many rows each call of a set has taken with one value.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<i64>", into = "Vec<i64>")]
pub(super) struct Marks(SmallVec<[i64; 4]>);

impl From<Vec<i64>> for Marks {
    fn from(counts: Vec<i64>) -> Self {
        Self(counts.into())
    }
}

impl From<Marks> for Vec<i64> {
    fn from(marks: Marks) -> Self {
        marks.0.into_vec()
    }
}

pub(super) struct AddMarks;

impl Combiner<Marks> for AddMarks {
    type Value = Marks;

    fn zero(&self) -> Marks {
        Marks::default()
    }

    fn init(&self, marks: &Marks) -> Marks {
        marks.clone()
    }

    fn combine(&self, total: &mut Marks, part: Marks) {
        total.0.resize(total.0.len().max(part.0.len()), 0);
        total.0.iter_mut().zip(part.0).for_each(|(total, more)| *total += more);
    }
}

#[derive(Clone)]
pub(super) struct Distincts {
    aggregation: Aggregation,
    keys: usize,
    /// The calls that have the same arguments, and so differ at most in their filters.
    sets: Arc<[Vec<usize>]>,
}

impl Distincts {
    pub(super) fn of(aggregation: &Aggregation, keys: usize) -> Option<Self> {
        let (calls, mut sets) = (&aggregation.calls, Vec::<Vec<usize>>::new());
        for index in (0..calls.len()).filter(|&index| calls[index].distinct) {
            match sets.iter_mut().find(|set| calls[set[0]].arguments == calls[index].arguments) {
                Some(set) => set.push(index),
                None => sets.push(vec![index]),
            }
        }
        (!sets.is_empty()).then(|| Self { aggregation: aggregation.clone(), keys, sets: sets.into() })
    }

    /// A key has the group, the set's number and the value.
    pub(super) fn emit(&self, Delta { row, diff, .. }: &Delta, out: &mut Emitter<'_, (Key, Marks)>) {
        let calls = &self.aggregation.calls;
        for (number, set) in self.sets.iter().enumerate() {
            let marks =
                Marks(set.iter().map(|&call| if calls[call].takes(row) { *diff } else { 0 }).collect());
            if marks.0.iter().any(|&count| count != 0) {
                let key = Row::build(|out| {
                    out.extend_from_slice(row.cells().split(self.keys).0.0);
                    Cell::Int(number as i64).write(out);
                    calls[set[0]]
                        .arguments
                        .iter()
                        .for_each(|&column| out.extend_from_slice(row.at(column).bytes()));
                });
                out.emit((Key(key), marks));
            }
        }
    }

    /// What the group gains and loses as a value's marks change.
    pub(super) fn part(&self, key: &Key, old: &Marks, new: &Marks) -> Option<(Key, Input)> {
        let (group, rest) = key.0.cells().split(self.keys);
        let Cell::Int(set) = rest.at(0).cell() else { return None };
        let has = |marks: &Marks, at: usize| i64::from(marks.0.get(at).is_some_and(|&count| count > 0));
        let changes = self
            .sets
            .get(set as usize)?
            .iter()
            .enumerate()
            .map(|(at, &call)| (call, has(new, at) - has(old, at)));
        let mut changes = changes.filter(|&(_, diff)| diff != 0).peekable();
        changes.peek()?;
        Some((Key(Row::new(group.0)), Input::Part(self.aggregation.of_value(rest.at(1), changes))))
    }

    pub(super) fn update(
        &self,
        key: &Key,
        slot: &mut Slot<'_, Key, Marks>,
        more: &Marks,
    ) -> Option<(Key, Input)> {
        let old = slot.get().cloned().unwrap_or_default();
        let mut new = old.clone();
        AddMarks.combine(&mut new, more.clone());
        // Where no row goes, a value that is seen again is not written again.
        if self.aggregation.appends {
            new.0.iter_mut().for_each(|count| *count = 1.min(*count));
        }
        let part = self.part(key, &old, &new);
        if new.0.iter().all(|&count| count == 0) {
            slot.remove();
        } else if new != old {
            slot.set(new);
        }
        part
    }
}
