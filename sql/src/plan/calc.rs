//! Makes the nodes that keep nothing.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::call::OverCall;
use super::expr::{self, as_column, column, columns, path_of, substitute};
use super::node::{Node, Op, Order, Plan, Top};
use crate::functions::PROCTIME;
use crate::logical::WindowKind;
use crate::mistake::{Mistake, Result};
use crate::syntax::limits;

/// A change to a partition reads its first rows, so their number must be small.
const MOST_TOP_ROWS: usize = 100_000;

pub(crate) fn calc(mut input: Plan, mut conditions: Vec<Expr>, mut outputs: Vec<Expr>) -> Result<Plan> {
    let is_clock = |expr: &Expr| matches!(expr, Expr::ScalarFunction(call) if call.name() == PROCTIME);
    if conditions.iter().chain(&outputs).any(|expr| expr.exists(|part| Ok(is_clock(part))).unwrap_or(false)) {
        if !input.appends {
            let mistake = Mistake::new("rows that change have no one time of reading");
            return Err(mistake.help("take PROCTIME() from a table that only appends").near(&[PROCTIME]));
        }
        for expr in conditions.iter_mut().chain(&mut outputs) {
            *expr = expr::replace(expr, &mut |part| is_clock(part).then(|| column(input.width())));
        }
        input = Node::new(Op::Proctime, [input])?;
    }
    if let Op::Calc { outputs: below, .. } = &input.op {
        let is_cheap = |expr: &Expr| {
            expr.as_literal().is_some()
                || path_of(without_integer_casts(expr), &input.input().types).is_some()
        };
        let mut reads = vec![0; below.len()];
        for expr in conditions.iter().chain(&outputs) {
            expr::paths_of(expr, &input.types).iter().for_each(|path| reads[path[0]] += 1);
        }
        if below.iter().zip(reads).all(|(expr, reads)| reads <= 1 || is_cheap(expr))
            && depth(below) + depth(&outputs) < limits::DEPTH
        {
            let (input, conditions, outputs) = merged(&input, &conditions, &outputs);
            return calc(input, conditions, outputs);
        }
    }
    if depth(&conditions).max(depth(&outputs)) > 2 * limits::DEPTH {
        return Err(limits::too_deep());
    }
    for expr in conditions.iter_mut().chain(&mut outputs) {
        *expr = expr::replace(expr, &mut |part| plain_rank(part, &input.types));
    }
    let input = as_top(&input, &conditions)?.unwrap_or(input);
    if conditions.is_empty() && outputs == columns(0..input.width()) {
        return Ok(input);
    }
    Node::new(Op::Calc { conditions, outputs }, [input])
}

/// The same over the input of `below`, which must be a calc.
pub(super) fn merged(below: &Plan, conditions: &[Expr], outputs: &[Expr]) -> (Plan, Vec<Expr>, Vec<Expr>) {
    let Op::Calc { conditions: first, outputs: columns } = &below.op else {
        return (below.clone(), conditions.to_vec(), outputs.to_vec());
    };
    let written_out = |expr| substitute(expr, &|at| columns[at].clone());
    let conditions = first.iter().cloned().chain(conditions.iter().map(written_out));
    (below.input().clone(), conditions.collect(), outputs.iter().map(written_out).collect())
}

/// The input of a node that reads the clock, if these expressions do not use what it reads.
pub(super) fn without_clock(node: &Plan, conditions: &[Expr], outputs: &[Expr]) -> Option<Plan> {
    let mut read = conditions.iter().chain(outputs).flat_map(expr::columns_of);
    (matches!(node.op, Op::Proctime) && read.all(|column| column + 1 < node.width()))
        .then(|| node.input().clone())
}

fn depth(exprs: &[Expr]) -> usize {
    let of = |expr: &Expr| {
        let mut deepest = 0;
        let _ = expr.apply_children(|child| {
            deepest = deepest.max(depth(std::slice::from_ref(child)));
            Ok(TreeNodeRecursion::Continue)
        });
        deepest + 1
    };
    exprs.iter().map(of).max().unwrap_or(0)
}

pub(crate) fn select(input: Plan, outputs: Vec<Expr>) -> Result<Plan> {
    calc(input, Vec::new(), outputs)
}

pub(super) fn filter(input: Plan, conditions: Vec<Expr>) -> Result<Plan> {
    let all = columns(0..input.width());
    calc(input, conditions, all)
}

