//! A pipeline as a topology.

use std::collections::BTreeMap;
use std::sync::Arc;

use leister::prelude::*;
use leister::state::StateSpec;
use leister::{Key, Value};

use super::faults::Faults;
use super::pipeline::{Meeting, Row, Stateful, Step, Verb, mix};

/// A state's number, a key and its value.
pub type Entry = (usize, u8, i64);

/// Adds the steps, and the function `states`, which gives every entry of every state.
pub fn build(steps: &[Step], rows: Stream<Row>, faults: &Arc<Faults>) -> Stream<Row> {
    let request = rows.topology().new_drpc_stream("states");
    let mut builder = Builder { faults: faults.clone(), entries: Vec::new(), request, statics: 0 };
    let rows = builder.verb(Verb::Flaky, rows);
    let rows = builder.steps(steps, rows);
    let rows = builder.verb(Verb::Flaky, rows);
    let none = builder.request.filter_map(|_| None);
    builder.entries.into_iter().fold(none, Stream::merge).sorted_by(Ord::cmp).reply();
    rows
}

struct Builder {
    faults: Arc<Faults>,
    request: Stream<String>,
    /// For each state, its part of the reply.
    entries: Vec<Stream<Entry>>,
    statics: usize,
}

fn by_key(rows: Stream<Row>) -> GroupedStream<u8, Row> {
    rows.group_by(|row| row.key)
}

fn amounts(rows: Stream<Row>) -> GroupedStream<u8, i64> {
    rows.group_each(|row, out| out.emit_owned(row.key, row.amount()))
}

fn to_rows(pairs: Stream<(u8, i64)>) -> Stream<Row> {
    pairs.map(|(key, amount)| Row::new(key, amount))
}

fn mixing() -> impl Reducer<Row, Value = i64> {
    fold(0, |total, row: Row| *total = mix(*total, row.amount()))
}

impl Builder {
    fn steps(&mut self, steps: &[Step], rows: Stream<Row>) -> Stream<Row> {
        steps.iter().fold(rows, |rows, step| match step {
            Step::Verb(verb) => self.verb(*verb, rows),
            Step::State { verb, transactional: true } => self.state(*verb, Transactional::with_log(), rows),
            Step::State { verb, .. } => self.state(*verb, Opaque::with_log(), rows),
            Step::Fork(meeting, steps) => meet(*meeting, rows.clone(), self.steps(steps, rows)),
        })
    }

    fn verb(&mut self, verb: Verb, rows: Stream<Row>) -> Stream<Row> {
        match verb {
            Verb::Map => rows.map(|row| row.rekeyed()),
            Verb::Filter => rows.filter(|row| row.amount() % 3 != 0),
            Verb::FlatMap => rows.flat_map(|row| [row.rekeyed(), row]),
            Verb::TryMap => {
                let (good, bad) =
                    rows.try_map(|row| if row.amount() < 0 { Err("a refund") } else { Ok(row.rekeyed()) });
                good.merge(bad.map(|bad| bad.tuple))
            }
            Verb::Flaky => {
                let faults = self.faults.clone();
                rows.try_each(move |row, out| {
                    out.emit(row);
                    faults.call()
                })
            }
            Verb::LookUpStatic => {
                self.statics += 1;
                let bonus = BTreeMap::from([(1, 10), (2, 20)]);
                let bonus = rows.topology().new_static_state(&format!("bonus-{}", self.statics), bonus);
                rows.bulk_query(&bonus, |bonus, rows| {
                    Ok(rows.iter().map(|row| bonus.get(&row.key).copied()).collect())
                })
                .map(|(row, bonus)| Row::new(row.key, row.amount() + bonus.unwrap_or(0)))
            }
            Verb::Shuffle => rows.shuffle(),
            Verb::LocalOrShuffle => rows.local_or_shuffle(),
            Verb::PartitionBy => rows.partition_by(Row::clone),
            Verb::Partition => rows.partition(|row, count| usize::from(row.key) % count),
            Verb::Global => rows.global(),
            Verb::BatchGlobal => rows.batch_global(),
            Verb::Hint => rows.parallelism_hint(2),
            Verb::BroadcastDistinct => rows.broadcast().distinct(),
            Verb::Distinct => rows.distinct(),
            Verb::Sort => rows.sorted_by(Ord::cmp),
            Verb::FirstN => rows.first_n(4, |a, b| b.cmp(a)),
            Verb::MinBy => rows.min_by(|row| row.key),
            Verb::MaxBy => rows.max_by(|row| row.key),
            Verb::Sum => rows.aggregate_of(Row::amount, Sum).map(|sum| Row::new(0, sum)),
            Verb::CountShares => {
                rows.partition_aggregate(Count).aggregate(Sum).map(|count| Row::new(1, count as i64))
            }
            Verb::Latest => rows.aggregate(Latest).filter_map(|last| last),
            Verb::GroupSum => to_rows(amounts(rows).partition_aggregate(Sum).aggregate(Sum)),
            Verb::GroupFold => to_rows(by_key(rows).aggregate(mixing())),
            Verb::GroupChain => {
                let chain = by_key(rows).chained_agg().aggregate(Min).aggregate(Max);
                chain.chain_end().map(|(key, (min, max))| Row::paired(key, min, max))
            }
        }
    }

