//! Expressions whose columns are named by their places.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::logical::interval_millis;
use crate::mistake::{Mistake, Result};

/// Well within the spans of time that the library takes.
const FARTHEST_SHIFT: i64 = 20 * 365 * 86_400_000;

/// A column, and then fields within it.
pub(crate) type Path = Vec<usize>;

pub(crate) fn column(index: usize) -> Expr {
    Expr::Column(Column::new_unqualified(index.to_string()))
}

pub(crate) fn columns(indices: impl IntoIterator<Item = usize>) -> Vec<Expr> {
    indices.into_iter().map(column).collect()
}

pub(crate) fn as_column(expr: &Expr) -> Option<usize> {
    expr.try_as_col()?.name.parse().ok()
}

pub(crate) fn schema(types: &[DataType]) -> Result<DFSchema> {
    let fields = types
        .iter()
        .enumerate()
        .map(|(index, data_type)| Field::new(index.to_string(), data_type.clone(), true));
    Ok(DFSchema::try_from(Schema::new(Vec::from_iter(fields)))?)
}

/// From an expression of DataFusion's plan.
pub(crate) fn by_place(expr: &Expr, schema: &DFSchema) -> Result<Expr> {
    let placed = expr.clone().transform_up(|expr| match expr {
        Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
        Expr::Column(name) => Ok(Transformed::yes(column(schema.index_of_column(&name)?))),
        Expr::Exists(_)
        | Expr::InSubquery(_)
        | Expr::ScalarSubquery(_)
        | Expr::SetComparison(_)
        | Expr::OuterReferenceColumn(..) => Err(unsupported_subquery().into()),
        expr => Ok(Transformed::no(expr)),
    });
    Ok(placed?.data)
}

pub(super) fn unsupported_subquery() -> Mistake {
    Mistake::new("this subquery cannot be turned into a join")
        .help("write it as a JOIN")
        .near(&["exists", "in", "lateral"])
}

/// Replaces the outermost parts for which `replacement` has something.
pub(crate) fn replace(expr: &Expr, replacement: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
    let replaced = expr.clone().transform_down(|expr| {
        Ok(match replacement(&expr) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(expr),
        })
    });
    replaced.map_or_else(|_| expr.clone(), |it| it.data)
}

pub(crate) fn substitute(expr: &Expr, of: &dyn Fn(usize) -> Expr) -> Expr {
    replace(expr, &mut |expr| as_column(expr).map(of))
}

pub(crate) fn columns_of(expr: &Expr) -> BTreeSet<usize> {
    expr.column_refs().iter().filter_map(|column| column.name.parse().ok()).collect()
}

/// If it only picks a column or a field, which, and its type.
pub(crate) fn path_of<'t>(expr: &Expr, types: &'t [DataType]) -> Option<(Path, &'t DataType)> {
    let Expr::ScalarFunction(call) = expr else {
        return as_column(expr).and_then(|index| Some((vec![index], types.get(index)?)));
    };
    let (base, names) = call.args.split_first().filter(|_| call.name() == "get_field")?;
    names.iter().try_fold(path_of(base, types)?, |(mut path, data_type), name| {
        let DataType::Struct(fields) = data_type else { return None };
        let (index, field) = fields.find(name.as_literal()?.try_as_str()??)?;
        path.push(index);
        Some((path, field.data_type()))
    })
}

/// The columns and fields that it reads.
pub(crate) fn paths_of(expr: &Expr, types: &[DataType]) -> Vec<Path> {
    let mut paths = Vec::new();
    replace(expr, &mut |part| {
        path_of(part, types).map(|(path, _)| paths.push(path)).map(|()| Expr::default())
    });
    paths
}

/// If it is a time column plus a constant, which column, and how many milliseconds.
pub(super) fn shifted_column(expr: &Expr) -> Option<(usize, i64)> {
    match expr {
        Expr::Cast(cast) if matches!(cast.field.data_type(), DataType::Timestamp(unit, None) if *unit != TimeUnit::Second) => {
            shifted_column(&cast.expr)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) => {
            let ((index, shift), millis) = (shifted_column(left)?, interval_millis(right.as_literal()?)?);
            let shift = if *op == Operator::Plus { shift + millis } else { shift - millis };
            (shift.abs() <= FARTHEST_SHIFT).then_some((index, shift))
        }
        expr => Some((as_column(expr)?, 0)),
    }
}
