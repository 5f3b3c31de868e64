//! A point in time, and how it is printed.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{Offset, TimeZone};

use super::usual;
use crate::{Error, ErrorKind};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// An instant, in whole milliseconds since 1970-01-01T00:00:00Z.
///
/// It prints, and is written to JSON and CSV, as RFC 3339 in UTC. It is read from RFC 3339 with any offset, a
/// fraction, or a space for the `T`. A bare number is refused, since it does not say its unit. A
/// [`TimeFormat`](super::TimeFormat) reads such numbers, local times and other spellings.
///
/// ```
/// use leister::time::Timestamp;
///
/// let time: Timestamp = "2026-03-01 15:00:00.25+01:00".parse()?;
/// assert_eq!(time.to_string(), "2026-03-01T14:00:00.25Z");
/// assert_eq!(time.as_millis(), 1_772_373_600_250);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub(crate) i64);

impl Timestamp {
    /// The instant so many milliseconds after the start of 1970.
    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// The milliseconds since the start of 1970.
    #[inline]
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// Writes the time in a `strftime` format, as it is in an IANA time zone.
    ///
    /// ```
    /// let time: leister::time::Timestamp = "2026-03-31T23:00:00Z".parse()?;
    /// assert_eq!(time.strftime("%Y-%m", "Europe/Berlin")?, "2026-04");
    /// assert!(time.strftime("%Y-%m", "Europe/Atlantis").is_err());
    /// # anyhow::Ok(())
    /// ```
    pub fn strftime(self, format: &str, zone: &str) -> Result<String, Error> {
        let fields = TimeZone::get(zone).and_then(|zone| self.fields_in(zone));
        fields.and_then(|fields| strtime::format(format, fields)).map_err(|cause| {
            Error::new(
                ErrorKind::Input,
                format_args!("{self} cannot be written as `{format}` in {zone}: {cause}"),
            )
        })
    }

    fn fields_in(self, zone: TimeZone) -> Result<BrokenDownTime, jiff::Error> {
        if let Some(instant) = self.instant() {
            return Ok((&instant.to_zoned_datetime(zone)).into());
        }
        let offset = zone.to_offset(if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX });
        let mut fields = BrokenDownTime::from(self.local(offset)?);
        fields.set_offset(Some(offset));
        fields.set_iana_time_zone(zone.iana_name().map(str::to_owned));
        Ok(fields)
    }

    /// The instants of `jiff` stop 26 hours before its calendar does, so they lack the usual "no end", 9999-12-31.
    pub(super) fn instant(self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_millisecond(self.0).ok()
    }

    /// The date and time at an offset from UTC. It fails outside the years -9999 to 9999.
    fn local(self, offset: Offset) -> Result<DateTime, jiff::Error> {
        EPOCH.checked_add(
            SignedDuration::from_millis(self.0) + SignedDuration::from_secs(offset.seconds().into()),
        )
    }

    pub(super) fn from_local(local: DateTime, offset: Offset) -> Self {
        Self(usual::millis_of(local) - 1000 * i64::from(offset.seconds()))
    }

    pub(super) fn is_on_calendar(self) -> bool {
        self.instant().is_some() || self.local(Offset::UTC).is_ok()
    }
}

#[inline]
fn saturating_millis(length: Duration) -> i64 {
    i64::try_from(length.as_millis()).unwrap_or(i64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => Self(0) + after,
            Err(before) => Self(0) - before.duration().saturating_add(Duration::from_nanos(999_999)),
        }
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(saturating_millis(length)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, length: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_millis(length)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = usual::write(self.0, &mut [0; 24]) {
            return f.write_str(text);
        }
        if let Some(instant) = self.instant() {
            return write!(f, "{instant}");
        }
        match self.local(Offset::UTC) {
            Ok(time) => write!(f, "{time}Z"),
            Err(_) => write!(f, "{} ms from 1970", self.0),
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
