//! A group's accumulators. Their bytes are part of the stored format.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use leister::aggregate::Combiner;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::exact::Exact;
use crate::plan::{Call, Function};
use crate::row::{Cell, Delta, Direction, Raw, Row};
use crate::syntax::types::sql_name;

#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    pub rows: i64,
    /// One for each call, or none at all.
    slots: Vec<Slot>,
}

#[derive(Clone, Debug, Default)]
enum Slot {
    #[default]
    Empty,
    Count(i64),
    Integers {
        count: i64,
        sum: i128,
    },
    Numbers(Box<Moments>),
    /// The arguments of the row that leads.
    Leader(Row),
    /// Where rows can go, the leader comes from a state of its own, as a change.
    Leaders(Vec<(Row, i64)>),
}

#[derive(Clone, Debug)]
struct Moments {
    count: i64,
    sum: Exact,
    squares: Exact,
}

/// What adds to a group's totals.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input {
    Row(Delta),
    Part(Totals),
}

#[derive(Clone)]
pub(crate) struct Aggregation {
    pub calls: Arc<[Call]>,
    pub appends: bool,
}

impl Call {
    pub(crate) fn takes(&self, row: &Row) -> bool {
        self.filter.is_none_or(|column| row.at(column).cell() == Cell::Bool(true))
            && self.not_null.iter().all(|&column| !row.at(column).is_null())
    }

    fn number(&self, number: Raw<'_>, copies: i64) -> Slot {
        match (&self.function, number) {
            (Function::Count, _) => Slot::Count(copies),
            (Function::Sum | Function::Avg, number) if let Cell::Int(integer) = number.cell() => {
                Slot::Integers { count: copies, sum: i128::from(integer) * i128::from(copies) }
            }
            (function, number) => {
                let exact = Exact::of(number.cell());
                let squares = if matches!(function, Function::Variance { .. }) {
                    exact.squared()
                } else {
                    Exact::default()
                };
                Slot::Numbers(Box::new(Moments {
                    count: copies,
                    sum: exact.times(copies),
                    squares: squares.times(copies),
                }))
            }
        }
    }

    fn add(&self, total: &mut Slot, part: Slot) {
        match (total, part) {
            (_, Slot::Empty) => {}
            (Slot::Count(total), Slot::Count(more)) => *total += more,
            (Slot::Integers { count, sum }, Slot::Integers { count: more, sum: added }) => {
                (*count, *sum) = (*count + more, *sum + added);
            }
            (Slot::Numbers(total), Slot::Numbers(part)) => {
                total.count += part.count;
                total.sum.add(part.sum);
                total.squares.add(part.squares);
            }
            (Slot::Leader(leader), Slot::Leader(later)) => {
                let takes_lead = match &self.function {
                    Function::Extreme(order)
                        if self.by_arrival && later.at(0).bytes() == leader.at(0).bytes() =>
                    {
                        order[0].descending
                    }
                    Function::Extreme(order) => compare(order, &later, leader).is_lt(),
                    function => *function == Function::Edge { last: true },
                };
                if takes_lead {
                    *leader = later;
                }
            }
            (Slot::Leaders(leaders), Slot::Leaders(changes)) => {
                for (row, diff) in changes {
                    match leaders.iter_mut().find(|(known, _)| *known == row) {
                        Some((_, copies)) => *copies += diff,
                        None => leaders.push((row, diff)),
                    }
                }
                leaders.retain(|&(_, copies)| copies != 0);
            }
            (total, part) => *total = part,
        }
    }

