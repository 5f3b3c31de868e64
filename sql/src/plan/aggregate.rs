//! Makes the nodes of `GROUP BY`.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::{AggregateFunctionParams, NullTreatment, Sort};
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, when};

use super::calc::{Inputs, calc, merged, select};
use super::call::{Call, Function};
use super::expr::{as_column, by_place, columns, columns_of};
use super::node::{Aggregate, Grouping, Node, Op, Plan};
use crate::logical::WindowKind;
use crate::mistake::{Mistake, Result};
use crate::row::Direction;
use crate::syntax::types::sql_name;

pub(super) fn convert(aggregate: &logical::Aggregate, input: Plan) -> Result<Plan> {
    let schema = aggregate.input.schema();
    if aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
        let mistake = Mistake::new("ROLLUP, CUBE and GROUPING SETS cannot be kept current");
        return Err(mistake.help("write a UNION ALL of each grouping").near(&["rollup", "cube", "grouping"]));
    }
    let keys: Vec<Expr> =
        aggregate.group_expr.iter().map(|key| by_place(key, schema)).collect::<Result<_>>()?;
    let mut calls = Vec::new();
    for expr in &aggregate.aggr_expr {
        let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else {
            return Err(Mistake::new(format_args!("{expr} is no aggregate")));
        };
        calls.push((call, expr.get_type(schema)?));
    }
    group(input, keys, &|inputs| {
        calls
            .iter()
            .map(|(it, returns)| call(it.func.name(), &it.params, returns.clone(), schema, inputs))
            .collect()
    })
}

/// `calls` adds their arguments to the columns that it is given. The keys and the results come out.
pub(super) fn group(
    input: Plan,
    keys: Vec<Expr>,
    calls: &dyn Fn(&mut Inputs) -> Result<Vec<Call>>,
) -> Result<Plan> {
    if let Some(plan) = in_windows(&input, &keys, calls)? {
        return Ok(plan);
    }
    let (count, mut inputs) = (keys.len(), Inputs(keys));
    let calls = calls(&mut inputs)?;
    let input = select(input, inputs.0)?;
    let grouping =
        if input.holds_window(&Vec::from_iter(0..count)) { Grouping::Instant } else { Grouping::Updating };
    node(Aggregate { keys: count, calls, grouping }, input)
}

fn node(mut aggregate: Aggregate, input: Plan) -> Result<Plan> {
    for call in &mut aggregate.calls {
        if let Function::Extreme(order) = &call.function {
            call.by_arrival = input.is_arrival(&call.arguments.iter().copied().zip(order.clone()).collect());
        }
    }
    Node::new(Op::Aggregate(aggregate), [input])
}

/// Where rows are given windows only to be grouped by them, the library's windows do both, and repeat no row.
fn in_windows(
    input: &Plan,
    keys: &[Expr],
    calls: &dyn Fn(&mut Inputs) -> Result<Vec<Call>>,
) -> Result<Option<Plan>> {
    let (windows, conditions, below) = merged(input, &[], &columns(0..input.width()));
    let Op::Windows { kind, partition, .. } = &windows.op else { return Ok(None) };
    let (kind, width) = (*kind, windows.input().width());
    let written_out = |expr: &Expr| super::expr::substitute(expr, &|at| below[at].clone());
    let bound_of = |key: &Expr| as_column(&written_out(key))?.checked_sub(width);
    let others = Vec::from_iter(keys.iter().filter(|key| bound_of(key).is_none()).cloned());
    let (count, mut inputs) = (others.len(), Inputs(others));
    let calls = calls(&mut inputs)?;
    let outputs = Vec::from_iter(inputs.0.iter().map(written_out));
    let bounds = BTreeSet::from_iter(keys.iter().filter_map(bound_of));
    let fits = match kind {
        WindowKind::Hop { .. } => !bounds.is_empty(),
        WindowKind::Cumulate { .. } => bounds.iter().any(|&bound| bound > 0),
        WindowKind::Session { .. } => {
            let (_, _, partition) = merged(windows.input(), &[], &columns(partition.iter().copied()));
            let (_, _, keys) = merged(
                windows.input(),
                &[],
                &Vec::from_iter(outputs[..count].iter().map(|key| below_width(key, width))),
            );
            let is_same = partition.iter().all(|key| keys.contains(key))
                && keys.iter().all(|key| partition.contains(key));
            is_same && !bounds.is_empty() && conditions.is_empty() && !calls.iter().any(|call| call.distinct)
        }
    };
    if !fits
        || windows.clock.is_none()
        || outputs.iter().chain(&conditions).flat_map(columns_of).any(|column| column >= width)
    {
        return Ok(None);
    }
    let results = count..count + calls.len();
    let aggregate = Aggregate { keys: count, calls, grouping: Grouping::Window(kind) };
    let aggregate = node(aggregate, calc(windows.input().clone(), conditions, outputs)?)?;
    let mut others = 0..count;
    let keys = keys
        .iter()
        .filter_map(|key| bound_of(key).map(|bound| results.end + bound).or_else(|| others.next()));
    select(aggregate, columns(keys.chain(results.clone()))).map(Some)
}

