//! The verbs that make one value, or a few, of each key's values.

use std::cmp::Reverse;

use super::maintain::{Emit, Pack, Packed, Recipe, add_copies, add_weight, pack_value, weight};
use super::sum::{COUNT, Digits, ExactSum};
use super::view::DurableView;
use crate::plan::Verb;
use crate::rows::{SortKey, Tree, damaged, decode_row};
use crate::{Error, ErrorKind, Key, Value};

impl<K: Key, V: Value> DurableView<K, V> {
    /// How many values each key has. A key leaves the view when its last value goes.
    ///
    /// Cost: one record for each key, however many values it has.
    #[track_caller]
    pub fn count(self) -> DurableView<K, u64> {
        let pack: Pack<V> = Box::new(|_, emit| {
            emit(&[0], 0);
            Ok(())
        });
        self.maintain(Verb::Count, pack, sum(|digits| pack_value(&digits.count()).ok()))
    }

    /// The sum of each key's values. Integers are widened to 64 bits, and an overflow stops the job. A sum of floats is
    /// exact until it is rounded once, so it does not depend on what has come and gone.
    ///
    /// Cost: one record for each key, however many values it has.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let totals = collect([[('a', 0.1), ('b', 1e30)], [('a', 0.0), ('b', -1e30)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum);
    ///     sums.durable_view("total", 1).regroup(|_, sum: f64| ((), sum)).sum().materialize().new_values_stream()
    /// })?;
    /// assert_eq!(totals, [((), 1e30), ((), 0.1)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn sum(self) -> DurableView<K, V::Total>
    where
        V: ExactSum,
    {
        let pack: Pack<V> = Box::new(|value, emit| {
            value.digits(emit);
            Ok(())
        });
        self.maintain(Verb::Sum, pack, sum(V::total))
    }

    /// How many different values each key has, exactly.
    ///
    /// Cost: a row for each different value.
    #[track_caller]
    pub fn count_distinct(self) -> DurableView<K, u64> {
        let recipe = summarize(count_rows, |tree, emit| {
            emit(&pack_value(&tree.len())?, 1);
            Ok(())
        });
        self.maintain(Verb::Distinct, as_is(), recipe)
    }

    /// Each key's `n` values with the highest scores. Ties are broken by the values' bytes. The rows carry no rank, so a
    /// new leader changes two of them at most.
    ///
    /// Cost: a row for each value. A batch reads `n` rows of each key that it changes.
    #[track_caller]
    pub fn top<S: SortKey>(self, n: usize, score: impl Fn(&V) -> S + Send + Sync + 'static) -> Self {
        let pack: Pack<V> = Box::new(move |value, emit| {
            let mut row = Vec::new();
            Reverse(score(value)).write(&mut row);
            emit_scored(row, &pack_value(value)?, emit);
            Ok(())
        });
        self.maintain(Verb::Top, pack, top(n))
    }

    /// Each key's least value.
    ///
    /// Cost: a row for each different value.
    #[track_caller]
    pub fn min(self) -> Self
    where
        V: SortKey,
    {
        self.top(1, |value| Reverse(value.clone()))
    }

    /// Each key's greatest value.
    ///
    /// Cost: a row for each different value.
    #[track_caller]
    pub fn max(self) -> Self
    where
        V: SortKey,
    {
        self.top(1, V::clone)
    }

    /// What `function` makes of each key's values, of which it gets at least one, in the order of their bytes.
    ///
    /// Cost: a row for each different value. A batch reads all values of each key that it changes, twice.
    #[track_caller]
    pub fn reduce<W: Value>(
        self,
        function: impl Fn(&K, Vec<V>) -> W + Send + Sync + 'static,
    ) -> DurableView<K, W> {
        let recipe = summarize(count_rows, move |tree, emit| {
            let mut values = Vec::new();
            tree.visit(0..u64::MAX, false, &mut |row, copies| {
                for _ in 0..weight(copies)? {
                    values.push(decode_row(row)?);
                }
                Ok(())
            })?;
            emit(&pack_value(&function(&decode_row(tree.key())?, values))?, 1);
            Ok(())
        });
        self.maintain(Verb::Reduce, as_is(), recipe)
    }
}

/// A value is its own row.
pub(super) fn as_is<V: Value>() -> Pack<V> {
    Box::new(|value, emit| pack_value(value).map(|row| emit(&row, 1)))
}

/// Takes back the results that a key had before its edits, and adds those that it has after them.
fn summarize(
    apply: fn(&mut Tree<'_>, &[Packed]) -> Result<(), Error>,
    results: impl Fn(&mut Tree<'_>, &mut Emit<'_>) -> Result<(), Error> + Send + Sync + 'static,
) -> Recipe {
    Box::new(move |tree, edits, emit| {
        if tree.len() > 0 {
            results(tree, &mut |value, copies| emit(value, -copies))?;
        }
        apply(tree, edits)?;
        if tree.len() > 0 { results(tree, emit) } else { Ok(()) }
    })
}

fn count_rows(tree: &mut Tree<'_>, edits: &[Packed]) -> Result<(), Error> {
    edits.iter().try_for_each(|edit| add_copies(tree, edit.row(), edit.diff))
}

fn sum(total: fn(&Digits) -> Option<Vec<u8>>) -> Recipe {
    summarize(
        |tree, edits| {
            edits.iter().try_for_each(|edit| add_weight(tree, edit.row(), edit.diff).map(drop))?;
            add_copies(tree, &[COUNT], edits.iter().map(|edit| i128::from(edit.values)).sum())
        },
        move |tree, emit| {
            let total = total(&Digits::read(tree)?).ok_or_else(|| {
                let key = decode_row::<serde_json::Value>(tree.key()).unwrap_or_default().to_string();
                Error::new(
                    ErrorKind::Input,
                    format!("the sum for key {key:.200} overflows 64 bits; sum larger units"),
                )
            });
            emit(&total?, 1);
            Ok(())
        },
    )
}

/// The row is the score, the value, and the length of the score.
fn emit_scored(mut row: Vec<u8>, value: &[u8], emit: &mut Emit<'_>) {
    let length = row.len() as u32;
    row.extend_from_slice(value);
    row.extend(length.to_le_bytes());
    emit(&row, 1);
}

fn top(n: usize) -> Recipe {
    summarize(count_rows, move |tree, emit| {
        let mut room = n as i128;
        tree.visit(0..n as u64, false, &mut |row, copies| {
            let (row, length) = row.split_last_chunk().ok_or_else(damaged)?;
            let taken = weight(copies)?.min(room);
            room -= taken;
            emit(row.get(u32::from_le_bytes(*length) as usize..).ok_or_else(damaged)?, taken);
            Ok(())
        })
    })
}
