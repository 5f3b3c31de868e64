//! Hours, days, weeks and months in a time zone.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Error, SignedDuration, Timestamp, ToSpan};

const HOUR: i64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Hour,
    Day,
    Week,
    Month,
}

impl Unit {
    /// Part of a state's stored shape.
    pub fn plural(self) -> &'static str {
        ["hours", "days", "weeks", "months"][self as usize]
    }

    /// In milliseconds of the local clock.
    pub fn shortest(self) -> i64 {
        [1, 24, 7 * 24, 28 * 24][self as usize] * HOUR
    }
}

#[derive(Clone)]
pub(crate) struct Calendar {
    pub zone: TimeZone,
    pub unit: Unit,
    /// How much later each period begins, by the local clock.
    pub offset: i64,
}

impl Calendar {
    /// The start and the end of the period that holds `time`.
    pub fn period(&self, time: i64) -> Result<(i64, i64), Error> {
        let today = self.zone.to_datetime(Timestamp::from_millisecond(time)?).date();
        let (mut date, length) = match self.unit {
            Unit::Hour => return self.hour(time),
            Unit::Day => (today, 1.day()),
            Unit::Week => (today.checked_sub(today.weekday().to_monday_zero_offset().days())?, 1.week()),
            Unit::Month => (today.first_of_month(), 1.month()),
        };
        let mut start = self.begin(date)?;
        while time < start {
            date = date.checked_sub(length)?;
            start = self.begin(date)?;
        }
        // Where clocks go back across midnight, the next day has begun although the date is still today's.
        loop {
            date = date.checked_add(length)?;
            let end = self.begin(date)?;
            if time < end {
                return Ok((start, end));
            }
            start = end;
        }
    }

    fn begin(&self, date: Date) -> Result<i64, Error> {
        let local = date.at(0, 0, 0, 0).checked_add(SignedDuration::from_millis(self.offset))?;
        Ok(self.zone.to_timestamp(local)?.as_millisecond())
    }

    /// A change of the clock by part of an hour ends one window and begins another.
    fn hour(&self, time: i64) -> Result<(i64, i64), Error> {
        let phase = self.phase(time)?;
        let start = time - (time + phase - self.offset).rem_euclid(HOUR);
        Ok((self.reach(time, start, phase)?, self.reach(time, start + HOUR - 1, phase)? + 1))
    }

    /// How far the local clock's minutes are ahead of UTC's.
    fn phase(&self, time: i64) -> Result<i64, Error> {
        let ahead = self.zone.to_offset(Timestamp::from_millisecond(time)?).seconds();
        Ok((i64::from(ahead) * 1000).rem_euclid(HOUR))
    }

    /// The furthest time on the way from `near` to `far` that still has this phase.
    fn reach(&self, mut near: i64, mut far: i64, phase: i64) -> Result<i64, Error> {
        if self.phase(far)? == phase {
            return Ok(far);
        }
        while near.abs_diff(far) > 1 {
            let middle = near.midpoint(far);
            if self.phase(middle)? == phase {
                near = middle;
            } else {
                far = middle;
            }
        }
        Ok(near)
    }
}
