use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;

use super::call::{Call, OverCall};
use crate::logical::WindowKind;
use crate::row::Direction;
use crate::table::Table;

pub(crate) type Plan = Arc<Node>;
pub(crate) type Order = Vec<(usize, Direction)>;

pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<Plan>,
    pub types: Vec<DataType>,
    /// What each column holds, in the tables' own words. No alias and no place in a plan changes them.
    pub names: Vec<String>,
    /// It never takes a row back.
    pub appends: bool,
    /// Columns in which no two rows agree.
    pub key: Option<Vec<usize>>,
    /// Whether it can be run with a watermark, and then it only appends.
    pub clock: Option<Clock>,
    /// If so, how each column follows the time of its tuple.
    pub times: Vec<Option<Time>>,
    /// How many operators its longest chain has.
    pub depth: usize,
    /// The same for nodes that give the same rows.
    pub id: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Event,
    Processing,
}

/// A column's value less the time of its tuple, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Time {
    pub least: i64,
    pub most: i64,
    /// It is a bound of a window, so a group by it can close.
    pub is_window: bool,
}

impl Time {
    pub(crate) const EXACT: Self = Self { least: 0, most: 0, is_window: false };

    pub(crate) fn exact(self) -> Option<i64> {
        (self.least == self.most).then_some(self.least)
    }

    pub(crate) fn plus(self, least: i64, most: i64) -> Self {
        Self { least: self.least + least, most: self.most + most, ..self }
    }
}

#[derive(Clone)]
pub(crate) enum Op {
    Scan(Arc<Table>),
    /// A materialized view, whose plan is the input.
    View(String),
    /// One row with no columns.
    Unit,
    Calc {
        conditions: Vec<Expr>,
        outputs: Vec<Expr>,
    },
    /// Appends the time at which each row is read.
    Proctime,
    /// Each tuple takes the time in a column, less `minus`.
    Retime {
        column: usize,
        minus: i64,
    },
    Union,
    /// Replaces an array by each of its items.
    Unnest {
        column: usize,
        keep_empty: bool,
    },
    /// Repeats each row for its windows, and appends their start, end and last millisecond.
    Windows {
        kind: WindowKind,
        time: usize,
        partition: Vec<usize>,
    },
    Aggregate(Aggregate),
    Top(Top),
    Over(Over),
    Join(Join),
    /// A left join with the version of the tuple's time, or the current one. It appends whether there was one.
    AsOf {
        keys: Vec<(usize, usize)>,
        is_lookup: bool,
    },
}

/// Gives the keys, which are the input's first columns, and then the calls' results.
#[derive(Clone)]
pub(crate) struct Aggregate {
    pub keys: usize,
    pub calls: Vec<Call>,
    pub grouping: Grouping,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Grouping {
    /// Each result is kept current.
    Updating,
    /// The keys hold a window, so a group's tuples have one time. It closes when the watermark has passed that.
    Instant,
    /// By the tuples' times too. The window's three columns are appended.
    Window(WindowKind),
}

/// The first rows of each partition, with their numbers appended.
#[derive(Clone)]
pub(crate) struct Top {
    pub partition: Vec<usize>,
    pub order: Order,
    pub limit: usize,
    /// The partition holds a window, and is emitted once.
    pub closes: bool,
}

/// Appends the calls' results.
#[derive(Clone)]
pub(crate) struct Over {
    pub partition: Vec<usize>,
    pub order: Order,
    pub calls: Vec<OverCall>,
    /// The order is that of the tuples' times, and no call looks ahead. So each row is emitted once.
    pub in_time: bool,
}

#[derive(Clone)]
pub(crate) struct Join {
    pub kind: JoinKind,
    pub keys: Vec<(usize, usize)>,
    pub nulls_match: bool,
    /// Over the columns of both sides.
    pub conditions: Vec<Expr>,
    pub reach: Option<Reach>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinKind {
    /// Whether each side's rows are kept without a partner.
    Pairs([bool; 2]),
    Semi,
    Anti,
    /// Each left row, and whether it has a partner.
    Mark,
}

/// How far the right tuple's time may be from the left one's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach {
    pub before: i64,
    pub after: i64,
    /// With a column of the left row, `after` counts from that.
    pub until: Option<usize>,
}

impl Node {
    pub(crate) fn width(&self) -> usize {
        self.types.len()
    }

    /// Those that it reads, by name.
    pub(crate) fn tables(&self) -> BTreeMap<String, Arc<Table>> {
        let (mut tables, mut seen, mut open) = (BTreeMap::new(), BTreeSet::new(), vec![self]);
        while let Some(node) = open.pop() {
            if let Op::Scan(table) = &node.op {
                tables.insert(table.name.name.clone(), table.clone());
            }
            open.extend(node.inputs.iter().map(|input| &**input).filter(|input| seen.insert(input.id)));
        }
        tables
    }

    pub(crate) fn input(&self) -> &Plan {
        &self.inputs[0]
    }

    /// Whether these columns hold a window, so that the rows which agree in them have one time.
    pub(crate) fn holds_window(&self, columns: &[usize]) -> bool {
        columns
            .iter()
            .filter_map(|&column| self.times[column])
            .any(|time| time.is_window && time.exact().is_some())
    }

    /// Whether the rows are ordered by the time at which they were read, and so by their arrival.
    pub(crate) fn is_arrival(&self, order: &Order) -> bool {
        self.clock == Some(Clock::Processing)
            && matches!(order[..], [(column, _)] if self.times[column].is_some_and(|time| !time.is_window))
    }

    pub(crate) fn is_time(&self, order: &Order) -> bool {
        matches!(order[..], [(column, _)] if self.times[column].is_some_and(|time| time.exact().is_some() && !time.is_window))
    }
}
