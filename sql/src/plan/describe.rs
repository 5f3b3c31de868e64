//! A plan in words, for `explain` and for the descriptions that are stored with states. So the wording must never change,
//! and owes nothing to how DataFusion prints a plan.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use xxhash_rust::xxh3::xxh3_64;

use super::call::{Bound, Call, Function, OverCall};
use super::expr::as_column;
use super::node::{Grouping, Join, JoinKind, Node, Op, Order, Reach};
use crate::row::Cells;
use crate::row::arrays::Column;
use crate::syntax::types::sql_name;

/// A longer name is cut, and ends in a hash.
const LONGEST_NAME: usize = 120;
const WINDOW: [&str; 3] = ["window_start", "window_end", "window_time"];

fn list(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

pub(crate) fn expression(expr: &Expr, names: &[String]) -> String {
    let of = |expr: &Expr| expression(expr, names);
    let not = |negated: bool| if negated { "NOT " } else { "" };
    let cast = |how: &str, expr: &Expr, to: &DataType| format!("{how}({} AS {})", of(expr), sql_name(to));
    match expr {
        Expr::Column(_) => as_column(expr).and_then(|at| names.get(at)).cloned().unwrap_or_default(),
        Expr::Literal(value, _) => match value.to_array().ok().and_then(|array| Column::of(&array).ok()) {
            Some(column) => Cells(column.bytes_at(0)).at(0).cell().to_string(),
            None => value.to_string(),
        },
        Expr::BinaryExpr(it) => format!("({} {} {})", of(&it.left), it.op, of(&it.right)),
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            ("get_field", [base, fields @ ..]) => {
                fields.iter().fold(of(base), |path, field| format!("{path}.{}", of(field).trim_matches('\'')))
            }
            (sign @ ("+" | "-" | "*" | "/" | "%"), [left, right]) => {
                format!("({} {sign} {})", of(left), of(right))
            }
            (name, arguments) => format!("{name}({})", list(arguments.iter().map(of))),
        },
        Expr::Like(like) | Expr::SimilarTo(like) => {
            let word = if matches!(expr, Expr::SimilarTo(_)) {
                "SIMILAR TO"
            } else if like.case_insensitive {
                "ILIKE"
            } else {
                "LIKE"
            };
            let escape = like.escape_char.map_or_else(String::new, |c| format!(" ESCAPE '{c}'"));
            format!("({} {}{word} {}{escape})", of(&like.expr), not(like.negated), of(&like.pattern))
        }
        Expr::Between(it) => {
            format!("({} {}BETWEEN {} AND {})", of(&it.expr), not(it.negated), of(&it.low), of(&it.high))
        }
        Expr::InList(it) => {
            format!("({} {}IN ({}))", of(&it.expr), not(it.negated), list(it.list.iter().map(of)))
        }
        Expr::Case(case) => {
            let subject = case.expr.iter().map(|it| format!(" {}", of(it)));
            let branches = case
                .when_then_expr
                .iter()
                .map(|(when, then)| format!(" WHEN {} THEN {}", of(when), of(then)));
            let otherwise = case.else_expr.iter().map(|it| format!(" ELSE {}", of(it)));
            format!("CASE{} END", String::from_iter(subject.chain(branches).chain(otherwise)))
        }
        Expr::Cast(it) => cast("CAST", &it.expr, it.field.data_type()),
        Expr::TryCast(it) => cast("TRY_CAST", &it.expr, it.field.data_type()),
        Expr::Not(it) => format!("(NOT {})", of(it)),
        Expr::Negative(it) => format!("-({})", of(it)),
        Expr::IsNull(it) | Expr::IsUnknown(it) => format!("({} IS NULL)", of(it)),
        Expr::IsNotNull(it) | Expr::IsNotUnknown(it) => format!("({} IS NOT NULL)", of(it)),
        Expr::IsTrue(it) => format!("({} IS TRUE)", of(it)),
        Expr::IsFalse(it) => format!("({} IS FALSE)", of(it)),
        Expr::IsNotTrue(it) => format!("({} IS NOT TRUE)", of(it)),
        Expr::IsNotFalse(it) => format!("({} IS NOT FALSE)", of(it)),
        other => other.to_string(),
    }
}

fn named(columns: &[usize], names: &[String]) -> String {
    list(columns.iter().map(|&column| names[column].clone()))
}

