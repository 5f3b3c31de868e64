//! The node that gives each row its windows.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::mistake::{Mistake, Result};
use crate::syntax::types::{TIMESTAMP, sql_name};

/// The library's limits.
const LONGEST: i64 = 100 * 365 * 86_400_000;
const MOST_SLIDES: i64 = 100_000;

/// The columns that the node adds. No text can name them, since they have capitals.
pub(super) const BOUNDS: [&str; 3] = ["START", "END", "TIME"];

/// In milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) enum WindowKind {
    /// A tumbling window slides by its size.
    Hop {
        size: i64,
        slide: i64,
        offset: i64,
    },
    Cumulate {
        size: i64,
        step: i64,
        offset: i64,
    },
    Session {
        gap: i64,
    },
}

impl WindowKind {
    pub(super) fn new(name: &str, intervals: &[Expr]) -> Result<Self> {
        let refuse = |message: &str| Mistake::new(message).near(&[name]);
        let millis: Option<Vec<i64>> =
            intervals.iter().map(|interval| interval_millis(interval.as_literal()?)).collect();
        let millis = millis.ok_or_else(|| {
            refuse("a window's lengths are constant intervals of whole milliseconds")
                .help("write INTERVAL '10' MINUTE; for months, GROUP BY DATE_TRUNC('month', time)")
        })?;
        let lengths = if matches!(name, "hop" | "cumulate") { 2 } else { 1 };
        let (lengths, offset) = millis.split_at(lengths.min(millis.len()));
        if !lengths.iter().all(|length| (1..=LONGEST).contains(length)) {
            return Err(refuse("a window's length is from a millisecond to 100 years"));
        }
        let shift = offset.first().copied().unwrap_or(0);
        match (name, lengths, offset.len()) {
            (_, &[slide, size], _) if size < slide || size / slide > MOST_SLIDES => {
                Err(refuse("a window is 1 to 100,000 slides or steps long")
                    .help("the slide or step comes first, and then the size"))
            }
            ("cumulate", &[step, size], _) if size % step != 0 => {
                Err(refuse("the size must be a whole number of steps"))
            }
            ("tumble", &[size], ..=1) => Ok(Self::Hop { size, slide: size, offset: shift.rem_euclid(size) }),
            ("hop", &[slide, size], ..=1) => Ok(Self::Hop { size, slide, offset: shift.rem_euclid(slide) }),
            ("cumulate", &[step, size], ..=1) => {
                Ok(Self::Cumulate { size, step, offset: shift.rem_euclid(size) })
            }
            ("session", &[gap], 0) => Ok(Self::Session { gap }),
            _ => Err(refuse("the window has the wrong number of intervals").help(
                "TUMBLE takes a size, HOP a slide and a size, CUMULATE a step and a size, and SESSION a gap",
            )),
        }
    }

    /// The start and end of each window that holds a time. A session's depend on other rows.
    pub(crate) fn windows_of(self, time: i64) -> impl Iterator<Item = (i64, i64)> {
        let floor = |length: i64, offset: i64| time - (time - offset).rem_euclid(length);
        let (first, stride) = match self {
            Self::Hop { size, slide, offset } => {
                ((floor(slide, offset), floor(slide, offset) + size), (-slide, -slide))
            }
            Self::Cumulate { size, step, offset } => {
                ((floor(size, offset), floor(size, offset) + size), (0, -step))
            }
            Self::Session { .. } => ((time, time), (0, 0)),
        };
        let all =
            std::iter::successors(Some(first), move |(start, end)| Some((start + stride.0, end + stride.1)));
        all.take_while(move |&(_, end)| end > time)
    }
}

/// It is a part of stored descriptions.
impl fmt::Display for WindowKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = match *self {
            Self::Hop { size, slide, offset } if size == slide => {
                write!(f, "TUMBLE {size} ms").map(|()| offset)
            }
            Self::Hop { size, slide, offset } => write!(f, "HOP {size} ms every {slide} ms").map(|()| offset),
            Self::Cumulate { size, step, offset } => {
                write!(f, "CUMULATE {size} ms by {step} ms").map(|()| offset)
            }
            Self::Session { gap } => write!(f, "SESSION with a gap of {gap} ms").map(|()| 0),
        }?;
        if offset == 0 { Ok(()) } else { write!(f, " from {offset} ms") }
    }
}

/// `None` if it has months, or parts of a millisecond.
pub(crate) fn interval_millis(interval: &ScalarValue) -> Option<i64> {
    match interval {
        ScalarValue::IntervalMonthDayNano(Some(it)) if it.months == 0 && it.nanoseconds % 1_000_000 == 0 => {
            Some(i64::from(it.days) * 86_400_000 + it.nanoseconds / 1_000_000)
        }
        _ => None,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Windowing {
    pub input: LogicalPlan,
    pub kind: WindowKind,
    pub time: Expr,
    /// Of sessions.
    pub partition: Vec<Expr>,
    schema: DFSchemaRef,
}

impl Windowing {
    pub(super) fn plan(
        input: LogicalPlan,
        kind: WindowKind,
        time: Expr,
        partition: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let data_type = time.get_type(input.schema())?;
        if !matches!(data_type, DataType::Timestamp(..)) {
            return Err(Mistake::new(format_args!(
                "a window needs a TIMESTAMP, and {time} is {}",
                sql_name(&data_type)
            ))
            .help("add a computed column, such as `ts AS TO_TIMESTAMP_LTZ(seconds, 0)`")
            .near(&["descriptor"]));
        }
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(Self::new(input, kind, time, partition)?) }))
    }

    fn new(
        input: LogicalPlan,
        kind: WindowKind,
        time: Expr,
        partition: Vec<Expr>,
    ) -> datafusion::error::Result<Self> {
        let bounds =
            DFSchema::try_from(Schema::new(BOUNDS.map(|name| Field::new(name, TIMESTAMP, true)).to_vec()))?;
        Ok(Self { schema: Arc::new(input.schema().join(&bounds)?), input, kind, time, partition })
    }
}

impl PartialOrd for Windowing {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Windowing {
    fn name(&self) -> &str {
        "Windowing"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        [&self.time].into_iter().chain(&self.partition).cloned().collect()
    }

    /// A row that is left out of a session would move its bounds.
    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        let all = self.schema.fields().iter().map(|field| field.name().clone());
        all.filter(|name| matches!(self.kind, WindowKind::Session { .. }) || BOUNDS.contains(&&**name))
            .collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} over {}", self.kind, self.time)
    }

    fn with_exprs_and_inputs(
        &self,
        mut exprs: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> datafusion::error::Result<Self> {
        Self::new(inputs.remove(0), self.kind, exprs.remove(0), exprs)
    }

    fn necessary_children_exprs(&self, used: &[usize]) -> Option<Vec<Vec<usize>>> {
        let width = self.input.schema().fields().len();
        Some(vec![used.iter().copied().filter(|&column| column < width).collect()])
    }
}