/// The columns of an operator's input, as they are gathered.
pub(super) struct Inputs(pub Vec<Expr>);

impl Inputs {
    pub(super) fn all_of(input: &Node) -> Self {
        Self(columns(0..input.width()))
    }

    pub(super) fn place_of(&mut self, expr: Expr) -> usize {
        self.0.iter().position(|known| *known == expr).unwrap_or_else(|| {
            self.0.push(expr);
            self.0.len() - 1
        })
    }
}

fn without_integer_casts(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast(cast) if cast.field.data_type().is_integer() => without_integer_casts(&cast.expr),
        expr => expr,
    }
}

/// A rank is made unsigned for DataFusion, and signed again for the query. Neither cast is needed.
fn plain_rank(expr: &Expr, types: &[DataType]) -> Option<Expr> {
    let Expr::Cast(signed) = expr else { return None };
    let Expr::Cast(unsigned) = &*signed.expr else { return None };
    let steps = [&types[as_column(&unsigned.expr)?], unsigned.field.data_type(), signed.field.data_type()];
    (steps == [&DataType::Int64, &DataType::UInt64, &DataType::Int64]).then(|| Expr::clone(&unsigned.expr))
}

/// `ROW_NUMBER() … <= n` needs only the first rows.
fn as_top(input: &Plan, conditions: &[Expr]) -> Result<Option<Plan>> {
    let Op::Over(over) = &input.op else { return Ok(None) };
    let limit = |condition: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (number, op, bound) =
            if left.as_literal().is_some() { (right, op.swap()?, left) } else { (left, *op, right) };
        let bound: usize =
            bound.as_literal().filter(|bound| bound.data_type().is_integer())?.to_string().parse().ok()?;
        as_column(without_integer_casts(number)).filter(|&column| column == input.width() - 1)?;
        match op {
            Operator::LtEq | Operator::Eq => Some(bound),
            Operator::Lt => Some(bound.saturating_sub(1)),
            _ => None,
        }
    };
    match conditions.iter().filter_map(limit).min().filter(|_| over.calls == [OverCall::RowNumber]) {
        Some(limit) => {
            top(input.input().clone(), over.partition.clone(), over.order.clone(), limit).map(Some)
        }
        None => Ok(None),
    }
}

pub(super) fn top(input: Plan, partition: Vec<usize>, order: Order, limit: usize) -> Result<Plan> {
    if limit > MOST_TOP_ROWS {
        return Err(Mistake::new(format_args!(
            "a view keeps at most the first {MOST_TOP_ROWS} rows of an order"
        ))
        .help("leave the limit to the SELECT that reads the view")
        .near(&["limit", "row_number"]));
    }
    let closes = input.holds_window(&partition);
    Node::new(Op::Top(Top { partition, order, limit, closes }), [input])
}

/// Gives each tuple the time of a column, less a constant, unless it has that.
pub(super) fn retime(input: Plan, column: usize, minus: i64) -> Result<Plan> {
    match input.times[column] {
        Some(time) if time.exact() != Some(minus) => Node::new(Op::Retime { column, minus }, [input]),
        _ => Ok(input),
    }
}

pub(super) fn windows(input: Plan, kind: WindowKind, time: Expr, partition: Vec<Expr>) -> Result<Plan> {
    let (width, mut inputs) = (input.width(), Inputs::all_of(&input));
    let (time, partition) =
        (inputs.place_of(time), partition.into_iter().map(|key| inputs.place_of(key)).collect());
    let input = retime(select(input, inputs.0)?, time, 0)?;
    if matches!(kind, WindowKind::Session { .. }) && input.times[time].is_none() {
        return Err(needs_watermark("a session", &input.names[time]).near(&["session"]));
    }
    let bounds = input.width()..input.width() + 3;
    select(Node::new(Op::Windows { kind, time, partition }, [input])?, columns((0..width).chain(bounds)))
}

pub(super) fn needs_watermark(what: &str, column: &str) -> Mistake {
    Mistake::new(format_args!("{what} needs a time with a watermark, and {column} has none")).help(
        "declare `WATERMARK FOR time AS time - INTERVAL '5' SECOND` in the table; an aggregate without a window, or a join \
         without a time bound, gives rows that have none",
    )
}
