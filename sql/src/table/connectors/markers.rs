//! When a partition of files is complete, and gets its `_SUCCESS`.

use std::fmt::Write;
use std::time::Duration;

use datafusion::sql::sqlparser::tokenizer::Span;
use leister::time::Timestamp;

use crate::mistake::{Mistake, Result};
use crate::row::Row;
use crate::table::columns::TableColumn;
use crate::table::decode::Clock;
use crate::table::encode::Spelled;
use crate::table::options::Options;

const PATTERN: &str = "partition.time-extractor.timestamp-pattern";

pub(super) struct Markers {
    /// Gives a partition's start, as in `$day $hour:00:00`. By default that is its first column.
    pattern: Option<(String, Span)>,
    /// From its start to its end.
    delay: Option<Duration>,
    clock: Clock,
}

type EndOf = Box<dyn Fn(&Row) -> Option<Timestamp> + Send + Sync>;

impl Markers {
    /// `None` if the table has none.
    pub(super) fn new(options: &Options) -> Result<Option<Self>> {
        let kind = options.choice("sink.partition-commit.policy.kind", &[("success-file", ())])?;
        options.choice("sink.partition-commit.trigger", &[("partition-time", ())])?;
        options.choice("sink.partition-commit.success-file.name", &[("_SUCCESS", ())])?;
        let markers = Self {
            pattern: options.text(PATTERN).map(|pattern| (pattern.to_owned(), options.span(PATTERN))),
            delay: options.duration("sink.partition-commit.delay")?,
            clock: Clock::of(options, None, Some("sink.partition-commit.watermark-time-zone"))?,
        };
        Ok(kind.map(|()| markers))
    }

    /// Gives the end of a row's partition. One whose values are no time lasts until the input ends.
    pub(super) fn end_of_partition(&self, columns: &[(usize, TableColumn)]) -> Result<Option<EndOf>> {
        let Some(first) = columns.first() else { return Ok(None) };
        let default = (format!("${}", first.1.name.spelled), first.1.name.span);
        let (pattern, span) = self.pattern.as_ref().unwrap_or(&default);
        let mut pieces = pattern.split('$');
        let lead = pieces.next().unwrap_or_default().to_owned();
        let pieces = pieces.map(|piece| {
            let named = columns.iter().filter(|(_, column)| {
                piece
                    .get(..column.name.spelled.len())
                    .is_some_and(|start| start.to_lowercase() == column.name.name)
            });
            let (at, column) =
                named.max_by_key(|(_, column)| column.name.spelled.len()).ok_or_else(|| {
                    Mistake::new("each $name of the pattern must be a column of PARTITIONED BY").at(*span)
                })?;
            Ok((*at, column.data_type.clone(), piece[column.name.spelled.len()..].to_owned()))
        });
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        let periods = [(":00:00", Duration::from_secs(3600)), (":00", Duration::from_secs(60))];
        let period = periods.into_iter().find(|(end, _)| pattern.ends_with(end));
        let (delay, clock) = (self.delay.or(period.map(|(_, period)| period)), self.clock.clone());
        Ok(Some(Box::new(move |row| {
            let mut text = lead.clone();
            for (at, data_type, after) in &pieces {
                let value = Spelled { cell: row.at(*at).cell(), data_type };
                // An hour or a month may be a number.
                let _ = if data_type.is_integer() {
                    write!(text, "{:0>2}{after}", value.to_string())
                } else {
                    write!(text, "{value}{after}")
                };
            }
            match delay {
                Some(delay) => Some(Timestamp::from_millis(clock.parse(&text).ok()?) + delay),
                // Only a date has no time of day yet. Its day may have 23 or 25 hours.
                None => Some(Timestamp::from_millis(clock.parse(&(text + " 23:59:59.999")).ok()? + 1)),
            }
        })))
    }
}
