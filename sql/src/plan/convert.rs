//! From DataFusion's plan to ours.

use std::any::Any;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, NullHandling, ScalarValue};
use datafusion::functions::core::expr_fn::{get_field, r#struct};
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Expr, FetchType, Limit, LogicalPlan, SkipType, TableSource, Unnest, Values, cast, lit,
};

use super::aggregate::direction;
use super::calc::{self, Inputs, calc, filter, merged, select, without_clock};
use super::expr::{by_place, column, columns, unsupported_subquery};
use super::node::{Node, Op, Plan};
use super::{aggregate, as_of, join, over};
use crate::logical::{AsOf, Windowing};
use crate::mistake::{Mistake, Result};

/// A table or a materialized view, as DataFusion's plans scan it.
pub(crate) struct Leaf {
    pub plan: Plan,
    pub schema: SchemaRef,
}

impl Leaf {
    pub(crate) fn of(source: &dyn TableSource) -> Option<&Self> {
        (source as &dyn Any).downcast_ref()
    }
}

impl TableSource for Leaf {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

pub(crate) fn convert(plan: &LogicalPlan) -> Result<Plan> {
    let converted = convert_node(plan)?;
    // Ranks are signed here and unsigned there, and the expressions above are typed for the latter.
    let wanted = plan.schema().fields().iter().map(|field| field.data_type());
    let outputs = converted.types.iter().zip(wanted).enumerate();
    let outputs = outputs
        .map(|(at, (is, wanted))| if is == wanted { column(at) } else { cast(column(at), wanted.clone()) });
    let outputs = outputs.collect();
    select(converted, outputs)
}

fn all(exprs: &[Expr], schema: &DFSchema) -> Result<Vec<Expr>> {
    exprs.iter().map(|expr| by_place(expr, schema)).collect()
}

fn convert_node(plan: &LogicalPlan) -> Result<Plan> {
    let unsupported = || Mistake::new(format_args!("{} cannot run over a stream", plan.display()));
    match plan {
        LogicalPlan::TableScan(scan) => {
            let leaf = Leaf::of(&*scan.source).ok_or_else(unsupported)?.plan.clone();
            let outputs = scan.projection.clone().map_or_else(|| columns(0..leaf.width()), columns);
            select(leaf, outputs)
        }
        LogicalPlan::SubqueryAlias(alias) => convert(&alias.input),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => convert(&sort.input),
        LogicalPlan::Projection(it) => {
            let plan = select(convert(&it.input)?, all(&it.expr, it.input.schema())?)?;
            let (below, conditions, outputs) = merged(&plan, &[], &columns(0..plan.width()));
            without_clock(&below, &conditions, &outputs)
                .map_or(Ok(plan), |input| calc(input, conditions, outputs))
        }
        LogicalPlan::Filter(it) => {
            let condition = by_place(&it.predicate, it.input.schema())?;
            filter(convert(&it.input)?, split_conjunction(&condition).into_iter().cloned().collect())
        }
        LogicalPlan::Aggregate(it) => aggregate::convert(it, convert(&it.input)?),
        LogicalPlan::Window(it) => over::convert(it, convert(&it.input)?),
        LogicalPlan::Join(it) => join::convert(it, [convert(&it.left)?, convert(&it.right)?]),
        LogicalPlan::AsOfJoin(it) => as_of::convert_matched(it, [convert(&it.left)?, convert(&it.right)?]),
        LogicalPlan::Limit(it) => limit(it),
        LogicalPlan::Unnest(it) => unnest(it),
        LogicalPlan::Union(it) => union(it.inputs.iter().map(|input| convert(input)).collect::<Result<_>>()?),
        LogicalPlan::EmptyRelation(it) => {
            let nulls =
                it.schema.fields().iter().map(|field| ScalarValue::try_from(field.data_type()).map(lit));
            calc(
                Node::new(Op::Unit, [])?,
                Vec::from_iter((!it.produce_one_row).then(|| lit(false))),
                nulls.collect::<Result<_, _>>()?,
            )
        }
        LogicalPlan::Values(it) => values(it),
        LogicalPlan::Extension(it) if let Some(it) = it.node.as_any().downcast_ref::<Windowing>() => {
            let schema = it.input.schema();
            calc::windows(
                convert(&it.input)?,
                it.kind,
                by_place(&it.time, schema)?,
                all(&it.partition, schema)?,
            )
        }
        LogicalPlan::Extension(it) if let Some(it) = it.node.as_any().downcast_ref::<AsOf>() => {
            as_of::convert(it, [convert(&it.left)?, convert(&it.right)?])
        }
        LogicalPlan::Subquery(_) => Err(unsupported_subquery()),
        _ => Err(unsupported()),
    }
}

fn union(mut inputs: Vec<Plan>) -> Result<Plan> {
    if inputs.len() == 1 { Ok(inputs.remove(0)) } else { Node::new(Op::Union, inputs) }
}

/// An array of rows that is unnested, so that many rows take no more operators than one.
fn values(values: &Values) -> Result<Plan> {
    let rows = values.values.iter().map(|row| all(row, &DFSchema::empty()).map(r#struct));
    let rows = select(Node::new(Op::Unit, [])?, vec![make_array(rows.collect::<Result<_>>()?)])?;
    let fields = (0..values.schema.fields().len()).map(|at| get_field(column(0), format!("c{at}")));
    select(Node::new(Op::Unnest { column: 0, keep_empty: false }, [rows])?, fields.collect())
}

fn limit(limit: &Limit) -> Result<Plan> {
    let (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) =
        (limit.get_skip_type()?, limit.get_fetch_type()?)
    else {
        return Err(Mistake::new("a view needs a constant LIMIT")
            .help("write LIMIT 10")
            .near(&["limit", "offset"]));
    };
    let (mut below, mut projections) = (&*limit.input, Vec::new());
    while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = below {
        if let LogicalPlan::Projection(projection) = below {
            projections.push(projection);
        }
        below = below.inputs()[0];
    }
    let input = convert(below)?;
    let (width, mut inputs) = (input.width(), Inputs::all_of(&input));
    let sorts = if let LogicalPlan::Sort(sort) = below { &sort.expr[..] } else { &[] };
    let order = sorts
        .iter()
        .map(|sort| Ok((inputs.place_of(by_place(&sort.expr, below.schema())?), direction(sort))));
    let order = order.collect::<Result<_>>()?;
    let top = calc::top(select(input, inputs.0)?, Vec::new(), order, skip.saturating_add(fetch))?;
    let past_offset = (skip > 0).then(|| column(top.width() - 1).gt(lit(skip as i64)));
    let rows = calc(top, Vec::from_iter(past_offset), columns(0..width));
    projections.iter().rev().fold(rows, |rows, it| select(rows?, all(&it.expr, it.input.schema())?))
}

fn unnest(unnest: &Unnest) -> Result<Plan> {
    match (&unnest.list_type_columns[..], &unnest.struct_type_columns[..], unnest.options.null_handling) {
        ([(column, list)], [], nulls) if list.depth == 1 && nulls != NullHandling::Preserve => Node::new(
            Op::Unnest { column: *column, keep_empty: nulls != NullHandling::Drop },
            [convert(&unnest.input)?],
        ),
        _ => Err(Mistake::new("UNNEST takes one array")
            .help("write one CROSS JOIN UNNEST for each")
            .near(&["unnest"])),
    }
}
