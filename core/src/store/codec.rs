use std::marker::PhantomData;

use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};

use crate::time::in_stored_form;

/// How keys and values become bytes. Both codecs describe themselves, so a new field with a serde default
/// opens old data, and an incompatible type is an error.
///
/// A state rejects a key or value that would not read back equal. In both codecs, `Some(None)` and `Some(())` are such.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// Compact. Structs are written with their field names. A type that has a readable and a binary form, such as
    /// an IP address, takes the readable one, since serde's `tag` and `flatten` can read back no other.
    MessagePack,
    /// Readable by other programs. A map must give back the bytes of a key exactly, and keep integers of any size
    /// exact. It has no NaN or infinity, and is read to a depth of 127.
    Json,
}

impl Codec {
    /// Appends the encoding of `value` to `out`.
    #[inline]
    pub fn encode<T: Serialize + ?Sized>(self, value: &T, out: &mut Vec<u8>) -> anyhow::Result<()> {
        let _form = in_stored_form();
        match self {
            Self::MessagePack => value
                .serialize(&mut rmp_serde::Serializer::new(out).with_struct_map().with_human_readable())?,
            Self::Json => serde_json::to_writer(out, value)?,
        }
        Ok(())
    }

    /// The encoding of `value`.
    pub fn to_vec<T: Serialize + ?Sized>(self, value: &T) -> anyhow::Result<Vec<u8>> {
        let mut out = Vec::new();
        self.encode(value, &mut out)?;
        Ok(out)
    }

    /// Reads a value back.
    #[inline]
    pub fn decode<T: DeserializeOwned>(self, bytes: &[u8]) -> anyhow::Result<T> {
        let _form = in_stored_form();
        Ok(match self {
            Self::MessagePack => self.decode_with(PhantomData, bytes)?,
            Self::Json => serde_json::from_slice(bytes)?,
        })
    }

    /// Reads a value back with a seed.
    #[inline]
    #[doc(hidden)]
    pub fn decode_with<'de, S: DeserializeSeed<'de>>(
        self,
        seed: S,
        bytes: &'de [u8],
    ) -> anyhow::Result<S::Value> {
        let _form = in_stored_form();
        Ok(match self {
            Self::MessagePack => {
                seed.deserialize(&mut rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable())?
            }
            Self::Json => seed.deserialize(&mut serde_json::Deserializer::from_slice(bytes))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use serde::{Deserialize, Serialize};

    use super::Codec;

    #[test]
    fn an_address_in_a_tagged_enum_is_read_back() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "kind")]
        enum Event {
            Login { from: IpAddr },
        }

        let event = Event::Login { from: [192, 0, 2, 1].into() };
        for codec in [Codec::MessagePack, Codec::Json] {
            assert_eq!(codec.decode::<Event>(&codec.to_vec(&event).unwrap()).unwrap(), event);
        }
    }
}
