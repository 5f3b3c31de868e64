//! Makes the nodes of joins.

use datafusion::common::{JoinType, NullEquality, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{self as logical, Expr, lit, when};

use super::aggregate::group;
use super::calc::{Inputs, calc, select};
use super::call::Call;
use super::expr::{by_place, column, columns, columns_of, substitute};
use super::interval::bounded;
use super::node::{Join, JoinKind, Node, Op, Plan};
use crate::mistake::{Mistake, Result};

/// What a join is on.
#[derive(Clone, Default)]
pub(super) struct On {
    /// Each half is over the columns of its own side.
    pub keys: Vec<(Expr, Expr)>,
    pub nulls_match: bool,
    /// Over the columns of both sides.
    pub conditions: Vec<Expr>,
}

impl On {
    fn swapped(self, [left, right]: [usize; 2]) -> Self {
        let place = |at: usize| column(if at < left { at + right } else { at - left });
        Self {
            keys: self.keys.into_iter().map(|(a, b)| (b, a)).collect(),
            conditions: self.conditions.iter().map(|condition| substitute(condition, &place)).collect(),
            ..self
        }
    }
}

pub(super) fn convert(plan: &logical::Join, [left, right]: [Plan; 2]) -> Result<Plan> {
    let schemas = [plan.left.schema(), plan.right.schema()];
    let both = schemas[0].join(schemas[1])?;
    let keys = plan.on.iter().map(|(a, b)| Ok((by_place(a, schemas[0])?, by_place(b, schemas[1])?)));
    let on = On {
        keys: keys.collect::<Result<_>>()?,
        nulls_match: plan.null_equality == NullEquality::NullEqualsNull,
        conditions: plan
            .filter
            .iter()
            .flat_map(split_conjunction)
            .map(|it| by_place(it, &both))
            .collect::<Result<_>>()?,
    };
    let kind = match plan.join_type {
        JoinType::Inner => JoinKind::Pairs([false, false]),
        JoinType::Left => JoinKind::Pairs([true, false]),
        JoinType::Right => JoinKind::Pairs([false, true]),
        JoinType::Full => JoinKind::Pairs([true, true]),
        JoinType::LeftSemi | JoinType::RightSemi => JoinKind::Semi,
        JoinType::LeftAnti | JoinType::RightAnti => JoinKind::Anti,
        JoinType::LeftMark | JoinType::RightMark => JoinKind::Mark,
    };
    let (on, sides) = match plan.join_type {
        JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
            (on.swapped([left.width(), right.width()]), [right, left])
        }
        _ => (on, [left, right]),
    };
    if plan.null_aware { not_in(kind, on, plan.null_aware_value_keys, sides) } else { join(kind, on, sides) }
}

pub(super) fn join(kind: JoinKind, on: On, [left, right]: [Plan; 2]) -> Result<Plan> {
    if let Some(plan) = arranged(kind, &on, [&left, &right], true)? {
        return Ok(plan);
    }
    // A bound that a row carries must be on the left.
    if let JoinKind::Pairs([a, b]) = kind {
        let [width, other] = [left.width(), right.width()];
        if let Some(plan) =
            arranged(JoinKind::Pairs([b, a]), &on.clone().swapped([width, other]), [&right, &left], true)?
        {
            return select(plan, columns((other..other + width).chain(0..other)));
        }
    }
    arranged(kind, &on, [&left, &right], false)?.ok_or_else(|| Mistake::new("the join cannot be planned"))
}

/// With `in_time`, only if it has time bounds.
fn arranged(kind: JoinKind, on: &On, [left, right]: [&Plan; 2], in_time: bool) -> Result<Option<Plan>> {
    let gives_right = matches!(kind, JoinKind::Pairs(_));
    let (mut lefts, mut rights) =
        (Inputs::all_of(left), if gives_right { Inputs::all_of(right) } else { Inputs(Vec::new()) });
    let keys = on.keys.iter().map(|(a, b)| (lefts.place_of(a.clone()), rights.place_of(b.clone()))).collect();
    let read = on.conditions.iter().flat_map(columns_of).filter_map(|at| at.checked_sub(left.width()));
    let places: std::collections::BTreeMap<_, _> = read.map(|at| (at, rights.place_of(column(at)))).collect();
    let width = lefts.0.len();
    let place = |at: usize| column(at.checked_sub(left.width()).map_or(at, |at| width + places[&at]));
    let conditions = on.conditions.iter().map(|condition| substitute(condition, &place)).collect();
    let mut join = Join { kind, keys, nulls_match: on.nulls_match, conditions, reach: None };
    let mut sides = [select(left.clone(), lefts.0)?, select(right.clone(), rights.0)?];
    if in_time {
        let Some(found) = bounded(&join, &sides)? else { return Ok(None) };
        (join, sides) = found;
    }
    let more = if gives_right { right.width() } else { usize::from(kind == JoinKind::Mark) };
    select(Node::new(Op::Join(join), sides)?, columns((0..left.width()).chain(width..width + more))).map(Some)
}

/// `x IN (…)` is unknown if `x` has no match and either it or one of the values is NULL, unless there are none.
fn not_in(kind: JoinKind, on: On, values: usize, [left, right]: [Plan; 2]) -> Result<Plan> {
    let (Some(((value, listed), scope)), ..=1, []) = (on.keys.split_first(), values, &on.conditions[..])
    else {
        let mistake =
            Mistake::new("this NOT IN cannot be kept current, since any NULL could change every row");
        return Err(mistake.help("write NOT EXISTS").near(&["in"]));
    };
    let (width, count) = (left.width(), scope.len());
    let counts = group(right.clone(), scope.iter().map(|(_, key)| key.clone()).collect(), &|inputs| {
        Ok(vec![Call::count(Vec::new()), Call::count(vec![inputs.place_of(listed.clone())])])
    })?;
    // Unlike the counts, these two seldom change.
    let facts = [column(count).gt(lit(0_i64)), column(count).gt(column(count + 1))];
    let facts = select(counts, columns(0..count).into_iter().chain(facts).collect())?;
    let marked = join(JoinKind::Mark, on.clone(), [left, right])?;
    let keys = scope.iter().enumerate().map(|(at, (key, _))| (key.clone(), column(at))).collect();
    let both = join(JoinKind::Pairs([true, false]), On { keys, ..On::default() }, [marked, facts])?;
    let [matched, has_rows, has_null] = [width, width + count + 1, width + count + 2].map(column);
    let is_unknown = has_rows.is_true().and(has_null.or(value.clone().is_null()));
    let is_in =
        when(matched, lit(true)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))?;
    match kind {
        JoinKind::Mark => select(both, columns(0..width).into_iter().chain([is_in]).collect()),
        _ => calc(both, vec![is_in.is_false()], columns(0..width)),
    }
}