    fn state(&mut self, verb: Stateful, spec: StateSpec, rows: Stream<Row>) -> Stream<Row> {
        let name = &format!("state-{}", self.entries.len());
        match verb {
            Stateful::Sum => {
                self.publish(&amounts(rows).persistent_aggregate(name, spec, Sum), |entry| entry)
            }
            Stateful::Fold => {
                self.publish(&by_key(rows).persistent_aggregate(name, spec, mixing()), |entry| entry)
            }
            Stateful::Chain => {
                let chain =
                    amounts(rows).chained_agg().aggregate(Count).named("count").aggregate(Sum).named("sum");
                self.publish(&chain.persistent_aggregate(name, spec), |(key, (count, sum))| {
                    (key, 100 * count as i64 + sum)
                })
            }
            Stateful::GlobalSum => {
                let sum = rows.map(|row| row.amount()).persistent_aggregate(name, spec, Sum);
                self.publish(&sum, |((), sum)| (0, sum))
            }
            Stateful::Machine => {
                let (state, emitted) =
                    by_key(rows).persistent_each(name, spec, |_, held, row, out| match held.remove() {
                        Some(first) => out.emit(Row::paired(row.key, Some(first), Some(row))),
                        None => drop(held.set(row)),
                    });
                let _ = self.publish(&state, |(key, row)| (key, row.amount()));
                emitted
            }
            Stateful::Table | Stateful::LookUp => {
                let sums = amounts(rows.clone()).persistent_aggregate(name, spec, Sum);
                let _ = self.publish(&sums, |entry| entry);
                match verb {
                    Stateful::Table => to_rows(sums.table_stream()),
                    _ => rows
                        .state_query_by(&sums, |row| row.key)
                        .map(|(row, sum)| Row::new(row.key, mix(sum.unwrap_or(17), row.amount()))),
                }
            }
        }
    }

    /// Adds the state to the reply, and returns its new values.
    fn publish<K: Key, V: Value>(
        &mut self,
        state: &MapState<K, V>,
        plain: fn((K, V)) -> (u8, i64),
    ) -> Stream<Row> {
        let number = self.entries.len();
        let entries =
            self.request.clone().state_query(state, MapScan).map(move |(_, key, value)| plain((key, value)));
        self.entries.push(entries.map(move |(key, value)| (number, key, value)));
        to_rows(state.new_values_stream().map(plain))
    }
}

fn meet(meeting: Meeting, left: Stream<Row>, right: Stream<Row>) -> Stream<Row> {
    if let Meeting::Merge = meeting {
        return left.merge(right);
    }
    let left = by_key(left);
    let right = by_key(right);
    match meeting {
        Meeting::Inner => {
            left.join(right).map(|(key, left, right)| Row::paired(key, Some(left), Some(right)))
        }
        Meeting::Left => left.left_join(right).map(|(key, left, right)| Row::paired(key, Some(left), right)),
        Meeting::Right => {
            left.right_join(right).map(|(key, left, right)| Row::paired(key, left, Some(right)))
        }
        Meeting::Outer => left.outer_join(right).map(|(key, left, right)| Row::paired(key, left, right)),
        Meeting::Cogroup | Meeting::Merge => left.cogroup(right).map(|(key, left, right)| {
            Row::new(key, mix(left.len() as i64, right.iter().map(Row::amount).sum()))
        }),
    }
}