fn ordered(order: &Order, names: &[String]) -> String {
    list(order.iter().map(|&(column, direction)| {
        let nulls = match (direction.descending, direction.nulls_first) {
            (false, true) => " NULLS FIRST",
            (true, false) => " NULLS LAST",
            _ => "",
        };
        format!("{}{}{nulls}", names[column], if direction.descending { " DESC" } else { "" })
    }))
}

fn call(call: &Call, names: &[String]) -> String {
    let mut arguments = named(&call.arguments, names);
    let name = match &call.function {
        Function::Count => "count",
        Function::Sum => "sum",
        Function::Avg => "avg",
        Function::Variance { sample, root } => {
            [["var_pop", "var_samp"], ["stddev_pop", "stddev_samp"]][usize::from(*root)][usize::from(*sample)]
        }
        Function::Edge { last } => {
            if *last {
                "last_value"
            } else {
                "first_value"
            }
        }
        Function::Extreme(order) if order.len() == call.arguments.len() => {
            if order[0].descending {
                "max"
            } else {
                "min"
            }
        }
        Function::Extreme(order) => {
            let order = call.arguments.iter().copied().zip(order.iter().copied()).collect();
            arguments = format!(
                "{} ORDER BY {}",
                named(&call.arguments[call.arguments.len() - 1..], names),
                ordered(&order, names)
            );
            "first_value"
        }
    };
    let nulls = if name.ends_with("_value") && !call.not_null.is_empty() { " IGNORE NULLS" } else { "" };
    let filter = call.filter.map_or_else(String::new, |column| format!(" FILTER {}", names[column]));
    format!("{name}({}{arguments}){nulls}{filter}", if call.distinct { "DISTINCT " } else { "" })
}

fn over_call(over: &OverCall, names: &[String]) -> String {
    let bound = |bound| match bound {
        Bound::Unbounded => "UNBOUNDED".to_owned(),
        Bound::Rows(rows) => format!("ROWS {rows}"),
        Bound::Range(distance) => format!("RANGE {distance}"),
    };
    match over {
        OverCall::RowNumber => "row_number()".to_owned(),
        OverCall::Rank { dense } => format!("{}rank()", if *dense { "dense_" } else { "" }),
        &OverCall::Shift { column, rows, default } => {
            format!("lag({}, {}, {})", names[column], -rows, names[default])
        }
        OverCall::Aggregate(it, frame) => {
            format!("{} FROM {} TO {}", call(it, names), bound(frame.start), bound(frame.end))
        }
    }
}

fn reach(Reach { before, after, until }: Reach, names: &[String]) -> String {
    format!(
        " from {before} ms before to {after} ms after{}",
        until.map_or_else(String::new, |at| format!(" {}", names[at]))
    )
}

