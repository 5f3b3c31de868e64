//! The values, and their forms as text.

use std::borrow::Cow;
use std::fmt;

use leister_core::time::{TimeFormat, Timestamp};
use serde::{Serialize, Serializer};

pub(crate) const NANOS: i64 = 1_000_000_000;
pub(crate) const DAY_MILLIS: i64 = 86_400_000;
/// How much of a row a rejection keeps.
const SAMPLE_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f32),
    Double(f64),
    /// The digits, and how many follow the point. It also holds the integers that `Int` does not.
    Decimal(i128, u8),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Uuid([u8; 16]),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// So many ticks since 1970. A local one has no zone.
    Instant {
        ticks: i64,
        per_second: i64,
        is_local: bool,
    },
    List(Vec<Value<'a>>),
    /// Or a struct.
    Map(Vec<(Value<'a>, Value<'a>)>),
    /// It cannot be read, which rejects the row if its type asks for it.
    Invalid(String),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn text(text: &'a str) -> Self {
        Self::Text(text.into())
    }

    #[inline]
    pub fn integer(number: i128) -> Self {
        i64::try_from(number).map_or(Self::Decimal(number, 0), Self::Int)
    }

    /// From two's complement, the highest byte first.
    pub fn decimal(bytes: &[u8], scale: i64) -> Self {
        let sign = if bytes.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
        let digits = bytes
            .iter()
            .try_fold(sign, |digits: i128, &byte| digits.checked_mul(256)?.checked_add(byte.into()));
        match (digits, u8::try_from(scale)) {
            (Some(digits), Ok(scale)) => Self::Decimal(digits, scale),
            _ => Self::Invalid("it has more than 38 digits, or a scale outside 0 to 255".to_owned()),
        }
    }

    /// The instant that it stands for in this format.
    pub fn timed(self, format: &TimeFormat) -> Self {
        if matches!(self, Self::Null | Self::Invalid(_) | Self::Instant { is_local: false, .. }) {
            return self;
        }
        let text = self.to_text();
        if text.trim().is_empty() {
            return Self::Null;
        }
        match format.parse(&text) {
            Ok(time) => Self::Instant { ticks: time.as_millis(), per_second: 1000, is_local: false },
            Err(cause) => Self::Invalid(cause.to_string()),
        }
    }

    /// Its milliseconds since 1970, if it is an instant or a date.
    #[inline]
    pub fn millis(&self) -> Option<i64> {
        match *self {
            Self::Instant { ticks, per_second: 1_000_000, .. } => Some(ticks.div_euclid(1000)),
            Self::Instant { ticks, per_second: NANOS, .. } => Some(ticks.div_euclid(1_000_000)),
            Self::Instant { ticks, per_second, .. } => Some(ticks.saturating_mul(1000 / per_second)),
            Self::Date(days) => Some(i64::from(days) * DAY_MILLIS),
            _ => None,
        }
    }

    /// Text as it is, numbers and times as they are usually written, and the rest as JSON.
    pub fn to_text(&self) -> Cow<'_, str> {
        Cow::Owned(match *self {
            Self::Text(ref text) => return Cow::Borrowed(text),
            Self::Bytes(ref bytes) => return String::from_utf8_lossy(bytes),
            Self::Float(number) => number.to_string(),
            Self::Double(number) => number.to_string(),
            Self::Decimal(digits, 0) => digits.to_string(),
            Self::Decimal(digits, scale) => {
                let sign = if digits < 0 { "-" } else { "" };
                let mut text = format!("{sign}{:01$}", digits.unsigned_abs(), usize::from(scale) + 1);
                text.insert(text.len() - usize::from(scale), '.');
                text
            }
            Self::Uuid(bytes) => {
                let mut text = format!("{:032x}", u128::from_be_bytes(bytes));
                [20, 16, 12, 8].into_iter().for_each(|at| text.insert(at, '-'));
                text
            }
            Self::Date(days) => clock(i64::from(days) * 86_400, 1).replace("T00:00:00", ""),
            Self::Time(nanos) => clock(nanos, NANOS).replace("1970-01-01T", ""),
            Self::Instant { ticks, per_second, is_local } => {
                clock(ticks, per_second) + if is_local { "" } else { "Z" }
            }
            _ => serde_json::to_string(self).unwrap_or_default(),
        })
    }

    /// What a rejection keeps of it.
    pub fn sample(&self) -> String {
        let mut text = self.to_text().into_owned();
        text.truncate(text.floor_char_boundary(SAMPLE_BYTES));
        text
    }
}

/// The date and time, with no zone.
fn clock(ticks: i64, per_second: i64) -> String {
    let mut text = Timestamp::from_millis(ticks.div_euclid(per_second).saturating_mul(1000)).to_string();
    let nanos = ticks.rem_euclid(per_second) * (NANOS / per_second);
    if text.ends_with('Z') {
        text.pop();
        text += format!(".{nanos:09}").trim_end_matches('0').trim_end_matches('.');
    }
    text
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null | Self::Invalid(_) => to.serialize_none(),
            Self::Bool(truth) => to.serialize_bool(*truth),
            Self::Int(number) => to.serialize_i64(*number),
            Self::Float(number) => to.serialize_f32(*number),
            Self::Double(number) => to.serialize_f64(*number),
            Self::Decimal(digits, 0) => to.serialize_i128(*digits),
            Self::List(items) => to.collect_seq(items),
            Self::Map(entries) => to.collect_map(entries.iter().map(|(key, value)| (key.to_text(), value))),
            other => to.serialize_str(&other.to_text()),
        }
    }
}

/// A value does not fit its type.
#[derive(Debug)]
pub(crate) struct Mismatch(Box<(String, String)>);

impl Mismatch {
    #[cold]
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new((String::new(), cause.to_string())))
    }

    /// Names the field that the value is in.
    #[cold]
    pub fn within(mut self, field: &str) -> Self {
        let path = &mut self.0.0;
        *path = if path.is_empty() { format!("{field:.200}") } else { format!("{field:.200}.{path}") };
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            (path, cause) if path.is_empty() => write!(f, "{cause:.1000}"),
            (path, cause) => write!(f, "column `{path}`: {cause:.1000}"),
        }
    }
}

impl std::error::Error for Mismatch {}

impl serde::de::Error for Mismatch {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl serde::ser::Error for Mismatch {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }
}
