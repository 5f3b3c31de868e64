//! Records whose type is known only at run time.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};

/// The name by which `serde_json` is asked for a value as it is written. The other formats answer to it too.
pub(crate) const AS_WRITTEN: &str = "$serde_json::private::RawValue";

/// Makes records where no Rust type describes them, as serde's `DeserializeSeed` does.
///
/// The names that it passes to `deserialize_struct` are matched to columns. It may be called several times for a
/// record, and also with no record, to learn what it asks for. So it must have no side effects.
///
/// ```
/// use leister::format::{Format, Place, RecordSeed};
/// use serde::{Deserialize, Deserializer};
///
/// /// Any JSON value, with its line.
/// struct Numbered;
///
/// impl RecordSeed for Numbered {
///     type Record = (u64, serde_json::Value);
///
///     fn deserialize<'de, D: Deserializer<'de>>(&self, from: D, place: Place<'_>) -> Result<Self::Record, D::Error> {
///         Ok((place.line, Deserialize::deserialize(from)?))
///     }
/// }
///
/// let spout = leister::spout::FileSpout::new("events/", Format::json_lines_with(Numbered));
/// ```
pub trait RecordSeed: Send + Sync + 'static {
    /// What it makes.
    type Record;

    /// Reads one record. An error rejects it.
    fn deserialize<'de, D: Deserializer<'de>>(
        &self,
        from: D,
        place: Place<'_>,
    ) -> Result<Self::Record, D::Error>;
}

/// Where a record is from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Place<'a> {
    /// Its file or topic partition.
    pub source: &'a Arc<str>,
    /// Its line or row, counted from 1, or its offset in a topic partition.
    pub line: u64,
}

impl<'a> Place<'a> {
    /// This line of this source.
    #[inline]
    pub fn new(source: &'a Arc<str>, line: u64) -> Self {
        Self { source, line }
    }
}

/// A [`RecordSeed`] whose own type does not name `T`, which therefore need not be `'static`.
pub(crate) trait Seed<T>: Send + Sync + 'static {
    fn read<'de, D: Deserializer<'de>>(&self, from: D, place: Place<'_>) -> Result<T, D::Error>;

    /// Lets a deserializer that has no record see what is asked of it.
    fn probe<'de, D: Deserializer<'de>>(&self, probe: D) -> bool {
        self.read(probe, Place::new(&Arc::default(), 0)).is_ok()
    }
}

pub(crate) struct Typed;

impl<T: DeserializeOwned> Seed<T> for Typed {
    #[inline]
    fn read<'de, D: Deserializer<'de>>(&self, from: D, _: Place<'_>) -> Result<T, D::Error> {
        T::deserialize(from)
    }
}

pub(crate) struct Given<S>(pub S);

impl<S: RecordSeed> Seed<S::Record> for Given<S> {
    #[inline]
    fn read<'de, D: Deserializer<'de>>(&self, from: D, place: Place<'_>) -> Result<S::Record, D::Error> {
        self.0.deserialize(from, place)
    }
}

/// Gives `read` a number's exact digits, which a float would round.
///
/// They are a JSON number as it is written, perhaps with an exponent; a CSV cell with a decimal point and no groups;
/// or a number of Parquet or Avro. Text is given as it is, and any other value as JSON.
///
/// ```
/// let mut json = serde_json::Deserializer::from_str("0.10000000000000000001");
/// let digits = leister::format::with_digits(&mut json, str::parse::<String>)?;
/// assert_eq!(digits, "0.10000000000000000001");
/// # anyhow::Ok(())
/// ```
pub fn with_digits<'de, D: Deserializer<'de>, R, E: fmt::Display>(
    from: D,
    read: impl FnOnce(&str) -> Result<R, E>,
) -> Result<R, D::Error> {
    from.deserialize_newtype_struct(AS_WRITTEN, Digits { read, is_json: false })
}

struct Digits<F> {
    read: F,
    is_json: bool,
}

impl<'de, R, E: fmt::Display, F: FnOnce(&str) -> Result<R, E>> Visitor<'de> for Digits<F> {
    type Value = R;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the digits of a number")
    }

    #[inline]
    fn visit_str<Failure: de::Error>(self, text: &str) -> Result<R, Failure> {
        if self.is_json
            && let Some(inner) = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'))
        {
            if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
                return (self.read)(inner).map_err(Failure::custom);
            }
            let text: String = serde_json::from_str(text).map_err(Failure::custom)?;
            return (self.read)(&text).map_err(Failure::custom);
        }
        (self.read)(text).map_err(Failure::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<R, A::Error> {
        map.next_key::<IgnoredAny>()?;
        map.next_value_seed(Self { is_json: true, ..self })
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<R, D::Error> {
        from.deserialize_str(self)
    }
}

impl<'de, R, E: fmt::Display, F: FnOnce(&str) -> Result<R, E>> de::DeserializeSeed<'de> for Digits<F> {
    type Value = R;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<R, D::Error> {
        from.deserialize_str(self)
    }
}
