//! Makes a node, and works out its properties from its inputs.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::ExprSchemable;
use xxhash_rust::xxh3::Xxh3;

use super::call::OverCall;
use super::expr;
use super::node::{Clock, Grouping, Join, JoinKind, Node, Op, Plan, Time};
use crate::logical::WindowKind;
use crate::mistake::{Mistake, Result};
use crate::row::arrays::plain_type;
use crate::syntax::limits;
use crate::syntax::types::{TIMESTAMP, check_nesting, sql_name};

impl Node {
    pub(crate) fn new(op: Op, inputs: impl IntoIterator<Item = Plan>) -> Result<Plan> {
        let inputs = Vec::from_iter(inputs);
        let depth = inputs.iter().map(|input| input.depth + 1).max().unwrap_or(0);
        if depth > limits::CHAIN {
            let message = format!("more than {} operators come one after another", limits::CHAIN);
            return Err(Mistake::new(message).help("divide the job in two, with a table between them"));
        }
        let mut node = Self {
            op,
            depth,
            inputs,
            types: Vec::new(),
            names: Vec::new(),
            appends: true,
            key: None,
            clock: None,
            times: Vec::new(),
            id: 0,
        };
        node.types = node.find_types()?;
        if let Some(data_type) = node.types.iter().find(|data_type| plain_type(data_type).is_none()) {
            return Err(Mistake::new(format_args!("a column cannot be of type {}", sql_name(data_type)))
                .help("CAST it to another"));
        }
        node.types.iter().try_for_each(|data_type| check_nesting(data_type, 0))?;
        node.names = node.find_names();
        node.appends = node.find_appends();
        node.key = node.find_key();
        (node.clock, node.times) =
            node.find_times().map_or_else(Default::default, |(clock, times)| (Some(clock), times));
        node.times.resize(node.width(), None);
        let mut id = Xxh3::new();
        let names = node.input_names();
        id.update(node.label_over(&names).as_bytes());
        if node.has_namesake(&names) {
            let places = Vec::from_iter((0..names.len()).map(|at| format!("${at}")));
            id.update(node.label_over(&places).as_bytes());
        }
        // A label does not tell 1 from 1.0.
        if let Op::Calc { .. } = node.op {
            node.types.iter().for_each(|data_type| id.update(sql_name(data_type).as_bytes()));
        }
        node.inputs.iter().for_each(|input| id.update(&input.id.to_le_bytes()));
        node.id = id.digest128();
        Ok(Arc::new(node))
    }

    fn find_types(&self) -> Result<Vec<DataType>> {
        let mut types = self.inputs.first().map_or_else(Vec::new, |input| input.types.clone());
        match &self.op {
            Op::Scan(table) => types = table.scan_types(),
            Op::View(_) | Op::Unit | Op::Retime { .. } | Op::Union => {}
            Op::Calc { outputs, .. } => {
                let schema = expr::schema(&types)?;
                types = outputs.iter().map(|output| output.get_type(&schema)).collect::<Result<_, _>>()?;
            }
            Op::Proctime => types.push(TIMESTAMP),
            &Op::Unnest { column, .. } => match plain_type(&types[column]) {
                Some(DataType::List(item)) => types[column] = item.data_type().clone(),
                _ => return Err(Mistake::new("UNNEST takes an ARRAY").near(&["unnest"])),
            },
            Op::Windows { .. } => types.extend([TIMESTAMP; 3]),
            Op::Aggregate(aggregate) => {
                types.truncate(aggregate.keys);
                types.extend(aggregate.calls.iter().map(|call| call.returns.clone()));
                if let Grouping::Window(_) = aggregate.grouping {
                    types.extend([TIMESTAMP; 3]);
                }
            }
            Op::Top(_) => types.push(DataType::Int64),
            Op::Over(over) => types.extend(over.calls.iter().map(|call| match call {
                OverCall::RowNumber | OverCall::Rank { .. } => DataType::Int64,
                &OverCall::Shift { column, .. } => self.input().types[column].clone(),
                OverCall::Aggregate(call, _) => call.returns.clone(),
            })),
            Op::Join(Join { kind: JoinKind::Pairs(_), .. }) => types.extend_from_slice(&self.inputs[1].types),
            Op::Join(join) => types.extend((join.kind == JoinKind::Mark).then_some(DataType::Boolean)),
            Op::AsOf { .. } => types.extend(self.inputs[1].types.iter().cloned().chain([DataType::Boolean])),
        }
        Ok(types)
    }

    fn find_appends(&self) -> bool {
        let inputs_append = self.inputs.iter().all(|input| input.appends);
        match &self.op {
            Op::Scan(table) => table.connector.appends(),
            Op::Aggregate(aggregate) => aggregate.grouping != Grouping::Updating,
            Op::Top(top) => {
                top.closes || inputs_append && self.keeps_first() && self.input().is_arrival(&top.order)
            }
            Op::Over(over) => over.in_time,
            Op::Join(join) => {
                join.reach.is_some()
                    || inputs_append && matches!(join.kind, JoinKind::Pairs([false, false]) | JoinKind::Semi)
            }
            Op::AsOf { .. } | Op::Windows { kind: WindowKind::Session { .. }, .. } | Op::Retime { .. } => {
                true
            }
            _ => inputs_append,
        }
    }

    /// Whether it keeps the earliest row of each partition.
    pub(crate) fn keeps_first(&self) -> bool {
        matches!(&self.op, Op::Top(top) if top.limit == 1 && self.input().is_time(&top.order) && !top.order[0].1.descending)
    }

