//! Writes the values of `$1`, `$2` and so on into a query's tree, where the optimizer can find keys in them.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{Array, Expr, Query, Value, visit_expressions, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::functions::cast;
use crate::mistake::{Mistake, Result};
use crate::syntax::limits::EXPRESSIONS;
use crate::syntax::types::sql_name;

/// Values in all of a query's parameters, each as often as it is used.
const BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Parameter {
    Null,
    /// It is cast to the parameter's type.
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Parameter>),
}

/// From 0.
fn number_of(expr: &Expr) -> Option<Result<usize>> {
    let Expr::Value(value) = expr else { return None };
    let Value::Placeholder(name) = &value.value else { return None };
    let number = name.strip_prefix('$').and_then(|digits| digits.parse::<u16>().ok()?.checked_sub(1));
    let mistake =
        || Mistake::new(format_args!("there is no parameter {name}")).help("write $1, $2 and so on");
    Some(number.map(usize::from).ok_or_else(|| mistake().at(value.span)))
}

pub(super) fn count(query: &Query) -> Result<usize> {
    let mut count = 0;
    let visited = visit_expressions(query, |expr| match number_of(expr) {
        Some(Err(mistake)) => ControlFlow::Break(mistake),
        Some(Ok(number)) => {
            count = count.max(number + 1);
            ControlFlow::Continue(())
        }
        None => ControlFlow::Continue(()),
    });
    visited.break_value().map_or(Ok(count), Err)
}

/// The parameter that is the list of `= ANY(…)`.
fn list_of(expr: &Expr) -> Option<usize> {
    let (Expr::AnyOp { right, .. } | Expr::AllOp { right, .. }) = expr else { return None };
    number_of(right)?.ok()
}

pub(super) fn lists(query: &Query) -> BTreeSet<usize> {
    let mut lists = BTreeSet::new();
    let _ = visit_expressions(query, |expr| {
        lists.extend(list_of(expr));
        ControlFlow::<()>::Continue(())
    });
    lists
}

/// A parameter without a type stays, and if it is a list, it stands for an item. One without a value is NULL.
pub(super) fn bind(query: &Query, types: &[Option<DataType>], values: &[Parameter]) -> Result<Box<Query>> {
    let (mut query, mut size) = (Box::new(query.clone()), (0, 0));
    let mut replace = |expr: &mut Expr| {
        if let Some(number) = number_of(expr).transpose()?
            && let Some(Some(data_type)) = types.get(number)
        {
            *expr = literal(values.get(number).unwrap_or(&Parameter::Null), data_type, &mut size)?;
        }
        if list_of(expr).is_some()
            && let Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } =
                expr
        {
            *expr = Expr::BinaryOp { left: left.clone(), op: compare_op.clone(), right: right.clone() };
        }
        Ok::<_, Mistake>(())
    };
    let visited = visit_expressions_mut(&mut query, |expr| {
        replace(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    });
    visited.break_value().map_or(Ok(query), Err)
}

/// `size` counts values and bytes.
fn literal(value: &Parameter, data_type: &DataType, size: &mut (usize, usize)) -> Result<Expr> {
    size.0 += 1;
    size.1 += match value {
        Parameter::Text(text) => text.len(),
        Parameter::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    if size.0 > EXPRESSIONS / 4 || size.1 > BYTES {
        let (values, mib) = (EXPRESSIONS / 4, BYTES >> 20);
        return Err(Mistake::new(format_args!("the parameters have more than {values} values or {mib} MiB")));
    }
    let uncast = match (value, data_type) {
        // It keeps its own digits, as it would in the text.
        (Parameter::Text(text), DataType::Decimal128(..))
            if text.len() < 80 && text.parse().is_ok_and(f64::is_finite) =>
        {
            return Ok(Expr::value(Value::Number(text.clone(), false)));
        }
        (Parameter::List(items), DataType::List(item)) if !items.is_empty() => {
            let elem = items.iter().map(|it| literal(it, item.data_type(), size)).collect::<Result<_>>()?;
            return Ok(Expr::Array(Array { elem, named: true }));
        }
        (Parameter::List(_), _) => Expr::Array(Array { elem: Vec::new(), named: true }),
        (Parameter::Null, _) => Expr::value(Value::Null),
        (Parameter::Text(text), _) => Expr::value(Value::SingleQuotedString(text.clone())),
        (Parameter::Bytes(bytes), _) => Expr::value(Value::HexStringLiteral(hex::encode(bytes))),
    };
    let sql_type = Parser::new(&GenericDialect).try_with_sql(&sql_name(data_type))?.parse_data_type()?;
    Ok(cast(uncast, Some(sql_type)))
}
