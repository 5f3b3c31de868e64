//! Arithmetic that fails as PostgreSQL's does. DataFusion's integers wrap around, and its floats divide by zero.

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, Datum};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::{cmp, numeric};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Signature, Volatility,
};

use super::scalar::scalar;

type Kernel = fn(&dyn Datum, &dyn Datum) -> std::result::Result<ArrayRef, ArrowError>;

/// The plan's types must have been coerced.
pub(crate) fn check_arithmetic(plan: LogicalPlan) -> Result<LogicalPlan> {
    let checked = plan.transform_up_with_subqueries(|plan| {
        let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(|expr| check(expr, &schema))?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(checked?.data)
}

fn check(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let signature = |arguments| Signature::any(arguments, Volatility::Immutable);
    if let Expr::Negative(operand) = &expr
        && let Ok(data_type) = operand.get_type(schema)
        && data_type.is_integer()
    {
        let negate = scalar("-", signature(1), data_type, |operands| Ok(numeric::neg(&operands[0])?));
        return Ok(Transformed::yes(negate.call(vec![Expr::clone(operand)])));
    }
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &expr else { return Ok(Transformed::no(expr)) };
    let (name, kernel, is_at_risk): (_, Kernel, fn(&DataType) -> bool) = match op {
        Operator::Plus => ("+", numeric::add, DataType::is_integer),
        Operator::Minus => ("-", numeric::sub, DataType::is_integer),
        Operator::Multiply => ("*", numeric::mul, DataType::is_integer),
        Operator::Divide => ("/", numeric::div, DataType::is_floating),
        Operator::Modulo => ("%", numeric::rem, DataType::is_floating),
        _ => return Ok(Transformed::no(expr)),
    };
    let (Ok(data_type), Ok(other)) = (left.get_type(schema), right.get_type(schema)) else {
        return Ok(Transformed::no(expr));
    };
    if data_type != other || !is_at_risk(&data_type) {
        return Ok(Transformed::no(expr));
    }
    let function = scalar(name, signature(2), data_type, move |operands| {
        let result = kernel(&operands[0], &operands[1])?;
        if result.data_type().is_floating() {
            let zeros = cmp::eq(&cast(&operands[1], &DataType::Boolean)?, &BooleanArray::new_scalar(false))?;
            if zeros.values().set_indices().any(|row| result.is_valid(row)) {
                return Err(ArrowError::DivideByZero.into());
            }
        }
        Ok(result)
    });
    Ok(Transformed::yes(function.call(vec![Expr::clone(left), Expr::clone(right)])))
}
