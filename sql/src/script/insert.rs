//! `INSERT INTO`.

use datafusion::arrow::compute::can_cast_types;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::script::{Output, Script, Target};
use crate::mistake::{Mistake, Result};
use crate::plan::{Node, Op};
use crate::syntax::Name;
use crate::syntax::types::sql_name;
use crate::table::DEAD_LETTERS;

pub(super) fn add(
    script: &mut Script,
    span: Span,
    (name, named): (&Name, &[Name]),
    plan: LogicalPlan,
) -> Result<()> {
    let table =
        script.tables.iter().find(|table| table.name.name == name.name && name.name != DEAD_LETTERS).cloned();
    let table = table.ok_or_else(|| {
        Mistake::new(format_args!("there is no table '{}' to insert into", name.spelled)).at(name.span)
    })?;
    if let Some(unknown) =
        named.iter().find(|name| !table.columns.iter().any(|column| column.name.name == name.name))
    {
        return Err(Mistake::new(format_args!(
            "the table has no column '{}' to insert into",
            unknown.spelled
        ))
        .at(unknown.span));
    }
    let targets = if named.is_empty() {
        Vec::from_iter(table.columns.iter().map(|it| &it.name))
    } else {
        Vec::from_iter(named)
    };
    let sources = plan.schema().clone();
    if sources.fields().len() != targets.len() {
        let message = format!(
            "the query has {} columns, and the table takes {}",
            sources.fields().len(),
            targets.len()
        );
        return Err(Mistake::new(message).help("name them: INSERT INTO t (a, b) SELECT …").at(name.span));
    }
    if let Some(twice) = (1..named.len()).find(|&at| named[..at].iter().any(|it| it.name == named[at].name)) {
        return Err(
            Mistake::new(format_args!("'{}' is named twice", named[twice].spelled)).at(named[twice].span)
        );
    }
    let columns = table.columns.iter().enumerate().map(|(place, column)| {
        let to = column.query_type();
        let Some(at) = targets.iter().position(|target| target.name == column.name.name) else {
            if column.not_null || table.primary_key.contains(&place) {
                let message =
                    format!("column '{}' cannot be NULL, so the INSERT must name it", column.name.spelled);
                return Err(Mistake::new(message).at(name.span));
            }
            return Ok(cast(lit(ScalarValue::Null), to).alias(&column.name.name));
        };
        let (source, from) = (Expr::from(sources.qualified_field(at)), sources.field(at).data_type());
        if !can_cast_types(from, &to)
            || from.is_temporal() && to.is_numeric()
            || from.is_numeric() && to.is_temporal()
        {
            let message = format!(
                "column '{}' is {}, and the query gives it {}",
                column.name.spelled,
                sql_name(&to),
                sql_name(from)
            );
            return Err(Mistake::new(message)
                .help("columns go by their order; CAST if this is meant")
                .at(name.span));
        }
        Ok(if *from == to { source } else { cast(source, to) }.alias(&column.name.name))
    });
    let query = script.over_streams(
        LogicalPlanBuilder::from(plan).project(columns.collect::<Result<Vec<_>>>()?)?.build()?,
    )?;
    match script.outputs.iter_mut().find(|output| output.name == name.name) {
        Some(earlier) => {
            earlier.query.plan = Node::new(Op::Union, [earlier.query.plan.clone(), query.plan])?;
            earlier.statements += 1;
        }
        None => script.outputs.push(Output {
            name: name.name.clone(),
            span,
            query,
            target: Target::Table(table),
            statements: 1,
        }),
    }
    Ok(())
}