/// Cuts long names, and marks those that stand twice.
fn distinct(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut taken = std::collections::HashSet::new();
    let unique = |mut name: String| {
        if name.len() > LONGEST_NAME {
            name = format!(
                "{}…{:016x}",
                &name[..name.floor_char_boundary(LONGEST_NAME - 20)],
                xxh3_64(name.as_bytes())
            );
        }
        let numbered =
            (1..).map(|number| if number == 1 { name.clone() } else { format!("{name}#{number}") });
        numbered.into_iter().find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    names.into_iter().map(unique).collect()
}

impl Node {
    /// Those of the columns of all its inputs, side by side.
    pub(crate) fn input_names(&self) -> Vec<String> {
        distinct(self.inputs.iter().flat_map(|input| input.names.iter().cloned()))
    }

    pub(super) fn find_names(&self) -> Vec<String> {
        let input = self.input_names();
        let mut names = input.clone();
        match &self.op {
            Op::Scan(table) => names = table.scan_names(),
            Op::Calc { outputs, .. } => {
                names = outputs.iter().map(|output| expression(output, &input)).collect()
            }
            Op::Proctime => names.push("proctime()".to_owned()),
            &Op::Unnest { column, .. } => names[column] = format!("unnest({})", input[column]),
            Op::Windows { .. } => names.extend(WINDOW.map(String::from)),
            Op::Aggregate(aggregate) => {
                names.truncate(aggregate.keys);
                names.extend(
                    aggregate.calls.iter().map(|it| call(it, &input)).chain(WINDOW.map(String::from)),
                );
            }
            Op::Top(_) => names.push("row_number()".to_owned()),
            Op::Over(over) => names.extend(over.calls.iter().map(|it| over_call(it, &input))),
            Op::Join(Join { kind: JoinKind::Mark, .. }) | Op::AsOf { .. } => {
                names.insert(self.width() - 1, "matched".to_owned())
            }
            Op::View(_) | Op::Unit | Op::Retime { .. } | Op::Union | Op::Join(_) => {}
        }
        distinct(names.into_iter().take(self.width()))
    }

    /// Whether a part of its expressions reads like one of these names. After a `UNION`, a column that is called `'a'`
    /// need not hold that constant.
    pub(super) fn has_namesake(&self, names: &[String]) -> bool {
        let exprs = match &self.op {
            Op::Calc { conditions, outputs } => Vec::from_iter(conditions.iter().chain(outputs)),
            Op::Join(join) => Vec::from_iter(&join.conditions),
            _ => return false,
        };
        let is_namesake = |part: &Expr| {
            let mut parts = 0;
            let is_long = part.exists(|_| {
                parts += 1;
                Ok(parts > LONGEST_NAME)
            });
            as_column(part).is_none() && !is_long.unwrap_or(true) && names.contains(&expression(part, names))
        };
        exprs.into_iter().any(|expr| expr.exists(|part| Ok(is_namesake(part))).unwrap_or(false))
    }

    /// What this node does to its inputs.
    pub(crate) fn label(&self) -> String {
        self.label_over(&self.input_names())
    }

    /// The same, with other names for the inputs' columns.
    pub(crate) fn label_over(&self, names: &[String]) -> String {
        let all = |exprs: &[Expr], between: &str| {
            Vec::from_iter(exprs.iter().map(|it| expression(it, names))).join(between)
        };
        let clause =
            |word: &str, text: String| if text.is_empty() { text } else { format!(" {word} {text}") };
        let on = |keys: &[(usize, usize)]| {
            clause(
                "on",
                list(keys.iter().map(|&(left, right)| {
                    format!("{} = {}", names[left], names[self.input().width() + right])
                })),
            )
        };
        let within = |partition: &[usize], order| {
            clause("for each", named(partition, names)) + &clause("by", ordered(order, names))
        };
        match &self.op {
            Op::Scan(table) => format!("table {}", table.name.name),
            Op::View(name) => format!("view {name}"),
            Op::Unit => "one row".to_owned(),
            Op::Calc { conditions, outputs } => {
                format!("select {}{}", all(outputs, ", "), clause("where", all(conditions, " and ")))
            }
            Op::Proctime => "read the clock".to_owned(),
            &Op::Retime { column, minus } => format!("time by {} less {minus} ms", names[column]),
            Op::Union => "union all".to_owned(),
            &Op::Unnest { column, keep_empty } => {
                format!("{}unnest {}", if keep_empty { "left " } else { "" }, names[column])
            }
            Op::Windows { kind, time, partition } => {
                format!("{kind} of {}{}", names[*time], within(partition, &Vec::new()))
            }
            Op::Aggregate(aggregate) => {
                let how = match aggregate.grouping {
                    Grouping::Updating => String::new(),
                    Grouping::Instant => " as each window closes".to_owned(),
                    Grouping::Window(kind) => format!(" in {kind}"),
                };
                let calls = list(aggregate.calls.iter().map(|it| call(it, names)));
                format!(
                    "group{}{how}{}",
                    clause("by", list(names[..aggregate.keys].iter().cloned())),
                    clause("with", calls)
                )
            }
            Op::Top(top) => {
                format!(
                    "top {}{}{}",
                    top.limit,
                    within(&top.partition, &top.order),
                    if top.closes { " as each window closes" } else { "" }
                )
            }
            Op::Over(over) => {
                let calls = list(over.calls.iter().map(|it| over_call(it, names)));
                format!(
                    "over{}{}{} with {calls}",
                    within(&over.partition, &over.order),
                    if self.input().is_arrival(&over.order) { " by arrival" } else { "" },
                    if over.in_time { " in time" } else { "" }
                )
            }
            Op::Join(join) => {
                let kind = match join.kind {
                    JoinKind::Pairs([left, right]) => {
                        [["", "right "], ["left ", "full "]][usize::from(left)][usize::from(right)]
                    }
                    JoinKind::Semi => "semi ",
                    JoinKind::Anti => "anti ",
                    JoinKind::Mark => "mark ",
                };
                let reach = join.reach.map_or_else(String::new, |it| reach(it, names));
                let nulls = if join.nulls_match { " with NULLs" } else { "" };
                format!(
                    "{kind}join{}{nulls}{reach}{}",
                    on(&join.keys),
                    clause("where", all(&join.conditions, " and "))
                )
            }
            Op::AsOf { keys, is_lookup } => {
                format!("{}{}", if *is_lookup { "look up" } else { "join as of its time" }, on(keys))
            }
        }
    }
}
