use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};

/// How keys and values become bytes. Both codecs describe themselves, so a new field with a serde default
/// opens old data, and an incompatible type is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// Compact. Structs are written with their field names.
    MessagePack,
    /// Readable by other programs. A map must give back the bytes of a key exactly, and keep integers of any size
    /// exact. NaN and the infinities have no JSON: such a value is rejected, and `Some` of one comes back as `None`.
    Json,
}

impl Codec {
    /// Appends the encoding of `value` to `out`.
    #[inline]
    pub fn encode<T: Serialize + ?Sized>(self, value: &T, out: &mut Vec<u8>) -> anyhow::Result<()> {
        match self {
            Self::MessagePack => rmp_serde::encode::write_named(out, value)?,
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
        Ok(match self {
            Self::MessagePack => rmp_serde::from_slice(bytes)?,
            Self::Json => serde_json::from_slice(bytes)?,
        })
    }

    pub(crate) fn decode_with<'de, S: DeserializeSeed<'de>>(
        self,
        seed: S,
        bytes: &'de [u8],
    ) -> anyhow::Result<S::Value> {
        Ok(match self {
            Self::MessagePack => seed.deserialize(&mut rmp_serde::Deserializer::from_read_ref(bytes))?,
            Self::Json => seed.deserialize(&mut serde_json::Deserializer::from_slice(bytes))?,
        })
    }
}
