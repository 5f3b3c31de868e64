//! How large a query is with its views written out. Views and `WITH` can double it with each line.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    self, Ident, Query, TableFactor, TableFunctionArgs, Visit, Visitor, visit_expressions,
};

use crate::mistake::{Mistake, Result};
use crate::syntax::limits;

/// The number of an expression's parts, and its depth.
type Size = (usize, usize);

/// Before there is a plan, since DataFusion walks all of one as it makes it.
pub(super) fn check_with(query: &Query) -> Result<()> {
    #[derive(Default)]
    struct Tables {
        /// How many each part of a `WITH` reads.
        parts: HashMap<String, usize>,
        names: HashMap<*const Query, String>,
        /// The same for each query that has begun.
        open: Vec<usize>,
    }
    impl Tables {
        fn add(&mut self, tables: usize) -> ControlFlow<()> {
            let Some(count) = self.open.last_mut() else { return ControlFlow::Continue(()) };
            *count += tables;
            if *count > limits::OPERATORS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }
    impl Visitor for Tables {
        type Break = ();

        fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
            let parts = query.with.iter().flat_map(|with| &with.cte_tables);
            self.names.extend(parts.map(|part| (&raw const *part.query, part.alias.name.value.clone())));
            self.open.push(0);
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
            let count = self.open.pop().unwrap_or(0);
            let Some(name) = self.names.remove(&std::ptr::from_ref(query)) else { return self.add(count) };
            self.parts.entry(name).and_modify(|other| *other = count.max(*other)).or_insert(count);
            ControlFlow::Continue(())
        }

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
            let name = match factor {
                TableFactor::Table { name, args: None, .. } => {
                    name.0.last().and_then(|it| it.as_ident()).cloned()
                }
                // A window function names its table first.
                TableFactor::Table { args: Some(TableFunctionArgs { args, .. }), .. } => first_name(args),
                TableFactor::TableFunction { expr, .. } => first_name(expr),
                _ => return ControlFlow::Continue(()),
            };
            self.add(name.and_then(|name| self.parts.get(&name.value).copied()).unwrap_or(1).max(1))
        }
    }
    query.visit(&mut Tables::default()).break_value().map_or(Ok(()), |()| Err(too_many_operators()))
}

fn first_name(tree: &impl Visit) -> Option<Ident> {
    let found = visit_expressions(tree, |expr| match expr {
        ast::Expr::Identifier(name) => ControlFlow::Break(name.clone()),
        _ => ControlFlow::Continue(()),
    });
    found.break_value()
}

pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    let mut operators = 0;
    plan.apply_with_subqueries(|_| {
        operators += 1;
        Ok(if operators > limits::OPERATORS { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    if operators > limits::OPERATORS {
        return Err(too_many_operators());
    }
    of_columns(plan).map(drop)
}

fn too_many_operators() -> Mistake {
    too_large(format_args!("the query has more than {} operators", limits::OPERATORS))
}

fn too_large(what: std::fmt::Arguments<'_>) -> Mistake {
    Mistake::new(format_args!("with its views written out, {what}"))
        .help("make some of the views MATERIALIZED")
}

/// By their bare names. The optimizer puts a column's expression in the place of each of its uses.
fn of_columns(plan: &LogicalPlan) -> Result<HashMap<String, Size>> {
    let mut known = HashMap::<String, Size>::new();
    for input in plan.inputs() {
        for (name, size) in of_columns(input)? {
            let other = known.entry(name).or_default();
            *other = (size.0.max(other.0), size.1.max(other.1));
        }
    }
    plan.apply_subqueries(|subquery| Ok(of_columns(subquery).map(|_| TreeNodeRecursion::Continue)?))?;
    let sizes: Vec<Size> = plan.expressions().iter().map(|expr| of(expr, &known)).collect::<Result<_>>()?;
    if let LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) = plan {
        known = plan.schema().fields().iter().map(|field| field.name().clone()).zip(sizes).collect();
    }
    Ok(known)
}

pub(super) fn of(expr: &Expr, columns: &HashMap<String, Size>) -> Result<Size> {
    // These become a CASE or an AND, which repeats the first operand.
    let mut uses = match expr {
        Expr::Column(column) => return Ok(columns.get(&column.name).copied().unwrap_or((1, 1))),
        Expr::Alias(alias) => return of(&alias.expr, columns),
        Expr::Between(_) | Expr::InList(_) => 2,
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl") => 2,
        _ => 1,
    };
    let (mut parts, mut depth) = (1, 1);
    expr.apply_children(|child| {
        let size = of(child, columns)?;
        (parts, depth) = (parts + std::mem::replace(&mut uses, 1) * size.0, depth.max(size.1 + 1));
        Ok(TreeNodeRecursion::Continue)
    })?;
    match expr {
        _ if parts > limits::EXPRESSIONS => {
            Err(too_large(format_args!("an expression has more than {} parts", limits::EXPRESSIONS)))
        }
        _ if depth > limits::DEPTH + 1 => {
            Err(too_large(format_args!("an expression is more than {} operators deep", limits::DEPTH)))
        }
        Expr::AggregateFunction(_) => Ok((1, 1)),
        _ => Ok((parts, depth)),
    }
}
