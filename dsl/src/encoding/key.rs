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

/// Appends the encoding of a key, in which a `DecimalSum` has no trailing zeros.
#[inline]
pub fn encode_key<K: Serialize + ?Sized>(codec: Codec, key: &K, out: &mut Vec<u8>) -> anyhow::Result<()> {
    #[cfg(feature = "decimal")]
    let _in_key = InKey::enter();
    codec.encode(key, out)
}

pub fn key_to_vec<K: Serialize + ?Sized>(codec: Codec, key: &K) -> anyhow::Result<Vec<u8>> {
    let mut out = Vec::new();
    encode_key(codec, key, &mut out)?;
    Ok(out)
}

#[cfg(feature = "decimal")]
struct InKey;

#[cfg(feature = "decimal")]
impl InKey {
    #[inline]
    fn enter() -> Self {
        IN_KEY.set(true);
        Self
    }
}

#[cfg(feature = "decimal")]
impl Drop for InKey {
    #[inline]
    fn drop(&mut self) {
        IN_KEY.set(false);
    }
}

/// Refuses two equal keys that serialize differently, since each would get a record, or a worker, of its own.
#[inline(never)]
pub(crate) fn require_same_bytes<K: Serialize>(a: &K, b: &K, scratch: &mut Vec<u8>) -> Result<(), Error> {
    scratch.clear();
    // A key that cannot be serialized is reported by whatever routes or stores it.
    let Ok(()) = encode_key(Codec::MessagePack, a, scratch) else { return Ok(()) };
    let middle = scratch.len();
    if encode_key(Codec::MessagePack, b, scratch).is_err() || scratch[..middle] == scratch[middle..] {
        return Ok(());
    }
    let [a, b] = [a, b].map(|key| serde_json::to_string(key).unwrap_or_default());
    let message = format!(
        "the keys {a:.200} and {b:.200} are equal as `{}`, but serialize differently, and would be counted apart; \
         bring keys to one spelling before grouping",
        std::any::type_name::<K>()
    );
    Err(Error::new(ErrorKind::Topology, message))
}
