//! What a pipeline means, on vectors and maps.

use std::collections::{BTreeMap, BTreeSet};

use super::build::Entry;
use super::pipeline::{KEYS, Meeting, Row, Stateful, Step, Verb, mix};

const MAX_ROWS: usize = 300;

pub struct Expected {
    pub batches: Vec<Vec<Row>>,
    pub entries: Vec<Entry>,
}

type State = BTreeMap<u8, i64>;

/// `None` if a step gives more rows than a quick test should have.
pub fn interpret(steps: &[Step], batches: &[Vec<Row>]) -> Option<Expected> {
    let mut states = BTreeMap::new();
    let batches =
        batches.iter().map(|rows| apply(steps, rows.clone(), &mut states, &mut 0)).collect::<Option<_>>()?;
    let entries = states
        .into_iter()
        .flat_map(|(number, state)| state.into_iter().map(move |(key, value)| (number, key, value)));
    Some(Expected { batches, entries: entries.collect() })
}

fn apply(
    steps: &[Step],
    mut rows: Vec<Row>,
    states: &mut BTreeMap<usize, State>,
    next: &mut usize,
) -> Option<Vec<Row>> {
    for step in steps {
        rows = match step {
            Step::Verb(verb) => stateless(*verb, rows),
            Step::State { verb, .. } => {
                *next += 1;
                stateful(*verb, rows, states.entry(*next - 1).or_default())
            }
            Step::Fork(meeting, steps) => meet(*meeting, &rows, &apply(steps, rows.clone(), states, next)?),
        };
        if rows.len() > MAX_ROWS {
            return None;
        }
    }
    Some(rows)
}

fn with_key(rows: &[Row], key: u8) -> Vec<Row> {
    rows.iter().filter(|row| row.key == key).cloned().collect()
}

fn per_key(rows: &[Row], mut make: impl FnMut(u8, Vec<Row>) -> Row) -> Vec<Row> {
    BTreeSet::from_iter(rows.iter().map(|row| row.key))
        .into_iter()
        .map(|key| make(key, with_key(rows, key)))
        .collect()
}

fn sum(rows: &[Row]) -> i64 {
    rows.iter().map(Row::amount).sum()
}

fn mixed(start: i64, rows: &[Row]) -> i64 {
    rows.iter().map(Row::amount).fold(start, mix)
}

fn stateless(verb: Verb, mut rows: Vec<Row>) -> Vec<Row> {
    use Verb::*;
    let each = rows.clone().into_iter();
    match verb {
        Map => each.map(|row| row.rekeyed()).collect(),
        Filter => each.filter(|row| row.amount() % 3 != 0).collect(),
        FlatMap => each.flat_map(|row| [row.rekeyed(), row]).collect(),
        TryMap => each.map(|row| if row.amount() < 0 { row } else { row.rekeyed() }).collect(),
        LookUpStatic => each
            .map(|row| Row::new(row.key, row.amount() + [0, 10, 20, 0, 0][usize::from(row.key)]))
            .collect(),
        Flaky | Shuffle | LocalOrShuffle | PartitionBy | Partition | Global | BatchGlobal | Hint => rows,
        BroadcastDistinct | Distinct => BTreeSet::from_iter(rows).into_iter().collect(),
        Sort => {
            rows.sort();
            rows
        }
        FirstN => stateless(Sort, rows).into_iter().rev().take(4).collect(),
        MinBy => each.rev().min_by_key(|row| row.key).into_iter().collect(),
        MaxBy => each.max_by_key(|row| row.key).into_iter().collect(),
        Sum => vec![Row::new(0, sum(&rows))],
        CountShares => vec![Row::new(1, rows.len() as i64)],
        Latest => rows.pop().into_iter().collect(),
        GroupSum => per_key(&rows, |key, rows| Row::new(key, sum(&rows))),
        GroupFold => per_key(&rows, |key, rows| Row::new(key, mixed(0, &rows))),
        GroupChain => {
            per_key(&rows, |key, rows| Row::paired(key, rows.iter().min().cloned(), rows.into_iter().max()))
        }
    }
}

fn stateful(verb: Stateful, rows: Vec<Row>, state: &mut State) -> Vec<Row> {
    let mut update = |key: u8, change: &dyn Fn(i64) -> i64| {
        let value = state.entry(key).or_default();
        *value = change(*value);
        Row::new(key, *value)
    };
    match verb {
        Stateful::Sum => per_key(&rows, |key, rows| update(key, &|old| old + sum(&rows))),
        Stateful::Fold => per_key(&rows, |key, rows| update(key, &|old| mixed(old, &rows))),
        Stateful::Chain => {
            per_key(&rows, |key, rows| update(key, &|old| old + 100 * rows.len() as i64 + sum(&rows)))
        }
        Stateful::GlobalSum => vec![update(0, &|old| old + sum(&rows))],
        Stateful::Machine => {
            let step = |row: Row| match state.remove(&row.key) {
                Some(first) => Some(Row::paired(row.key, Some(Row::new(row.key, first)), Some(row))),
                None => state.insert(row.key, row.amount()).and(None),
            };
            rows.into_iter().filter_map(step).collect()
        }
        Stateful::Table => {
            stateful(Stateful::Sum, rows, state);
            state.iter().map(|(&key, &sum)| Row::new(key, sum)).collect()
        }
        Stateful::LookUp => {
            let before =
                |row: &Row| Row::new(row.key, mix(*state.get(&row.key).unwrap_or(&17), row.amount()));
            let seen = rows.iter().map(before).collect();
            stateful(Stateful::Sum, rows, state);
            seen
        }
    }
}

fn meet(meeting: Meeting, left: &[Row], right: &[Row]) -> Vec<Row> {
    use Meeting::*;
    let mut rows = Vec::new();
    for key in 0..KEYS {
        let left = with_key(left, key);
        let right = with_key(right, key);
        match meeting {
            Merge => rows.extend([left, right].concat()),
            _ if left.is_empty() && right.is_empty() => {}
            Cogroup => rows.push(Row::new(key, mix(left.len() as i64, sum(&right)))),
            Left | Outer if right.is_empty() => {
                rows.extend(left.into_iter().map(|row| Row::paired(key, Some(row), None)))
            }
            Right | Outer if left.is_empty() => {
                rows.extend(right.into_iter().map(|row| Row::paired(key, None, Some(row))))
            }
            _ => {
                for left in left {
                    rows.extend(
                        right.iter().map(|right| Row::paired(key, Some(left.clone()), Some(right.clone()))),
                    );
                }
            }
        }
    }
    rows
}