/// NULL for an expression that reads a window's bounds.
fn below_width(expr: &Expr, width: usize) -> Expr {
    if columns_of(expr).iter().all(|&column| column < width) { expr.clone() } else { Expr::default() }
}

pub(super) fn direction(sort: &Sort) -> Direction {
    Direction { descending: !sort.asc, nulls_first: sort.nulls_first }
}

pub(super) fn call(
    name: &str,
    of: &AggregateFunctionParams,
    returns: DataType,
    schema: &DFSchema,
    inputs: &mut Inputs,
) -> Result<Call> {
    let refuse = |message: String, help: &str| Err(Mistake::new(message).help(help).near(&[name]));
    let mut place = |expr: &Expr| Ok::<_, Mistake>(inputs.place_of(by_place(expr, schema)?));
    let mut arguments = Vec::from_iter(&of.args);
    let (mut distinct, mut skips_nulls) = (of.distinct, true);
    let function = match name {
        "count" | "approx_distinct" => {
            distinct |= name != "count";
            arguments.retain(|it| distinct || it.as_literal().is_none_or(|constant| constant.is_null()));
            Function::Count
        }
        "sum" => Function::Sum,
        "avg" => Function::Avg,
        "var" | "var_pop" | "stddev" | "stddev_pop" => {
            Function::Variance { sample: !name.ends_with("pop"), root: name.starts_with("stddev") }
        }
        "min" | "bool_and" | "max" | "bool_or" => {
            distinct = false;
            Function::Extreme(vec![Direction {
                descending: matches!(name, "max" | "bool_or"),
                nulls_first: false,
            }])
        }
        "first_value" | "last_value" if !of.order_by.is_empty() => {
            (distinct, skips_nulls) = (false, of.null_treatment == Some(NullTreatment::IgnoreNulls));
            arguments.splice(..0, of.order_by.iter().map(|sort| &sort.expr));
            let reversed =
                |sort: &Sort| if name == "last_value" { direction(&sort.reverse()) } else { direction(sort) };
            Function::Extreme(of.order_by.iter().map(reversed).collect())
        }
        "first_value" | "last_value" => {
            return refuse(
                format!("{name} needs an order"),
                "write LAST_VALUE(x ORDER BY time), or ORDER BY after DISTINCT ON",
            );
        }
        _ => {
            let help = "there are COUNT, SUM, AVG, MIN, MAX, BOOL_AND, BOOL_OR, VAR, STDDEV, FIRST_VALUE and LAST_VALUE; for the \
                        others, keep the rows in a materialized view and aggregate in the SELECT that reads it";
            let mistake = Mistake::new(format_args!("{name} cannot be kept current")).help(help);
            return Err(mistake.near(&[name, if name == "string_agg" { "listagg" } else { name }]));
        }
    };
    if matches!(function, Function::Sum | Function::Avg | Function::Variance { .. }) {
        for argument in &mut arguments {
            // An integer is summed as it is, and not as the nearest float.
            if let Expr::Cast(cast) = argument
                && function != Function::Sum
                && cast.field.data_type() == &DataType::Float64
                && cast.expr.get_type(schema)?.is_integer()
            {
                *argument = &cast.expr;
            }
            let data_type = argument.get_type(schema)?;
            if !data_type.is_numeric() && !data_type.is_null() {
                return refuse(
                    format!("{name} takes a number, and not {}", sql_name(&data_type)),
                    "for an interval, EXTRACT(EPOCH FROM it)",
                );
            }
        }
    }
    // An argument must not fail for a row that the filter leaves out.
    let guarded = |argument: &Expr| match (&of.filter, argument) {
        (None, _) | (_, Expr::Column(_) | Expr::Literal(..)) => place(argument),
        (Some(filter), _) => place(&when(Expr::clone(filter), argument.clone()).end()?),
    };
    let arguments: Vec<usize> = arguments.into_iter().map(guarded).collect::<Result<_>>()?;
    let not_null = match function {
        Function::Extreme(_) => Vec::from_iter(arguments.last().copied().filter(|_| skips_nulls)),
        _ => arguments.clone(),
    };
    Ok(Call {
        function,
        arguments,
        filter: of.filter.as_deref().map(place).transpose()?,
        not_null,
        distinct,
        by_arrival: false,
        returns,
    })
}
