//! Reads times from text.

use std::str::FromStr;

use anyhow::{Context, anyhow, bail};
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::timestamp::Timestamp;
use super::usual;
use crate::{Error, ErrorKind};

const NO_ZONE: &str = "it has no offset from UTC; name its zone with `TimeFormat::zone`";

/// How times are written in some input: their spelling or unit, and the zone of those that have no offset.
///
/// ```
/// use leister::time::TimeFormat;
///
/// let german = TimeFormat::strptime("%d.%m.%Y %H:%M").zone("Europe/Berlin");
/// assert_eq!(german.parse("01.03.2026 15:00")?.to_string(), "2026-03-01T14:00:00Z");
/// assert_eq!(TimeFormat::epoch_millis().parse("1772373600250")?.to_string(), "2026-03-01T14:00:00.25Z");
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct TimeFormat {
    spelling: Representation,
    zone: Result<Option<TimeZone>, Error>,
}

#[derive(Clone, Debug)]
enum Representation {
    Iso,
    Strptime(String),
    /// The unit is ten to this power, in milliseconds.
    Epoch {
        power: i32,
        unit: &'static str,
    },
}

impl TimeFormat {
    /// ISO 8601, such as `2026-03-01 14:00:00`, with or without an offset. A date alone means the start of its day.
    pub fn iso() -> Self {
        Self::new(Representation::Iso)
    }

    /// A `strptime` format, such as `%d/%m/%Y %H:%M`. A date alone means the start of its day.
    pub fn strptime(format: impl Into<String>) -> Self {
        Self::new(Representation::Strptime(format.into()))
    }

    /// A number of seconds since 1970, which may have a fraction.
    pub fn epoch_seconds() -> Self {
        Self::new(Representation::Epoch { power: 3, unit: "seconds" })
    }

    /// A number of milliseconds since 1970.
    pub fn epoch_millis() -> Self {
        Self::new(Representation::Epoch { power: 0, unit: "milliseconds" })
    }

    /// A number of microseconds since 1970.
    pub fn epoch_micros() -> Self {
        Self::new(Representation::Epoch { power: -3, unit: "microseconds" })
    }

    /// A number of nanoseconds since 1970.
    pub fn epoch_nanos() -> Self {
        Self::new(Representation::Epoch { power: -6, unit: "nanoseconds" })
    }

    fn new(spelling: Representation) -> Self {
        Self { spelling, zone: Ok(None) }
    }

    /// The zone of times that name no offset or zone themselves: an IANA name, or an offset such as `+05:30`.
    ///
    /// Where the clocks change, a time has the offset from before the change. So a repeated hour is read as its first
    /// pass, and 02:30 in a skipped hour as the 03:30 that the clocks then show.
    #[must_use]
    pub fn zone(self, name: &str) -> Self {
        let zone = zone_named(name).map(Some).map_err(|_| {
            let message =
                format!("`{name}` is not a known time zone; use a name such as Europe/Berlin or UTC");
            Error::new(ErrorKind::Config, message)
        });
        Self { zone, ..self }
    }

    /// Fails if no time could be read: the zone is unknown, or the format is invalid or lacks a date or a zone.
    pub fn check(&self) -> Result<(), Error> {
        let zone = self.zone.as_ref().map_err(Error::clone)?;
        let Representation::Strptime(format) = &self.spelling else { return Ok(()) };
        // Every field of this time has its full width, so a format without separators reads it back.
        let sample = Timestamp(1_795_355_130_123).strftime(format, "Asia/Kolkata");
        sample.and_then(|sample| strptime(format, &sample, zone.as_ref())).map(drop).map_err(|cause| {
            Error::new(ErrorKind::Config, format_args!("the time format `{format}` cannot be used: {cause}"))
        })
    }

    /// Reads a time. What is finer than a millisecond is rounded down.
    pub fn parse(&self, text: &str) -> Result<Timestamp, Error> {
        let zone = self.zone.as_ref().map_err(Error::clone)?.as_ref();
        match &self.spelling {
            Representation::Iso => iso(text, zone),
            Representation::Strptime(format) => strptime(format, text.trim(), zone),
            Representation::Epoch { power, unit } => {
                let time = scaled(text.trim(), *power).map(Timestamp).filter(|time| time.is_on_calendar());
                time.ok_or_else(|| {
                    let message =
                        format!("`{text:.60}` is not a number of {unit} since 1970, up to the year 9999");
                    Error::new(ErrorKind::Input, message)
                })
            }
        }
    }
}