    /// `None` if its type cannot hold it.
    fn result<'a>(&self, slot: &'a Slot) -> Option<Cell<'a>> {
        let last = |row: &'a Row| row.cells().iter().last();
        match slot {
            Slot::Empty if self.function == Function::Count => Some(Cell::Int(0)),
            Slot::Empty | Slot::Integers { count: ..=0, .. } => Some(Cell::Null),
            &Slot::Count(count) => Some(Cell::Int(count)),
            &Slot::Integers { sum, .. } if self.returns.is_integer() => sum.try_into().ok().map(Cell::Int),
            // Both are floats exactly, so this rounds once.
            &Slot::Integers { count, sum } if self.function == Function::Avg && sum.abs() < 1 << 53 => {
                Some(Cell::Float(sum as f64 / count as f64))
            }
            &Slot::Integers { count, sum } => self.of_sum(&Exact::of_integer(sum), count),
            Slot::Numbers(it) => match self.function {
                Function::Variance { sample, root } => {
                    Some(it.variance(sample).map_or(Cell::Null, |variance| {
                        Cell::Float(if root { variance.sqrt() } else { variance })
                    }))
                }
                _ if it.count <= 0 => Some(Cell::Null),
                _ => self.of_sum(&it.sum, it.count),
            },
            Slot::Leader(row) => last(row),
            Slot::Leaders(leaders) => {
                leaders.iter().find(|it| it.1 > 0).map_or(Some(Cell::Null), |(row, _)| last(row))
            }
        }
    }

    fn of_sum(&self, sum: &Exact, count: i64) -> Option<Cell<'static>> {
        let divisor = if self.function == Function::Avg { count.into() } else { 1 };
        let DataType::Decimal128(precision, scale) = self.returns else {
            return Some(sum.float(divisor))
                .filter(|float| float.is_finite() || !sum.is_finite())
                .map(Cell::Float);
        };
        let digits = sum
            .decimal(divisor, scale)
            .filter(|digits| digits.unsigned_abs() < 10_u128.pow(precision.into()))?;
        Some(Cell::Decimal { digits, scale })
    }
}

impl Moments {
    fn variance(&self, sample: bool) -> Option<f64> {
        let divisor = i128::from(self.count) * i128::from(self.count - i64::from(sample));
        let mut spread = self.squares.clone().times(self.count);
        spread.add(self.sum.squared().times(-1));
        (divisor > 0).then(|| if self.sum.is_finite() { spread.float(divisor) } else { f64::NAN })
    }
}

/// Equal rows go by their bytes, so that the order of their arrival does not matter.
fn compare(order: &[Direction], a: &Row, b: &Row) -> Ordering {
    let mut columns = order
        .iter()
        .zip(a.cells().raw().zip(b.cells().raw()))
        .map(|(direction, (a, b))| direction.compare(a, b));
    columns.find(|order| order.is_ne()).unwrap_or_else(|| a.cmp(b))
}

impl Aggregation {
    /// What a row adds, but for the calls that have a state of their own.
    pub(crate) fn of_row(&self, row: &Row, diff: i64) -> Totals {
        let slot = |call: &Call| match call.function {
            _ if call.distinct || !call.takes(row) => Slot::Empty,
            Function::Count => Slot::Count(diff),
            Function::Extreme(_) if !self.appends => Slot::Empty,
            Function::Extreme(_) | Function::Edge { .. } => Slot::Leader(row.project(&call.arguments)),
            _ => call.number(row.at(call.arguments[0]), diff),
        };
        Totals { rows: diff, slots: self.calls.iter().map(slot).collect() }
    }

    /// What a distinct value adds to each of these calls, as it comes or goes.
    pub(crate) fn of_value(&self, value: Raw<'_>, calls: impl Iterator<Item = (usize, i64)>) -> Totals {
        let mut slots = vec![Slot::Empty; self.calls.len()];
        calls.for_each(|(call, diff)| slots[call] = self.calls[call].number(value, diff));
        Totals { rows: 0, slots }
    }

    pub(crate) fn of_new_leader(&self, call: usize, [old, new]: [Option<Row>; 2]) -> Totals {
        let mut slots = vec![Slot::Empty; self.calls.len()];
        slots[call] =
            Slot::Leaders(old.map(|row| (row, -1)).into_iter().chain(new.map(|row| (row, 1))).collect());
        Totals { rows: 0, slots }
    }

