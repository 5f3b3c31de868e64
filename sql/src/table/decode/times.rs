//! How dates and times are written in a table's input.

use leister::time::{TimeFormat, Timestamp};

use crate::mistake::Result;
use crate::table::options::Options;

pub(super) const DAY_MILLIS: i64 = 86_400_000;

const UTC: &str = "+00:00";

/// Reads the times of a column.
#[derive(Clone)]
pub(crate) struct Clock {
    format: TimeFormat,
    /// For the times of a format that has a type for them, if those without a zone are not in UTC.
    pub(super) local: Option<TimeFormat>,
    /// ISO 8601, in UTC.
    is_plain: bool,
}

/// Those of a table.
#[derive(Clone, Default)]
pub(crate) struct Clocks {
    pub timestamp: Clock,
    pub date: Clock,
    /// By a column's name in lower case, or `outer.inner`: as a `TIMESTAMP`, and as a `DATE`.
    pub fields: Vec<(String, Clock, Clock)>,
}

impl Default for Clock {
    fn default() -> Self {
        Self::new(None, None)
    }
}

impl Clock {
    fn new(spelling: Option<&str>, zone: Option<&str>) -> Self {
        let format = match spelling {
            None | Some("iso") => TimeFormat::iso(),
            Some("epoch-seconds") => TimeFormat::epoch_seconds(),
            Some("epoch-millis") => TimeFormat::epoch_millis(),
            Some("epoch-micros") => TimeFormat::epoch_micros(),
            Some("epoch-nanos") => TimeFormat::epoch_nanos(),
            Some(pattern) => TimeFormat::strptime(pattern),
        };
        Self {
            format: format.zone(zone.unwrap_or(UTC)),
            local: zone.map(|zone| TimeFormat::iso().zone(zone)),
            is_plain: spelling.is_none() && zone.is_none(),
        }
    }

    /// The same, from the options of these names.
    pub(crate) fn of(options: &Options, spelling: Option<&str>, zone: Option<&str>) -> Result<Self> {
        let [pattern, zone_name] = [spelling, zone].map(|key| options.text(key?));
        let clock = Self::new(pattern, zone_name);
        if let Some((key, local)) = zone.zip(clock.local.as_ref()) {
            local.check().map_err(|cause| options.refused(key, cause))?;
        }
        clock.format.check().map_err(|cause| {
            options.refused(spelling.unwrap_or_default(), cause).help(
                "write a pattern like '%d.%m.%Y %H:%M:%S', or 'iso', 'epoch-seconds', 'epoch-millis', \
                 'epoch-micros' or 'epoch-nanos'",
            )
        })?;
        Ok(clock)
    }

    /// In milliseconds since 1970.
    #[inline]
    pub(crate) fn parse(&self, text: &str) -> Result<i64, leister::Error> {
        if self.is_plain
            && let Some(time) = without_zone(text.as_bytes())
        {
            return Ok(time.as_millis());
        }
        self.format.parse(text).map(Timestamp::as_millis)
    }
}

/// The library is quick for a whole time with a zone, so this gives it one.
#[inline]
fn without_zone(text: &[u8]) -> Option<Timestamp> {
    let mut whole = *b"0000-00-00T00:00:00Z00000000000";
    let length = match text.get(19..) {
        None if text.len() == 10 => 19,
        Some([]) => 19,
        Some([b'.', digits @ ..]) if digits.len() <= 9 && digits.iter().all(u8::is_ascii_digit) => text.len(),
        _ => return None,
    };
    whole[..text.len()].copy_from_slice(text);
    whole[length] = b'Z';
    str::from_utf8(&whole[..=length]).ok()?.parse().ok()
}

impl Clocks {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let zone = Some("time-zone");
        let fields = options.family("fields.", ".format").into_iter().map(|(name, _)| {
            let key = format!("fields.{name}.format");
            Ok((
                name.to_owned(),
                Clock::of(options, Some(&key), zone)?,
                Clock::of(options, Some(&key), None)?,
            ))
        });
        Ok(Self {
            timestamp: Clock::of(options, Some("timestamp-format"), zone)?,
            date: Clock::of(options, Some("date-format"), None)?,
            fields: fields.collect::<Result<_>>()?,
        })
    }
}
