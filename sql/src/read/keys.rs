//! Finds the keys of a view that a query's filters allow.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::Field;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::row::arrays::Column;
use crate::row::{Cell, Row};
use crate::stream::View;

/// Past this many combinations, a further column of the key is left to the filter.
const COMBINATIONS: usize = 10_000;

/// Values for the first columns of the key, under which every row lies that passes. `None` if it takes a scan.
pub(super) fn prefixes(view: &View, filters: &[Expr]) -> Option<Vec<Row>> {
    let mut columns = view.key.iter().map_while(|&column| {
        filters.iter().filter_map(|filter| values(filter, view.schema.field(column))).reduce(|a, b| &a & &b)
    });
    let mut prefixes = Vec::from_iter(columns.next()?);
    for values in columns {
        if values.len() > 1 && prefixes.len() * values.len() > COMBINATIONS {
            break;
        }
        let longer =
            |prefix: &Row| Vec::from_iter(values.iter().map(|it| Row::concat(&[prefix.bytes(), it.bytes()])));
        prefixes = prefixes.iter().flat_map(longer).collect();
    }
    Some(prefixes)
}

/// The values that the column can have where the condition holds, if they are known.
fn values(condition: &Expr, field: &Field) -> Option<BTreeSet<Row>> {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(column) if column.name == *field.name());
    let value = |expr: &Expr| match expr {
        Expr::Literal(value, _) if value.is_null() || value.data_type() == *field.data_type() => {
            Some(Row::new(Column::of(&value.to_array().ok()?).ok()?.bytes_at(0)))
        }
        _ => None,
    };
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Eq | Operator::IsNotDistinctFrom if is_column(left) => Some([value(right)?].into()),
            Operator::Eq | Operator::IsNotDistinctFrom if is_column(right) => Some([value(left)?].into()),
            Operator::And => {
                [left, right].into_iter().filter_map(|it| values(it, field)).reduce(|a, b| &a & &b)
            }
            Operator::Or => Some(&values(left, field)? | &values(right, field)?),
            _ => None,
        },
        Expr::InList(list) if !list.negated && is_column(&list.expr) => list.list.iter().map(value).collect(),
        Expr::Literal(value, _) if value.is_null() => Some(BTreeSet::new()),
        Expr::IsNull(expr) if is_column(expr) => Some([Row::of([Cell::Null])].into()),
        Expr::Not(expr) if is_column(expr) => Some([Row::of([Cell::Bool(false)])].into()),
        expr if is_column(expr) => Some([Row::of([Cell::Bool(true)])].into()),
        _ => None,
    }
}
