//! Makes the nodes of `OVER`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunctionParams, NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, ExprSchemable, Window, WindowFrameBound, WindowFrameUnits, cast, lit};

use super::aggregate::{call, direction};
use super::calc::{Inputs, select};
use super::call::{Bound, Call, Frame, Function, OverCall};
use super::expr::{by_place, columns};
use super::node::{Node, Op, Order, Over, Plan};
use crate::logical::interval_millis;
use crate::mistake::{Mistake, Result};

/// Far from the ends of an `i64`, so that sums of offsets cannot overflow.
const FARTHEST: i64 = 1 << 60;

/// The calls that have the same partition and order share a node.
pub(super) fn convert(window: &Window, mut plan: Plan) -> Result<Plan> {
    let schema = window.input.schema();
    let mut functions = Vec::new();
    for expr in &window.window_expr {
        let Expr::WindowFunction(function) = expr.clone().unalias_nested().data else {
            return Err(Mistake::new(format_args!("{expr} is no window function")));
        };
        functions.push((function, expr.get_type(schema)?));
    }
    let shares = |a: &(Box<WindowFunction>, _), b: &(Box<WindowFunction>, _)| {
        (&a.0.params.partition_by, &a.0.params.order_by) == (&b.0.params.partition_by, &b.0.params.order_by)
    };
    for functions in functions.chunk_by(shares) {
        let (width, mut inputs, first) = (plan.width(), Inputs::all_of(&plan), &functions[0].0.params);
        let mut place = |expr| Ok::<_, Mistake>(inputs.place_of(by_place(expr, schema)?));
        let partition = first.partition_by.iter().map(&mut place).collect::<Result<_>>()?;
        let order: Order = first
            .order_by
            .iter()
            .map(|sort| Ok((place(&sort.expr)?, direction(sort))))
            .collect::<Result<_>>()?;
        let calls = functions
            .iter()
            .map(|(function, returns)| over_call(function, returns.clone(), schema, &mut inputs));
        let calls: Vec<OverCall> = calls.collect::<Result<_>>()?;
        let input = select(plan, inputs.0)?;
        let looks_back = |call: &OverCall| matches!(call.frame().end, Bound::Rows(..=0) | Bound::Range(..=0));
        let follows_time = matches!(order[..], [(column, direction)]
            if !direction.descending && input.times[column].is_some_and(|time| time.exact().is_some()));
        let in_time = follows_time && calls.iter().all(looks_back);
        let results = input.width()..input.width() + calls.len();
        let over = Node::new(Op::Over(Over { partition, order, calls, in_time }), [input])?;
        plan = select(over, columns((0..width).chain(results)))?;
    }
    Ok(plan)
}

fn integer(value: &ScalarValue) -> Option<i64> {
    value
        .to_string()
        .parse()
        .ok()
        .filter(|number: &i64| value.data_type().is_integer() && (-FARTHEST..FARTHEST).contains(number))
}

fn over_call(
    function: &WindowFunction,
    returns: DataType,
    schema: &DFSchema,
    inputs: &mut Inputs,
) -> Result<OverCall> {
    let (name, params) = (function.fun.name(), &function.params);
    let refuse = |message: &str, help: &str| Mistake::new(message).help(help).near(&[name]);
    let ignores_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
    if params.distinct {
        return Err(refuse("DISTINCT cannot stand with OVER", "use GROUP BY, or a HOP window"));
    }
    Ok(match (name, &params.args[..]) {
        ("row_number", _) => OverCall::RowNumber,
        ("rank" | "dense_rank", _) => OverCall::Rank { dense: name == "dense_rank" },
        ("lag" | "lead", _) if ignores_nulls => {
            return Err(refuse(
                "LAG and LEAD do not ignore NULLs",
                "write LAST_VALUE(x) IGNORE NULLS with a frame that ends 1 PRECEDING",
            ));
        }
        ("lag" | "lead", [value, rest @ ..]) => {
            let rows = rest.first().map_or(Some(1), |rows| integer(rows.as_literal()?));
            let rows =
                rows.ok_or_else(|| refuse("the number of rows must be a constant", "write LAG(x, 2)"))?;
            let default = cast(rest.get(1).cloned().unwrap_or_else(|| lit(ScalarValue::Null)), returns);
            OverCall::Shift {
                column: inputs.place_of(by_place(value, schema)?),
                rows: if name == "lag" { -rows } else { rows },
                default: inputs.place_of(by_place(&default, schema)?),
            }
        }
        ("first_value" | "last_value", [value]) => {
            let arguments = vec![inputs.place_of(by_place(value, schema)?)];
            let not_null = if ignores_nulls { arguments.clone() } else { Vec::new() };
            let edge = Function::Edge { last: name == "last_value" };
            OverCall::Aggregate(
                Call { function: edge, not_null, returns, ..Call::count(arguments) },
                frame(function)?,
            )
        }
        _ => {
            let (args, filter) = (params.args.clone(), params.filter.clone());
            let of = AggregateFunctionParams {
                args,
                distinct: false,
                filter,
                order_by: Vec::new(),
                null_treatment: None,
            };
            let call = call(name, &of, returns, schema, inputs)?;
            if call.distinct {
                return Err(refuse("DISTINCT cannot stand with OVER", "use GROUP BY, or a HOP window"));
            }
            OverCall::Aggregate(call, frame(function)?)
        }
    })
}

fn frame(function: &WindowFunction) -> Result<Frame> {
    let frame = &function.params.window_frame;
    let bound = |bound: &WindowFrameBound| {
        let offset = match bound {
            _ if bound.is_unbounded() => return Some(Bound::Unbounded),
            WindowFrameBound::CurrentRow => 0,
            WindowFrameBound::Preceding(offset) => -integer(offset).or_else(|| interval_millis(offset))?,
            WindowFrameBound::Following(offset) => integer(offset).or_else(|| interval_millis(offset))?,
        };
        match frame.units {
            WindowFrameUnits::Rows => Some(Bound::Rows(offset)),
            WindowFrameUnits::Range => Some(Bound::Range(offset)),
            WindowFrameUnits::Groups => None,
        }
    };
    bound(&frame.start_bound)
        .zip(bound(&frame.end_bound))
        .map(|(start, end)| Frame { start, end })
        .ok_or_else(|| {
            Mistake::new("a frame is in ROWS, or in a RANGE of integers or of fixed intervals")
                .help("order by an integer or a TIMESTAMP, and write days for months")
                .near(&["groups", "range"])
        })
}
