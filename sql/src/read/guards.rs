//! Checks inside a query's expressions. DataFusion neither counts a function's memory nor pauses in a join's condition.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::{cast, kernels::length::length};
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{exec_err, resources_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::limits::Watch;
use crate::functions::scalar;

/// How much larger than its arguments a function's result can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Growth {
    /// As large as all of them.
    Sum,
    /// The first, as often as the second says.
    Repeated,
    /// As long as the second says.
    Padded,
    /// Each part of one can become another.
    Product,
    /// The numbers between them.
    Series,
}

impl Growth {
    fn of(function: &str) -> Option<Self> {
        Some(match function {
            "concat" | "concat_ws" | "make_array" | "array_concat" | "array_append" | "array_prepend"
            | "struct" | "named_struct" | "encode" => Self::Sum,
            "repeat" | "array_repeat" => Self::Repeated,
            "lpad" | "rpad" | "array_resize" => Self::Padded,
            "replace" | "regexp_replace" | "array_to_string" | "array_replace_all" | "array_replace_n"
            | "levenshtein" => Self::Product,
            "range" | "generate_series" => Self::Series,
            _ => return None,
        })
    }

    /// At most how many bytes the results of so many rows take.
    fn bytes(self, arguments: &[ColumnarValue], rows: usize) -> Result<f64> {
        let arrays = arguments.iter().map(|argument| match argument {
            ColumnarValue::Array(array) => Ok(array.clone()),
            ColumnarValue::Scalar(value) => value.to_array(),
        });
        let arrays: Vec<ArrayRef> = arrays.collect::<Result<_>>()?;
        let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0) as f64;
        let total = |array: &ArrayRef| size(array) * rows as f64 / array.len().max(1) as f64;
        let numbers = |array: &dyn Array| match cast(array, &DataType::Int64) {
            Ok(numbers) => {
                Vec::from_iter(numbers.as_primitive::<Int64Type>().iter().flatten().map(|it| it as f64))
            }
            Err(_) => Vec::new(),
        };
        let most = |array: &dyn Array| numbers(array).into_iter().fold(0.0, f64::max);
        let longest = |array: &ArrayRef| match length(array) {
            Ok(lengths) if !array.data_type().is_nested() => most(&lengths),
            _ => size(array) / array.len().max(1) as f64,
        };
        Ok(match (self, &arrays[..]) {
            (Self::Repeated, [value, times]) => total(value) * most(times),
            (Self::Padded, [_, width, filler @ ..]) => {
                rows as f64 * most(width) * filler.first().map_or(1.0, longest).max(4.0)
            }
            (Self::Product, [first, others @ ..]) => {
                total(first)
                    * others.iter().skip(usize::from(others.len() > 1)).map(longest).fold(1.0, f64::max)
            }
            (Self::Series, _) if arrays.iter().any(|array| !array.data_type().is_integer()) => {
                return exec_err!("a query can make a series only of integers");
            }
            (Self::Series, _) => {
                let ends = arrays.iter().take(2).flat_map(|array| numbers(array));
                let ends = Vec::from_iter(ends.chain((arrays.len() == 1).then_some(0.0)));
                let span = ends.iter().copied().fold(f64::MIN, f64::max)
                    - ends.iter().copied().fold(f64::MAX, f64::min);
                let step =
                    arrays.get(2).and_then(|steps| numbers(steps).into_iter().map(f64::abs).reduce(f64::min));
                8.0 * rows as f64 * span / step.unwrap_or(1.0).max(1.0)
            }
            _ => arrays.iter().map(total).sum(),
        })
    }
}

/// A function that fails before it would take more than so many bytes.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    function: Arc<ScalarUDF>,
    growth: Growth,
    bytes: usize,
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.function.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.function.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if self.growth.bytes(&call.args, call.number_rows)? > self.bytes as f64 {
            return resources_err!("{} would give too much", self.name());
        }
        self.function.invoke_with_args(call)
    }
}

/// The plan's types must have been coerced.
pub(super) fn bound_values(plan: LogicalPlan, bytes: usize) -> Result<LogicalPlan> {
    let bounded = |function, growth| Arc::new(ScalarUDF::new_from_impl(Bounded { function, growth, bytes }));
    // A list of literals is no longer than its text, and DataFusion must see it to find keys in it.
    let is_literal = |expr: &Expr| match expr {
        Expr::Cast(cast) => matches!(*cast.expr, Expr::Literal(..)),
        expr => matches!(expr, Expr::Literal(..)),
    };
    let plan = plan.transform_up_with_subqueries(|plan| {
        let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
        let bound = |expr: Expr| match expr {
            Expr::ScalarFunction(call)
                if Growth::of(call.name())
                    .is_some_and(|it| it != Growth::Sum || !call.args.iter().all(is_literal)) =>
            {
                let growth = Growth::of(call.name()).unwrap_or(Growth::Sum);
                let func = bounded(call.func, growth);
                Ok(Transformed::yes(Expr::ScalarFunction(ScalarFunction { func, args: call.args })))
            }
            Expr::BinaryExpr(ref both) if both.op == Operator::StringConcat => {
                let signature = Signature::any(1, Volatility::Immutable);
                let same = scalar("||", signature, expr.get_type(&schema)?, |texts| Ok(texts[0].clone()));
                Ok(Transformed::yes(bounded(same, Growth::Sum).call(vec![expr])))
            }
            expr => Ok(Transformed::no(expr)),
        };
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(&bound)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(plan?.data)
}

/// Has a join fail once its query is given up. It may compare any number of pairs before it gives a row.
pub(super) fn watch_join(plan: LogicalPlan, watch: &Arc<Watch>) -> Transformed<LogicalPlan> {
    let LogicalPlan::Join(mut join) = plan else { return Transformed::no(plan) };
    let watch = watch.clone();
    let watched =
        scalar("watched", Signature::any(1, Volatility::Volatile), DataType::Boolean, move |truths| {
            watch.check().map_err(|failure| *failure.mistake)?;
            Ok(cast(&truths[0], &DataType::Boolean)?)
        });
    join.filter = join.filter.map(|filter| watched.call(vec![filter]));
    Transformed::yes(LogicalPlan::Join(join))
}
