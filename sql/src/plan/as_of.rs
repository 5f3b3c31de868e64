//! Makes the nodes of joins as of a time.

use datafusion::common::{JoinType, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{AsOfJoin, BinaryExpr, Expr, Operator, lit, when};

use super::calc::{Inputs, calc, merged, needs_watermark, retime, select, without_clock};
use super::describe::expression;
use super::expr::{as_column, by_place, column, columns, columns_of, substitute};
use super::join::On;
use super::node::{Clock, Node, Op, Plan};
use crate::functions::proctime;
use crate::logical::AsOf;
use crate::mistake::{Mistake, Result};

const WORDS: [&str; 2] = ["system_time", "match_condition"];

/// `JOIN … FOR SYSTEM_TIME AS OF`.
pub(super) fn convert(plan: &AsOf, sides: [Plan; 2]) -> Result<Plan> {
    let (both, width) = (plan.left.schema().join(plan.right.schema())?, sides[0].width());
    let side_of = |expr: &Expr| {
        let read = columns_of(expr);
        [read.iter().all(|&at| at < width), read.iter().all(|&at| at >= width)]
    };
    let of_right = |expr: &Expr| substitute(expr, &|at| column(at - width));
    let mut on = On::default();
    for condition in split_conjunction(&by_place(&plan.condition, &both)?) {
        match condition {
            Expr::BinaryExpr(BinaryExpr { left: a, op: Operator::Eq, right: b }) => {
                match (side_of(a), side_of(b)) {
                    ([true, false], [false, true]) => on.keys.push((Expr::clone(a), of_right(b))),
                    ([false, true], [true, false]) => on.keys.push((Expr::clone(b), of_right(a))),
                    _ => on.conditions.push(condition.clone()),
                }
            }
            _ => on.conditions.push(condition.clone()),
        }
    }
    let time = by_place(&plan.time, &both)?;
    if !side_of(&time)[0] {
        return Err(Mistake::new("the time must be one of the left side").near(&WORDS));
    }
    join(on, (time, None), plan.join_type == JoinType::Left, sides)
}

/// `ASOF JOIN … MATCH_CONDITION (…)`.
pub(super) fn convert_matched(plan: &AsOfJoin, sides: [Plan; 2]) -> Result<Plan> {
    let (left, right, matched) = (plan.left.schema(), plan.right.schema(), &plan.match_condition);
    if matched.op != Operator::GtEq {
        return Err(Mistake::new("a stream can be joined only with what came before")
            .help("compare with >=")
            .near(&WORDS));
    }
    let keys =
        plan.on.iter().map(|(a, b)| Ok((by_place(a, left)?, by_place(b, right)?))).collect::<Result<_>>()?;
    let times = (by_place(&matched.left, left)?, Some(by_place(&matched.right, right)?));
    join(On { keys, ..On::default() }, times, true, sides)
}

fn join(
    on: On,
    (time, version): (Expr, Option<Expr>),
    is_outer: bool,
    [left, right]: [Plan; 2],
) -> Result<Plan> {
    let [width, other] = [left.width(), right.width()];
    let (mut lefts, mut rights) = (Inputs::all_of(&left), Inputs::all_of(&right));
    let keys: Vec<_> = on.keys.into_iter().map(|(a, b)| (lefts.place_of(a), rights.place_of(b))).collect();
    let (named, version) = (expression(&time, &left.names), version.map(|version| rights.place_of(version)));
    let time = lefts.place_of(time);
    let (left, mut right) = (select(left, lefts.0)?, select(right, rights.0)?);
    let left = retime(left, time, 0)?;
    let clock = left.times[time]
        .and(left.clock)
        .ok_or_else(|| needs_watermark("a join as of a time", &named).near(&WORDS))?;
    let is_lookup = clock == Clock::Processing;
    let by_events =
        in_event_time(&left, time).filter(|_| keys.iter().all(|key| key.0 != time)).transpose()?;
    let (reads_clock_later, left) = (by_events.is_some(), by_events.unwrap_or(left));
    if !is_lookup {
        right = versions(right, &keys)?;
        // Of several times, the rows' own is the one from which the others are computed.
        let shifts =
            right.times.iter().enumerate().filter_map(|(at, time)| Some(((*time)?.exact()?.abs(), at)));
        let version = version.or_else(|| shifts.min().map(|(_, at)| at));
        let version = version.filter(|&at| right.times[at].is_some() && right.clock == Some(Clock::Event)).ok_or_else(|| {
            let help = if right.clock == Some(Clock::Processing) {
                "leave their PROCTIME() column out of the query, since it takes the place of a WATERMARK"
            } else {
                "declare a WATERMARK in their table, or look up the current row with FOR SYSTEM_TIME AS OF PROCTIME()"
            };
            Mistake::new("the versions on the right of this join need a time with a watermark").help(help).near(&WORDS)
        })?;
        right = retime(right, version, 0)?;
    }
    let start = left.width();
    let plan = Node::new(Op::AsOf { keys, is_lookup }, [left, right])?;
    let place = |at: usize| match at.checked_sub(width) {
        None if at == time && reads_clock_later => proctime().call(Vec::new()),
        None => column(at),
        Some(at) => column(start + at),
    };
    let mut conditions = Vec::from_iter(on.conditions.iter().map(|condition| substitute(condition, &place)));
    let mut outputs = Vec::from_iter((0..width + other).map(place));
    if !is_outer {
        conditions.insert(0, column(plan.width() - 1));
    } else if let Some(condition) = conjunction(std::mem::take(&mut conditions)) {
        if is_lookup {
            let mistake = Mistake::new("a left lookup joins on equal keys alone");
            return Err(mistake
                .help("put the other conditions in a view of the table, or in WHERE")
                .near(&WORDS));
        }
        for output in &mut outputs[width..] {
            *output = when(condition.clone(), output.clone()).end()?;
        }
    }
    calc(plan, conditions, outputs)
}

/// A lookup needs no time. So rows that read the clock only for it keep their own, and their windows can close.
fn in_event_time(rows: &Plan, time: usize) -> Option<Result<Plan>> {
    let (clocked, conditions, mut outputs) = merged(rows, &[], &columns(0..rows.width()));
    outputs[time] = lit(ScalarValue::TimestampMillisecond(None, None));
    let input = without_clock(&clocked, &conditions, &outputs)?;
    (input.clock == Some(Clock::Event)).then(|| calc(input, conditions, outputs))
}

/// A view that keeps the latest row of each key stands for all of its rows, as in Flink.
fn versions(right: Plan, keys: &[(usize, usize)]) -> Result<Plan> {
    let (mut below, mut conditions, mut outputs) = (right.clone(), Vec::new(), columns(0..right.width()));
    loop {
        match &below.op {
            Op::Calc { .. } => (below, conditions, outputs) = merged(&below, &conditions, &outputs),
            Op::View(_) => below = below.input().clone(),
            _ => break,
        }
    }
    let Op::Top(top) = &below.op else { return Ok(right) };
    let (rows, number) = (below.input(), below.width() - 1);
    let keys = std::collections::BTreeSet::from_iter(keys.iter().map(|&(_, key)| as_column(&outputs[key])));
    let is_latest = top.limit == 1 && rows.is_time(&top.order) && top.order[0].1.descending;
    if !is_latest
        || keys != top.partition.iter().copied().map(Some).collect()
        || conditions.iter().flat_map(columns_of).any(|at| at != number)
    {
        return Ok(right);
    }
    let first = |at| if at == number { lit(1_i64) } else { column(at) };
    let [conditions, outputs] =
        [conditions, outputs].map(|exprs| Vec::from_iter(exprs.iter().map(|expr| substitute(expr, &first))));
    calc(rows.clone(), conditions, outputs.into_iter().chain([column(top.order[0].0)]).collect())
}
