//! Finds the time bounds in a join's conditions, which let it forget rows.

use std::collections::BTreeMap;

use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::calc::retime;
use super::expr::{column, shifted_column};
use super::node::{Join, JoinKind, Plan, Reach};
use crate::mistake::Result;

/// The library's limit.
const FARTHEST: i64 = 100 * 365 * 86_400_000;

/// On a right column less a left one, with both ends included.
#[derive(Clone, Copy, Default)]
struct Bounds {
    least: Option<i64>,
    most: Option<i64>,
    /// How many of the join's conditions they stand for.
    conditions: usize,
}

/// By the left and the right column.
fn bounds(join: &Join, [left, right]: &[Plan; 2]) -> BTreeMap<(usize, usize), Bounds> {
    let mut found = BTreeMap::<_, Bounds>::new();
    let keys = Vec::from_iter(join.keys.iter().map(|&(a, b)| column(a).eq(column(left.width() + b))));
    for (condition, is_key) in
        keys.iter().map(|key| (key, true)).chain(join.conditions.iter().map(|it| (it, false)))
    {
        let Expr::BinaryExpr(BinaryExpr { left: a, op, right: b }) = condition else { continue };
        let (Some(a), Some(b), Some(swapped)) = (shifted_column(a), shifted_column(b), op.swap()) else {
            continue;
        };
        let (of_right, op, of_left) = if a.0 < b.0 { (b, swapped, a) } else { (a, *op, b) };
        let Some(at) = of_right.0.checked_sub(left.width()).filter(|_| of_left.0 < left.width()) else {
            continue;
        };
        let bound = of_left.1 - of_right.1;
        let (least, most) = match op {
            Operator::Eq => (Some(bound), Some(bound)),
            Operator::GtEq => (Some(bound), None),
            Operator::Gt => (Some(bound + 1), None),
            Operator::LtEq => (None, Some(bound)),
            Operator::Lt => (None, Some(bound - 1)),
            _ => continue,
        };
        if right.times[at].is_some() && left.types[of_left.0] == right.types[at] && bound.abs() < FARTHEST / 2
        {
            let known = found.entry((of_left.0, at)).or_default();
            let most = most.into_iter().chain(known.most).min();
            *known = Bounds {
                least: known.least.max(least),
                most,
                conditions: known.conditions + usize::from(!is_key),
            };
        }
    }
    found
}

/// The join with its reach, and its inputs timed by the columns that it is between.
pub(super) fn bounded(join: &Join, sides: &[Plan; 2]) -> Result<Option<(Join, [Plan; 2])>> {
    let [left, right] = sides;
    if left.clock.is_none()
        || left.clock != right.clock
        || matches!(join.kind, JoinKind::Semi | JoinKind::Mark)
    {
        return Ok(None);
    }
    let found = bounds(join, sides);
    // Each has the columns, their bounds, and perhaps a left column from which the upper bound counts.
    let mut candidates = Vec::new();
    for (&(a, b), &Bounds { least, most, conditions }) in
        found.iter().filter(|((a, _), _)| left.times[*a].is_some())
    {
        let Some(least) = least else { continue };
        candidates
            .extend(most.filter(|&most| least <= most).map(|most| (None, (a, b), least, most, conditions)));
        for (&(end, _), other) in
            found.iter().filter(|((end, other), _)| *other == b && *end != a && most.is_none())
        {
            let conditions = conditions + other.conditions;
            candidates.extend(
                other
                    .most
                    .filter(|_| other.least.is_none())
                    .map(|most| (Some(end), (a, b), least, most, conditions)),
            );
        }
    }
    let exactness = |side: &Plan, at: usize| side.times[at].map(|time| time.most - time.least);
    candidates.sort_by_key(|&(until, (a, b), least, most, _)| {
        (until.is_some(), most - least, exactness(left, a), exactness(right, b))
    });
    // The library's outer joins know no other condition.
    let is_inner = join.kind == JoinKind::Pairs([false, false]);
    let Some(&(until, (a, b), least, most, conditions)) =
        candidates.iter().find(|it| is_inner || it.4 == join.conditions.len())
    else {
        return Ok(None);
    };
    let offset = |side: &Plan, at: usize| side.times[at].and_then(|time| time.exact()).unwrap_or(0);
    let (of_left, mut of_right) = (offset(left, a), offset(right, b));
    // The library's reach holds the left tuple's own time, so the right one's is moved until it does.
    of_right = of_right.max(least + of_left);
    if until.is_none() {
        of_right = of_right.min(most + of_left);
    }
    let after = if until.is_some() { most - of_right } else { most + of_left - of_right };
    let reach = Some(Reach { before: of_right - of_left - least, after, until });
    let conditions = if conditions == join.conditions.len() { Vec::new() } else { join.conditions.clone() };
    let sides = [retime(left.clone(), a, of_left)?, retime(right.clone(), b, of_right)?];
    Ok(Some((Join { reach, conditions, ..join.clone() }, sides)))
}