impl Timestamp {
    /// Reads a time in a `strptime` format, which must include the offset from UTC (`%z`) or the zone (`%Q`), or be
    /// seconds since 1970 (`%s`). For a local time, name the zone in a [`TimeFormat`].
    ///
    /// ```
    /// use leister::time::Timestamp;
    ///
    /// let time = Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", "17/May/2015:10:05:03 +0200")?;
    /// assert_eq!(time.to_string(), "2015-05-17T08:05:03Z");
    /// # anyhow::Ok(())
    /// ```
    pub fn strptime(format: &str, text: &str) -> Result<Self, Error> {
        strptime(format, text, None)
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    #[inline]
    fn from_str(text: &str) -> Result<Self, Error> {
        iso(text, None)
    }
}

#[inline]
fn iso(text: &str, zone: Option<&TimeZone>) -> Result<Timestamp, Error> {
    usual::read(text).map_or_else(|| any_iso(text, zone), |millis| Ok(Timestamp(millis)))
}

fn any_iso(text: &str, zone: Option<&TimeZone>) -> Result<Timestamp, Error> {
    let text = text.trim();
    read_iso(text, zone).or_else(|cause| {
        let cause = match text.as_bytes() {
            [] => anyhow!("it is empty"),
            // No country puts the day between the year and the month.
            [_, _, _, _, b'/', _, _, b'/', ..] => match read_iso(&text.replacen('/', "-", 2), zone) {
                Ok(time) => return Ok(time),
                Err(cause) => cause,
            },
            [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', ..] => cause,
            _ => match read_rfc2822(text) {
                Some(time) => return Ok(time),
                None => anyhow!("name its spelling or unit with a `TimeFormat`"),
            },
        };
        Err(not_a_time(text, "2026-03-01T14:00:00Z", &cause))
    })
}

/// The dates of mail and HTTP. Their parser takes an unknown abbreviation for UTC, so only clear zones count.
fn read_rfc2822(text: &str) -> Option<Timestamp> {
    split_zone(text)?;
    let time = rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(Timestamp(time.as_millisecond()))
}

fn read_iso(text: &str, zone: Option<&TimeZone>) -> anyhow::Result<Timestamp> {
    let (pieces, own_zone) = match Pieces::parse(text) {
        Ok(pieces) => (pieces, None),
        Err(cause) => {
            let (time, zone) = split_zone(text).ok_or(cause)?;
            (Pieces::parse(time)?, Some(zone))
        }
    };
    let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    if let Some(offset) = pieces.to_numeric_offset() {
        return Ok(Timestamp::from_local(local, offset));
    }
    let own_zone = pieces.to_time_zone()?.or(own_zone);
    Ok(in_zone(local, own_zone.as_ref().or(zone).context(NO_ZONE)?))
}

/// Databases and loggers put a space before the zone. Abbreviations such as `CST` have several meanings.
fn split_zone(text: &str) -> Option<(&str, TimeZone)> {
    let (time, name) = text.rsplit_once(' ')?;
    let is_clear = matches!(name, "UTC" | "GMT") || name.starts_with(['+', '-']) || name.contains('/');
    Some((time, is_clear.then(|| zone_named(name))?.ok()?))
}

fn strptime(format: &str, text: &str, zone: Option<&TimeZone>) -> Result<Timestamp, Error> {
    read_strptime(format, text, zone).map_err(|cause| not_a_time(text, format, &cause))
}

fn read_strptime(format: &str, text: &str, zone: Option<&TimeZone>) -> anyhow::Result<Timestamp> {
    let fields = strtime::parse(format, text)?;
    if let Some(whole) = fields.timestamp() {
        let seconds = whole.as_second();
        let is_negative = seconds < 0 || (seconds == 0 && text.contains("-0."));
        let fraction = i64::from(fields.subsec_nanosecond().unwrap_or(0));
        let fraction = if is_negative { -fraction } else { fraction };
        return Ok(Timestamp(seconds * 1000 + fraction.div_euclid(1_000_000)));
    }
    let local = fields.to_datetime()?;
    Ok(match (fields.offset(), fields.iana_time_zone(), zone) {
        (Some(offset), ..) => Timestamp::from_local(local, offset),
        (None, Some(name), _) => in_zone(local, &TimeZone::get(name)?),
        (None, None, Some(zone)) => in_zone(local, zone),
        (None, None, None) => bail!(NO_ZONE),
    })
}

fn in_zone(local: DateTime, zone: &TimeZone) -> Timestamp {
    let offset = match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    };
    Timestamp::from_local(local, offset)
}

fn zone_named(name: &str) -> Result<TimeZone, jiff::Error> {
    // The parser also takes POSIX rules, in which `GMT+1` lies west of Greenwich.
    if name.starts_with(['+', '-']) {
        DateTimeParser::new().parse_time_zone(name)
    } else {
        TimeZone::get(name)
    }
}

/// A decimal number times ten to a power, rounded down. A float would lose the last digits.
fn scaled(number: &str, power: i32) -> Option<i64> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits: i128 = whole.parse::<i128>().ok()?.checked_abs()?;
    for digit in fraction.chars() {
        digits = digits.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())?;
    }
    if whole.starts_with('-') {
        digits = -digits;
    }
    let power =
        power + i32::from(exponent.parse::<i8>().ok()?) - i32::from(u8::try_from(fraction.len()).ok()?);
    let factor = 10_i128.checked_pow(power.unsigned_abs())?;
    let value = if power < 0 { digits.div_euclid(factor) } else { digits.checked_mul(factor)? };
    value.try_into().ok()
}

fn not_a_time(text: &str, form: &str, cause: &anyhow::Error) -> Error {
    Error::new(ErrorKind::Input, format_args!("`{text:.60}` is not a time like `{form}`: {cause}"))
}
