//! How a time is serialized: as text, or as a list of one number of milliseconds.
//!
//! The list is for binary formats and for times that have no text. Unlike a bare number, it cannot be mistaken for a
//! user's count of seconds.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::timestamp::Timestamp;
use super::usual;

thread_local! {
    /// Whether a `Codec` is at work. Serde has no way to pass this down, and stores and sinks share a serializer.
    static STORED_FORM: Cell<bool> = const { Cell::new(false) };
}

/// Until the guard is dropped, times on this thread take the form of the stored format.
///
/// That has a list for the first and last 26 hours of the calendar too. It must stay, as a key is found by its bytes.
#[inline]
pub(crate) fn in_stored_form() -> StoredForm {
    StoredForm { outer: STORED_FORM.replace(true) }
}

pub(crate) struct StoredForm {
    outer: bool,
}

impl Drop for StoredForm {
    #[inline]
    fn drop(&mut self) {
        STORED_FORM.set(self.outer);
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            (self.0,).serialize(serializer)
        } else if let Some(text) = usual::write(self.0, &mut [0; 24]) {
            serializer.serialize_str(text)
        } else if self.instant().is_some() || (!STORED_FORM.get() && self.is_on_calendar()) {
            serializer.collect_str(self)
        } else {
            (self.0,).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(EitherForm { readable: true })
        } else {
            deserializer.deserialize_tuple(1, EitherForm { readable: false })
        }
    }
}

struct EitherForm {
    readable: bool,
}

impl<'de> Visitor<'de> for EitherForm {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time like `2026-03-01T14:00:00Z`, unless a `TimeFormat` names another form or a unit")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Timestamp, A::Error> {
        let time = list.next_element()?.map(Timestamp).ok_or_else(|| de::Error::invalid_length(0, &self))?;
        // No readable format was ever given this time as a list, so the list is someone else's, in an unknown unit.
        if self.readable && time.instant().is_some() && !STORED_FORM.get() {
            return Err(de::Error::invalid_type(Unexpected::Seq, &self));
        }
        Ok(time)
    }
}