    pub(crate) fn add(&self, total: &mut Totals, part: Totals) {
        total.rows += part.rows;
        if total.slots.is_empty() {
            total.slots = part.slots;
        } else {
            self.calls
                .iter()
                .zip(&mut total.slots)
                .zip(part.slots)
                .for_each(|((call, total), part)| call.add(total, part));
        }
    }

    /// Appends the calls' results.
    pub(crate) fn write(&self, totals: &Totals, out: &mut Vec<u8>) -> Result<(), String> {
        for (at, call) in self.calls.iter().enumerate() {
            let result = call.result(totals.slots.get(at).unwrap_or(&Slot::Empty));
            result.ok_or_else(|| format!("an aggregate overflows {}", sql_name(&call.returns)))?.write(out);
        }
        Ok(())
    }
}

impl Combiner<Input> for Aggregation {
    type Value = Totals;

    fn zero(&self) -> Totals {
        Totals::default()
    }

    fn init(&self, input: &Input) -> Totals {
        match input {
            Input::Row(delta) => self.of_row(&delta.row, delta.diff),
            Input::Part(part) => part.clone(),
        }
    }

    fn combine(&self, total: &mut Totals, part: Totals) {
        self.add(total, part);
    }
}

impl Slot {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Empty => Cell::Null.write(out),
            &Self::Count(count) => Cell::Int(count).write(out),
            &Self::Integers { count, sum } => {
                Cell::Struct(Row::of([Cell::Int(count), Cell::Decimal { digits: sum, scale: 0 }]).cells())
                    .write(out);
            }
            Self::Numbers(it) => {
                let parts = Row::build(|out| {
                    Cell::Int(it.count).write(out);
                    it.sum.write(out);
                    it.squares.write(out);
                });
                Cell::Struct(parts.cells()).write(out);
            }
            Self::Leader(row) => Cell::Bytes(row.bytes()).write(out),
            Self::Leaders(leaders) => {
                let cells =
                    leaders.iter().flat_map(|(row, copies)| [Cell::Bytes(row.bytes()), Cell::Int(*copies)]);
                Cell::List(Row::of(cells).cells()).write(out);
            }
        }
    }

    fn read(cell: Cell<'_>) -> Option<Self> {
        Some(match cell {
            Cell::Null => Self::Empty,
            Cell::Int(count) => Self::Count(count),
            Cell::Struct(parts) => match [0, 1, 2].map(|at| parts.at(at).cell()) {
                [Cell::Int(count), Cell::Decimal { digits, .. }, _] => Self::Integers { count, sum: digits },
                [Cell::Int(count), Cell::Struct(sum), Cell::Struct(squares)] => {
                    Self::Numbers(Box::new(Moments {
                        count,
                        sum: Exact::read(sum)?,
                        squares: Exact::read(squares)?,
                    }))
                }
                _ => return None,
            },
            Cell::Bytes(row) => Self::Leader(Row::new(row)),
            Cell::List(leaders) => {
                let leader = |pair: &[Cell<'_>]| match *pair {
                    [Cell::Bytes(row), Cell::Int(copies)] => Some((Row::new(row), copies)),
                    _ => None,
                };
                Self::Leaders(Vec::from_iter(leaders.iter()).chunks(2).map(leader).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::with_capacity(64);
        Cell::Int(self.rows).write(&mut bytes);
        self.slots.iter().for_each(|slot| slot.write(&mut bytes));
        out.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Totals {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let row = Row::deserialize(from)?;
        match (row.at(0).cell(), row.cells().iter().skip(1).map(Slot::read).collect()) {
            (Cell::Int(rows), Some(slots)) => Ok(Self { rows, slots }),
            _ => Err(D::Error::custom("these are no totals of a group")),
        }
    }
}
