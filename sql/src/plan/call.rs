//! Calls of aggregate and window functions. Their arguments are columns of the operator's input.

use datafusion::arrow::datatypes::DataType;

use crate::row::Direction;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Function {
    Count,
    Sum,
    Avg,
    Variance {
        sample: bool,
        root: bool,
    },
    /// The last argument of the row that sorts first by the others. `MIN` and `MAX` have one, which is both.
    Extreme(Vec<Direction>),
    /// Of a frame, in its order.
    Edge {
        last: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub function: Function,
    pub arguments: Vec<usize>,
    /// Only rows in which this column is true count.
    pub filter: Option<usize>,
    /// Rows in which one of these is NULL do not.
    pub not_null: Vec<usize>,
    pub distinct: bool,
    /// An `Extreme` is ordered by `PROCTIME()`, so its ties go by arrival.
    pub by_arrival: bool,
    pub returns: DataType,
}

impl Call {
    pub(crate) fn count(arguments: Vec<usize>) -> Self {
        let not_null = arguments.clone();
        Self {
            function: Function::Count,
            arguments,
            filter: None,
            not_null,
            distinct: false,
            by_arrival: false,
            returns: DataType::Int64,
        }
    }
}

/// Offsets are negative before the current row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bound {
    Unbounded,
    Rows(i64),
    /// In the units of the one column that orders the rows. At 0 it takes the row's peers, by any order.
    Range(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Frame {
    pub start: Bound,
    pub end: Bound,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OverCall {
    RowNumber,
    Rank {
        dense: bool,
    },
    /// `LAG` and `LEAD`.
    Shift {
        column: usize,
        rows: i64,
        default: usize,
    },
    Aggregate(Call, Frame),
}

impl OverCall {
    /// The rows that it reads.
    pub(crate) fn frame(&self) -> Frame {
        match *self {
            Self::RowNumber | Self::Rank { .. } => Frame { start: Bound::Unbounded, end: Bound::Rows(0) },
            Self::Shift { rows, .. } => Frame { start: Bound::Rows(rows), end: Bound::Rows(rows) },
            Self::Aggregate(_, frame) => frame,
        }
    }
}
