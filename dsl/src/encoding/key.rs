//! The bytes of a key, which decide where it lives. Equal keys must have the same.

use serde::Serialize;

use crate::store::Codec;
use crate::{Error, ErrorKind};

/// Of each run of tuples, how many have their keys' bytes compared with those of the equal key that they meet.
pub(crate) const COMPARED: usize = 8;

#[cfg(feature = "decimal")]
thread_local! {
    static IN_KEY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Whether a key is being serialized. Serde has no other way to tell a type that has several spellings.
#[cfg(feature = "decimal")]
pub(crate) fn in_key() -> bool {
    IN_KEY.get()
}

#[cfg(feature = "decimal")]
struct InKey;

#[cfg(feature = "decimal")]
impl Drop for InKey {
    fn drop(&mut self) {
        IN_KEY.set(false);
    }
}

/// A key or value without its type.
pub trait Encode {
    fn encode(&self, codec: Codec, out: &mut Vec<u8>) -> anyhow::Result<()>;
    fn type_name(&self) -> &'static str;
}

impl<T: Serialize> Encode for T {
    fn encode(&self, codec: Codec, out: &mut Vec<u8>) -> anyhow::Result<()> {
        codec.encode(self, out)
    }

    fn type_name(&self) -> &'static str {
        std::any::type_name::<T>()
    }
}

impl dyn Encode + '_ {
    /// Appends the encoding that it has as a key, in which a `DecimalSum` has no trailing zeros.
    #[inline]
    pub fn encode_as_key(&self, codec: Codec, out: &mut Vec<u8>) -> anyhow::Result<()> {
        #[cfg(feature = "decimal")]
        let _in_key = {
            IN_KEY.set(true);
            InKey
        };
        self.encode(codec, out)
    }

    pub fn key_bytes(&self, codec: Codec) -> anyhow::Result<Vec<u8>> {
        // Most keys then take one allocation.
        let mut out = Vec::with_capacity(96);
        self.encode_as_key(codec, &mut out)?;
        Ok(out)
    }

    /// The start of its JSON, for a message.
    pub(crate) fn shown(&self) -> String {
        let mut json = Vec::new();
        let encoded = self.encode(Codec::Json, &mut json);
        format!("{:.200}", encoded.map(|()| String::from_utf8_lossy(&json)).unwrap_or_default())
    }

    /// Adds the key to a cause, unless the state has but one.
    pub(crate) fn blame(&self, cause: anyhow::Error) -> anyhow::Error {
        if size_of_val(self) == 0 { cause } else { cause.context(format!("key {}", self.shown())) }
    }
}

/// Refuses two equal keys that serialize differently, since each would get a record, or a worker, of its own.
pub(crate) fn require_same_bytes(a: &dyn Encode, b: &dyn Encode, scratch: &mut Vec<u8>) -> Result<(), Error> {
    scratch.clear();
    // A key that cannot be serialized is reported by whatever routes or stores it.
    let Ok(()) = a.encode_as_key(Codec::MessagePack, scratch) else { return Ok(()) };
    let middle = scratch.len();
    if b.encode_as_key(Codec::MessagePack, scratch).is_err() || scratch[..middle] == scratch[middle..] {
        return Ok(());
    }
    let message = format!(
        "the keys {} and {} are equal as `{}`, but serialize differently, and would be counted apart; bring keys to \
         one spelling before grouping",
        a.shown(),
        b.shown(),
        a.type_name()
    );
    Err(Error::new(ErrorKind::Topology, message))
}