    fn find_key(&self) -> Option<Vec<usize>> {
        let key_of = |input: usize| self.inputs[input].key.clone();
        let last = self.width().saturating_sub(1);
        match &self.op {
            Op::Scan(table) => Some(table.primary_key.clone()).filter(|key| !key.is_empty()),
            Op::Unit => Some(Vec::new()),
            Op::Calc { outputs, .. } => key_of(0)?
                .iter()
                .map(|&key| outputs.iter().position(|output| expr::as_column(output) == Some(key)))
                .collect(),
            Op::Union | Op::Unnest { .. } => None,
            Op::Windows { .. } => Some([key_of(0)?, vec![last - 1]].concat()),
            Op::Aggregate(aggregate) => {
                let window = matches!(aggregate.grouping, Grouping::Window(_)).then(|| [last - 2, last - 1]);
                Some((0..aggregate.keys).chain(window.into_iter().flatten()).collect())
            }
            Op::Top(top) => {
                Some(top.partition.iter().copied().chain((top.limit > 1).then_some(last)).collect())
            }
            // A row of each side can stand alone, and both keys can be empty or NULL.
            Op::Join(Join { kind: JoinKind::Pairs([true, true]), .. }) => None,
            Op::AsOf { keys, is_lookup: true } => {
                let finds_one = key_of(1)?.iter().all(|&column| keys.iter().any(|key| key.1 == column));
                key_of(0).filter(|_| finds_one)
            }
            Op::Join(Join { kind: JoinKind::Pairs(_), .. }) => Some(
                key_of(0)?
                    .into_iter()
                    .chain(key_of(1)?.iter().map(|key| key + self.input().width()))
                    .collect(),
            ),
            _ => key_of(0),
        }
    }

    fn find_times(&self) -> Option<(Clock, Vec<Option<Time>>)> {
        let only = |column: usize| (0..=column).map(|at| (at == column).then_some(Time::EXACT)).collect();
        match &self.op {
            Op::Scan(table) => return Some((Clock::Event, only(table.watermark.as_ref()?.column))),
            Op::Proctime => return Some((Clock::Processing, only(self.width() - 1))),
            _ => {}
        }
        let input = self.inputs.first()?;
        let (clock, mut times) = (input.clock?, input.times.clone());
        let moved = |times: &[Option<Time>], least, most| {
            Vec::from_iter(times.iter().map(|time| Some((*time)?.plus(least, most))))
        };
        match &self.op {
            Op::Calc { outputs, .. } => {
                let time_of = |output| {
                    expr::shifted_column(output).and_then(|(at, by)| Some(input.times[at]?.plus(by, by)))
                };
                times = outputs.iter().map(time_of).collect();
            }
            &Op::Retime { column, minus } => {
                let old = times[column]?;
                times = moved(&times, minus - old.most, minus - old.least);
                times[column] = Some(Time { least: minus, most: minus, ..old });
            }
            Op::Union => {
                for other in &self.inputs {
                    other.clock.filter(|&other| other == clock)?;
                    for (time, other) in times.iter_mut().zip(&other.times) {
                        *time = time.zip(*other).map(|(a, b)| Time {
                            least: a.least.min(b.least),
                            most: a.most.max(b.most),
                            is_window: a.is_window && b.is_window,
                        });
                    }
                }
            }
            &Op::Windows { kind, time, .. } => {
                times[time].filter(|time| time.exact() == Some(0))?;
                times = match kind {
                    WindowKind::Hop { size, .. } | WindowKind::Cumulate { size, .. } => {
                        moved(&times, 1 - size, 0)
                    }
                    WindowKind::Session { .. } => vec![None; times.len()],
                };
                times.extend(window_times(kind));
            }
            Op::Aggregate(aggregate) => match aggregate.grouping {
                Grouping::Updating => return None,
                Grouping::Instant => times.truncate(aggregate.keys),
                Grouping::Window(kind) => {
                    times = [vec![None; self.width() - 3], window_times(kind).into()].concat()
                }
            },
            Op::Top(top) if !top.closes && !self.keeps_first() => return None,
            Op::Over(_) => return None,
            Op::Join(join) => {
                let reach = join.reach.filter(|reach| reach.until.is_none())?;
                let JoinKind::Pairs(outer) = join.kind else {
                    return Some((clock, moved(&times, -reach.after, 0)));
                };
                // A pair has the later of its times, and a side that can be missing has none.
                let sides =
                    [(&self.inputs[0], reach.after, outer[1]), (&self.inputs[1], reach.before, outer[0])];
                let side = |(side, wait, is_optional): (&Plan, i64, bool)| {
                    if is_optional { vec![None; side.width()] } else { moved(&side.times, -wait, 0) }
                };
                times = sides.map(side).concat();
            }
            _ => {}
        }
        Some((clock, times))
    }
}

/// A window's rows have the time of its last millisecond.
fn window_times(kind: WindowKind) -> [Option<Time>; 3] {
    let bound = |least, most| Time { least, most, is_window: true };
    let start = match kind {
        WindowKind::Hop { size, .. } => Some(bound(1 - size, 1 - size)),
        WindowKind::Cumulate { size, step, .. } => Some(bound(1 - size, 1 - step)),
        WindowKind::Session { .. } => None,
    };
    [start, Some(bound(1, 1)), Some(bound(0, 0))]
}
