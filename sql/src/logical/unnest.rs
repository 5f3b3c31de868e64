//! `JOIN UNNEST(t.items)`. DataFusion would plan a subquery, which cannot read a field of `t`, and which nothing runs.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_nested::expr_fn::map_entries;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{
    Join, JoinConstraint, JoinOperator, TableAlias, TableFactor, TableWithJoins,
};

use crate::mistake::{Mistake, Result};
use crate::syntax::types::sql_name;

/// No text can name it, since it has capitals.
const ITEM: &str = "ITEM";

fn refuse(message: impl std::fmt::Display, help: &str) -> Mistake {
    Mistake::new(message).help(help).near(&["unnest"])
}

fn is_unnest(factor: &TableFactor) -> bool {
    matches!(factor, TableFactor::UNNEST { .. })
}

fn bracketed(tables: TableWithJoins) -> TableFactor {
    if tables.joins.is_empty() {
        return tables.relation;
    }
    TableFactor::NestedJoin { table_with_joins: Box::new(tables), alias: None }
}

/// Puts a `FROM` that unnests in brackets, since a planner's hook sees no join but in those.
pub(super) fn bracket(from: &mut Vec<TableWithJoins>) {
    let unnests = |(at, it): (usize, &TableWithJoins)| {
        at > 0 && is_unnest(&it.relation) || it.joins.iter().any(|join| is_unnest(&join.relation))
    };
    if !from.iter().enumerate().any(unnests) {
        return;
    }
    let all = from.drain(..).reduce(|mut all, TableWithJoins { relation, joins }| {
        let join_operator = JoinOperator::CrossJoin(JoinConstraint::None);
        let (relation, joins) = match is_unnest(&relation) {
            true => (relation, joins),
            false => (bracketed(TableWithJoins { relation, joins }), Vec::new()),
        };
        all.joins.extend([Join { relation, global: false, join_operator }].into_iter().chain(joins));
        all
    });
    from.extend(all.map(|all| TableWithJoins { relation: bracketed(all), joins: Vec::new() }));
}

#[derive(Debug)]
pub(super) struct Unnests;

impl RelationPlanner for Unnests {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        if let TableFactor::NestedJoin { table_with_joins: tables, alias } = &mut relation
            && let Some(last) = tables.joins.iter().rposition(|join| is_unnest(&join.relation))
        {
            let joins = tables.joins.split_off(last + 1);
            if !joins.is_empty() {
                **tables = TableWithJoins { relation: bracketed(TableWithJoins::clone(tables)), joins };
            } else if let Some(join) = tables.joins.pop() {
                let plan = plan(context.plan(bracketed(TableWithJoins::clone(tables)))?, join, context)?;
                return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.take()))));
            }
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

fn plan(left: LogicalPlan, join: Join, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let TableFactor::UNNEST { alias, mut array_exprs, with_offset: false, with_ordinality: false, .. } =
        join.relation
    else {
        let help =
            "write UNNEST(GENERATE_SERIES(1, CAST(CARDINALITY(items) AS INT))) AS u(i), and take items[i]";
        return Err(refuse("UNNEST does not number its items", help));
    };
    let list = array_exprs.pop().filter(|_| array_exprs.is_empty());
    let list =
        list.ok_or_else(|| refuse("UNNEST takes one array", "write one CROSS JOIN UNNEST for each"))?;
    let list = context.sql_to_expr(list, left.schema())?;
    let list = match list.get_type(left.schema())? {
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => list,
        DataType::Map(..) => map_entries(list),
        other => {
            let message = format!("UNNEST takes an ARRAY or a MAP, and not {}", sql_name(&other));
            return Err(refuse(message, "STRING_TO_ARRAY(text, ',') divides a text"));
        }
    };
    let outer =
        || refuse("an outer join with UNNEST takes no condition", "write LEFT JOIN UNNEST(…) ON TRUE");
    let (null_handling, on) = match join.join_operator {
        JoinOperator::CrossJoin(on) | JoinOperator::Join(on) | JoinOperator::Inner(on) => {
            (NullHandling::Drop, on)
        }
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (NullHandling::PreserveAndExpandEmpty, on),
        _ => return Err(refuse("UNNEST is joined by CROSS JOIN or LEFT JOIN", "write CROSS JOIN UNNEST(…)")),
    };
    let kept = Vec::from_iter(left.schema().columns().into_iter().map(Expr::Column));
    let options = UnnestOptions { null_handling, recursions: Vec::new() };
    let plan = LogicalPlanBuilder::from(left)
        .project(kept.iter().cloned().chain([list.alias(ITEM)]))?
        .unnest_column_with_options(Column::new_unqualified(ITEM), options)?;
    let items = columns(plan.schema().field(kept.len()).data_type(), alias.as_ref())?;
    let plan = plan.project(kept.into_iter().chain(items))?;
    let condition = match on {
        JoinConstraint::None => lit(true),
        JoinConstraint::On(sql) => context.sql_to_expr(sql, plan.schema())?,
        _ => return Err(refuse("UNNEST is joined with ON", "write JOIN UNNEST(…) AS u(x) ON x = …")),
    };
    match null_handling {
        _ if condition == lit(true) => Ok(plan.build()?),
        NullHandling::Drop => Ok(plan.filter(condition)?.build()?),
        _ => Err(outer()),
    }
}

/// A `ROW` gives a column for each field, unless the alias names just one for several.
fn columns(item_type: &DataType, alias: Option<&TableAlias>) -> Result<Vec<Expr>> {
    let item = Expr::Column(Column::new_unqualified(ITEM));
    let table = alias.map(|alias| alias.name.value.as_str());
    let names = Vec::from_iter(alias.iter().flat_map(|alias| &alias.columns).map(|it| &*it.name.value));
    let columns = match item_type {
        DataType::Struct(fields) if names.len() != 1 || fields.len() == 1 => Vec::from_iter(
            fields
                .iter()
                .map(|field| (get_field(item.clone(), field.name().as_str()), field.name().as_str())),
        ),
        _ => vec![(item, table.unwrap_or("unnest"))],
    };
    if !names.is_empty() && names.len() != columns.len() {
        let message = format!("UNNEST gives {} column(s), and {} are named", columns.len(), names.len());
        return Err(refuse(message, "name each field, or the whole item"));
    }
    let table = table.map(datafusion::common::TableReference::bare);
    let named = columns.into_iter().enumerate();
    Ok(named
        .map(|(at, (it, own))| it.alias_qualified(table.clone(), *names.get(at).unwrap_or(&own)))
        .collect())
}
