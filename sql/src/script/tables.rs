//! `CREATE TABLE`.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{
    EmptyRelation, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, cast,
};
use leister::time::EventTime;

use super::script::{scan, schema_of};
use crate::functions::PROCTIME;
use crate::logical::{Planner, analyze, interval_millis};
use crate::mistake::{Mistake, Result};
use crate::plan::expr::{by_place, column, paths_of};
use crate::plan::{Node, Op};
use crate::syntax::types::{TIMESTAMP, arrow_type, sql_name};
use crate::syntax::{Definition, Name, TableDefinition};
use crate::table::{Connector, Table, TableColumn, Watermark, open};

pub(super) const DEAD_LETTERS: &str = "CREATE TABLE dead_letters (source VARCHAR, line BIGINT, cause VARCHAR, record VARCHAR) \
    WITH ('connector' = 'blackhole')";

const MOST_COLUMNS: usize = 2000;

fn named(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// Also gives the plan by which queries read it.
pub(super) fn define(
    definition: &TableDefinition,
    given: Option<Box<dyn Connector>>,
    planner: &Planner,
) -> Result<(Arc<Table>, LogicalPlan)> {
    let (connector, event_time) = match given {
        Some(connector) => (connector, None),
        None => open(definition).map(|(connector, event_time)| (connector, Some(event_time)))?,
    };
    let mut columns = physical_columns(definition)?;
    let mut names = Vec::from_iter(definition.columns.iter().map(|column| column.name.clone()));
    if columns.is_empty() {
        columns = connector.infer_columns().map_err(|mistake| mistake.at(definition.name.span))?;
        let is_known = |name: &&Name| columns.iter().any(|column| column.name.name == name.name);
        let folders =
            Vec::from_iter(definition.partitioned_by.iter().filter(|name| !is_known(name)).cloned());
        columns.extend(folders.into_iter().map(|name| TableColumn {
            name,
            data_type: DataType::Utf8,
            not_null: false,
        }));
        names.splice(..0, columns.iter().map(|column| column.name.clone()));
    }
    if names.len() > MOST_COLUMNS {
        return Err(
            Mistake::new(format_args!("a table has at most {MOST_COLUMNS} columns")).at(definition.name.span)
        );
    }
    if let Some(twice) =
        (1..names.len()).find(|&at| names[..at].iter().any(|earlier| earlier.name == names[at].name))
    {
        return Err(Mistake::new(format_args!("the table has two columns '{}'", names[twice].spelled))
            .at(names[twice].span));
    }
    let schema = DFSchema::try_from(Schema::new(Vec::from_iter(
        columns.iter().map(|it| Field::new(&it.name.name, it.query_type(), true)),
    )))?;
    let mut outputs = Vec::from_iter(names.iter().map(|name| named(&name.name)));
    for (output, column) in outputs.iter_mut().rev().zip(definition.columns.iter().rev()) {
        if let Definition::Computed(sql) = &column.definition {
            *output =
                planner.expression(sql.clone(), &schema).map_err(|mistake| mistake.at(column.name.span))?;
        }
    }
    let watermark = definition.watermark.as_ref().map(|(name, sql)| {
        let at = names.iter().position(|known| known.name == name.name).ok_or_else(|| no_column(name))?;
        let time = std::mem::replace(&mut outputs[at], named(&name.name));
        let own = DFSchema::try_from(Schema::new(vec![Field::new(&name.name, TIMESTAMP, true)]))?;
        let rule = lateness(name, &planner.expression(sql.clone(), &own)?)?;
        let rule = event_time.as_ref().map_or(rule, |options| options(rule));
        watermark(name, time, rule, &schema, planner).map_err(|mistake| mistake.at(name.span))
    });
    let watermark = watermark.transpose()?;
    if let Some((name, _)) = definition.watermark.as_ref().filter(|_| !connector.appends()) {
        return Err(Mistake::new("a table whose rows change cannot have a watermark")
            .help("group by DATE_TRUNC instead of a window")
            .at(name.span));
    }
    let places = |names: &[Name]| -> Result<Vec<usize>> {
        names
            .iter()
            .map(|name| {
                columns.iter().position(|it| it.name.name == name.name).ok_or_else(|| no_column(name))
            })
            .collect()
    };
    let (primary_key, partitioned_by) =
        (places(&definition.primary_key)?, places(&definition.partitioned_by)?);
    for (name, &at) in definition.partitioned_by.iter().zip(&partitioned_by) {
        if columns[at].data_type.is_nested() || partitioned_by.len() >= columns.len() {
            let message = "PARTITIONED BY takes columns of single values, and must leave one for the files";
            return Err(Mistake::new(message).at(name.span));
        }
    }
    let table = Arc::new(Table {
        name: definition.name.clone(),
        columns,
        watermark,
        primary_key,
        partitioned_by,
        connector,
    });
    let leaf = Node::new(Op::Scan(table.clone()), [])?;
    let leaf = scan(&table.name.name, leaf.clone(), schema_of(&table.scan_names(), &leaf))?;
    let outputs = outputs.into_iter().zip(&names).map(|(output, name)| output.alias(&name.name));
    let plan = LogicalPlanBuilder::from(leaf).project(outputs)?.build()?;
    analyze(plan.clone(), &planner.options)?;
    Ok((table, plan))
}

fn no_column(name: &Name) -> Mistake {
    Mistake::new(format_args!("the table has no column '{}' that can stand here", name.spelled)).at(name.span)
}

fn physical_columns(definition: &TableDefinition) -> Result<Vec<TableColumn>> {
    let columns = definition.columns.iter().filter_map(|column| {
        let Definition::Physical { data_type, not_null } = &column.definition else { return None };
        let data_type = arrow_type(data_type).map_err(|mistake| mistake.at(column.name.span));
        Some(data_type.map(|data_type| TableColumn {
            name: column.name.clone(),
            data_type,
            not_null: *not_null,
        }))
    });
    columns.collect()
}

fn lateness(name: &Name, expr: &Expr) -> Result<EventTime> {
    let millis = match expr {
        Expr::Column(_) => Some(0),
        Expr::BinaryExpr(it) if it.op == Operator::Minus && it.left.try_as_col().is_some() => {
            it.right.as_literal().and_then(interval_millis)
        }
        _ => None,
    };
    let malformed = || {
        let example = format!("write WATERMARK FOR {0} AS {0} - INTERVAL '5' SECOND", name.spelled);
        Mistake::new("a watermark is its column, less an interval of up to 100 years")
            .help(example)
            .at(name.span)
    };
    let millis =
        millis.filter(|millis| (0..=100 * 365 * 86_400_000).contains(millis)).ok_or_else(malformed)?;
    Ok(EventTime::lateness(Duration::from_millis(millis.unsigned_abs())))
}

/// `time` is the column, or what it is computed from.
fn watermark(
    name: &Name,
    time: Expr,
    rule: EventTime,
    schema: &DFSchema,
    planner: &Planner,
) -> Result<Watermark> {
    let data_type = time.get_type(schema)?;
    if !matches!(data_type, DataType::Timestamp(..)) || time.to_string().contains(&format!("{PROCTIME}()")) {
        return Err(Mistake::new(format_args!("a watermark needs a TIMESTAMP from the row, and '{}' is {}", name.spelled, sql_name(&data_type)))
            .help("add a computed column, such as `ts AS TO_TIMESTAMP_LTZ(seconds, 0)`; PROCTIME() needs no watermark"));
    }
    let types = Vec::from_iter(schema.fields().iter().map(|field| field.data_type().clone()));
    let (at, computed) = match schema.index_of_column_by_name(None, &name.name) {
        Some(at) => (at, None),
        None => {
            let rows = LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: false,
                schema: Arc::new(schema.clone()),
            });
            let time = if data_type == TIMESTAMP { time } else { cast(time, TIMESTAMP) };
            let coerced =
                analyze(LogicalPlanBuilder::from(rows).project([time])?.build()?, &planner.options)?;
            (types.len(), Some(by_place(&simplified(coerced.expressions().remove(0), schema)?, schema)?))
        }
    };
    let paths = paths_of(computed.as_ref().unwrap_or(&column(at)), &types);
    Ok(Watermark { column: at, name: name.name.clone(), computed, paths, rule })
}

/// Some functions, such as COALESCE, exist only until this is done.
fn simplified(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
    Ok(ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build())
        .simplify(expr)?)
}
