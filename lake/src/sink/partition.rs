//! Which folder a row goes to, in Hive's spelling.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::ops::Range;

use anyhow::Context;
use jiff::ToSpan;
use jiff::tz::TimeZone;
use leister_core::Error;
use leister_core::remote::config_error;
use leister_core::time::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

/// What stands for null in a folder's name.
pub const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The longest name that HDFS and local file systems take, in bytes.
const MAX_NAME: usize = 255;

/// A `~` and 32 hex digits.
const HASH_LENGTH: usize = 33;

pub(super) type Rule<T> = Box<dyn Fn(&T, &mut PartitionPath) -> anyhow::Result<()> + Send + Sync>;

/// The folders of one row, such as `day=2026-03-01/country=NO/`, while they are being named.
#[derive(Debug)]
pub struct PartitionPath {
    group: Group,
    zone: TimeZone,
    /// The last period that was named, since the next row is likely to share it.
    period: Option<(Period, Range<i64>, String)>,
}

/// A partition that has been named.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Group {
    /// Empty, or with a `/` at the end.
    pub path: String,
    /// It is complete once the watermark is here. Only the end of the input reaches `i64::MAX`.
    pub end: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Period {
    Day,
    Hour,
}

impl PartitionPath {
    /// Adds the folder `name=value`. Whatever the value is, that stays one folder.
    ///
    /// Control characters and `"#%'*/:=?[\]^{` are written as `%XX`. An empty value counts as null. A folder's name
    /// of over 255 bytes is cut short, and ends in a hash of the whole.
    pub fn push(&mut self, name: &str, value: impl Display) {
        let path = &mut self.group.path;
        let start = path.len();
        let _ = Escaped(path).write_str(name);
        path.push('=');
        let value_start = path.len();
        let _ = write!(Escaped(path), "{value}");
        match &path[value_start..] {
            "" => path.push_str(NULL),
            NULL => path.replace_range(value_start..=value_start, "%5F"),
            _ => {}
        }
        if path.len() - start > MAX_NAME {
            let hash = xxh3_128(&path.as_bytes()[start..]);
            path.truncate(path.floor_char_boundary(start + MAX_NAME - HASH_LENGTH));
            if let Some(torn) = path.rfind('%').filter(|escape| escape + 3 > path.len()) {
                path.truncate(torn);
            }
            let _ = write!(path, "~{hash:032x}");
        }
        path.push('/');
    }

    /// Adds the folder `name=__HIVE_DEFAULT_PARTITION__`.
    pub fn push_null(&mut self, name: &str) {
        self.push(name, "");
    }

    /// Says that all rows of this partition have times before `end`, so it is complete once the watermark is there.
    pub fn end_at(&mut self, end: Timestamp) {
        self.group.end = self.group.end.min(end.as_millis());
    }

    pub(super) fn push_period(&mut self, period: Period, time: Timestamp) -> anyhow::Result<()> {
        let known =
            self.period.take().filter(|known| known.0 == period && known.1.contains(&time.as_millis()));
        let (_, span, folders) = self.period.insert(match known {
            Some(known) => known,
            None => {
                period.around(time, &self.zone).with_context(|| format!("{time} is not on the calendar"))?
            }
        });
        self.group.path.push_str(folders);
        self.group.end = self.group.end.min(span.end);
        Ok(())
    }
}

impl Period {
    /// An hour that the clock repeats is one period.
    fn around(self, time: Timestamp, zone: &TimeZone) -> Result<(Self, Range<i64>, String), jiff::Error> {
        let local = zone.to_datetime(jiff::Timestamp::from_millisecond(time.as_millis())?);
        let day = local.date();
        let (hour, length, folders) = match self {
            Self::Day => (0, 1.day(), format!("day={day}/")),
            Self::Hour => (local.hour(), 1.hour(), format!("day={day}/hour={:02}/", local.hour())),
        };
        let start = day.at(hour, 0, 0, 0);
        let (start, end) = (zone.to_timestamp(start)?, zone.to_timestamp(start.checked_add(length)?)?);
        Ok((self, start.as_millisecond()..end.as_millisecond(), folders))
    }
}

/// Whether the folder `name=value` keeps its whole name.
pub fn fits_folder_name(name: &str, value: &str) -> bool {
    let lengths = name.chars().chain(value.chars()).map(|c| if is_escaped(c) { 3 } else { c.len_utf8() });
    lengths.sum::<usize>() < MAX_NAME
}

fn is_escaped(character: char) -> bool {
    matches!(character, '\0'..='\x1f' | '\x7f' | '"' | '#' | '%' | '\'' | '*' | '/' | ':' | '=' | '?' | '['..='^' | '{')
}

struct Escaped<'a>(&'a mut String);

impl Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        for character in text.chars() {
            if is_escaped(character) {
                write!(self.0, "%{:02X}", u32::from(character))?;
            } else {
                self.0.push(character);
            }
        }
        Ok(())
    }
}

pub(super) fn zone(name: &str) -> Result<TimeZone, Error> {
    TimeZone::get(name)
        .map_err(|_| config_error(format_args!("`{name}` is no IANA time zone, as `Europe/Berlin` is")))
}

/// The partitions that some rows have, and the rows of each.
pub(super) fn group<'a, T>(
    rows: &'a [T],
    rules: &[Rule<T>],
    zone: TimeZone,
) -> anyhow::Result<(Vec<Group>, Vec<Vec<&'a T>>)> {
    let mut partition =
        PartitionPath { group: Group { path: String::new(), end: i64::MAX }, zone, period: None };
    if rules.is_empty() && !rows.is_empty() {
        return Ok((vec![partition.group], vec![rows.iter().collect()]));
    }
    let (mut groups, mut members) = (Vec::<Group>::new(), Vec::<Vec<&T>>::new());
    let mut places = HashMap::<String, usize>::new();
    let mut place = 0;
    for row in rows {
        partition.group.path.clear();
        partition.group.end = i64::MAX;
        rules.iter().try_for_each(|rule| rule(row, &mut partition))?;
        let own = &partition.group;
        if groups.get(place).is_none_or(|last| last.path != own.path) {
            place = places.get(&own.path).copied().unwrap_or(groups.len());
        }
        if place == groups.len() {
            places.insert(own.path.clone(), place);
            groups.push(own.clone());
            members.push(Vec::new());
        }
        groups[place].end = groups[place].end.max(own.end);
        members[place].push(row);
    }
    Ok((groups, members))
}
