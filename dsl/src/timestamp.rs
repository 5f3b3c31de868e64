use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, ErrorKind};

/// The years 1 to 8999, which leaves room for the longest window on either side.
pub(crate) const EVENT_TIMES: std::ops::Range<i64> = -62_135_596_800_000..221_845_392_000_000;

/// An instant, in whole milliseconds since 1970-01-01T00:00:00Z.
///
/// It prints, and is written to JSON and CSV, as RFC 3339 in UTC. It is read from RFC 3339 with any offset, a
/// fraction, or a space for the `T`. A bare number is refused, since it does not say its unit.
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
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// The milliseconds since the start of 1970.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// Reads a time in a `strptime` format, which must include the offset from UTC.
    ///
    /// ```
    /// use leister::time::Timestamp;
    ///
    /// let time = Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", "17/May/2015:10:05:03 +0200")?;
    /// assert_eq!(time.to_string(), "2015-05-17T08:05:03Z");
    /// # anyhow::Ok(())
    /// ```
    pub fn strptime(format: &str, text: &str) -> Result<Self, Error> {
        Self::parsed(jiff::Timestamp::strptime(format, text), text, format)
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
        let zoned = jiff::Timestamp::from_millisecond(self.0).and_then(|time| time.in_tz(zone));
        zoned.and_then(|time| jiff::fmt::strtime::format(format, &time)).map_err(|cause| {
            Error::new(
                ErrorKind::Input,
                format_args!("{self} cannot be written as `{format}` in {zone}: {cause}"),
            )
        })
    }

    fn parsed(time: Result<jiff::Timestamp, jiff::Error>, text: &str, form: &str) -> Result<Self, Error> {
        time.map(|time| Self(time.as_nanosecond().div_euclid(1_000_000) as i64)).map_err(|cause| {
            Error::new(ErrorKind::Input, format_args!("`{text:.60}` is not a time like `{form}`: {cause}"))
        })
    }

    fn on_calendar(self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_millisecond(self.0).ok()
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parsed(text.trim().parse(), text, "2026-03-01T14:00:00Z")
    }
}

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

    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(saturating_millis(length)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, length: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_millis(length)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.on_calendar() {
            Some(time) => write!(f, "{time}"),
            None => write!(f, "{} ms from 1970", self.0),
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

// In binary formats, and for a time that is on no calendar, the form is a list of one number. Unlike a bare number,
// it cannot be mistaken for a user's count of seconds.
impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() && self.on_calendar().is_some() {
            serializer.collect_str(self)
        } else {
            (self.0,).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(EitherForm)
        } else {
            deserializer.deserialize_tuple(1, EitherForm)
        }
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time like `2026-03-01T14:00:00Z`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Timestamp, A::Error> {
        list.next_element()?.map(Timestamp).ok_or_else(|| de::Error::invalid_length(0, &self))
    }
}
