//! The key of a page. Its stored form is part of the format.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use leister_core::leb128::{put_number, take_number};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use crate::shard::PageOf;
use crate::store::key_group;

/// A longer key is replaced by its digest, so that no store finds a page's key too long.
pub(super) const LONGEST_KEY: usize = 96;

/// Above every key group.
const IS_DIGEST: u16 = 1 << 15;

/// Room for the longest key, as bytes or as text.
const ROOM: usize = 2 * LONGEST_KEY;

/// The key group in two bytes, the page's number, which is 0 for a root, and the MessagePack of the user's key.
/// A UUID with a time takes no allocation.
#[derive(PartialEq, Eq, Hash)]
pub struct PageKey(SmallVec<[u8; 64]>);

/// A derived one would copy a byte at a time.
impl Clone for PageKey {
    #[inline]
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl PageKey {
    pub(crate) fn root(key: &[u8]) -> Self {
        let group = key_group(key) as u16;
        if key.len() > LONGEST_KEY {
            Self::new(group | IS_DIGEST, 0, &Sha256::digest(key))
        } else {
            Self::new(group, 0, key)
        }
    }

    /// Another page of the same tree.
    pub(super) fn page(&self, number: u64) -> Self {
        let (group, _, key) = self.parts().unwrap_or_default();
        Self::new(group, number, key)
    }

    pub(super) fn user_key(&self) -> &[u8] {
        self.parts().unwrap_or_default().2
    }

    pub(crate) fn page_of(&self) -> PageOf {
        let (group, number, _) = self.parts().unwrap_or_default();
        PageOf { group: (group & !IS_DIGEST).into(), is_root: number == 0 }
    }

    fn new(group: u16, number: u64, key: &[u8]) -> Self {
        let digits = (number | 1).ilog2() as usize / 7 + 1;
        let mut bytes = SmallVec::with_capacity(2 + digits + key.len());
        group.to_be_bytes().into_iter().for_each(|byte| bytes.push(byte));
        put_number(number, |byte| bytes.push(byte));
        bytes.extend_from_slice(key);
        Self(bytes)
    }

    #[inline]
    fn parts(&self) -> Option<(u16, u64, &[u8])> {
        let (group, mut rest) = self.0.split_first_chunk()?;
        Some((u16::from_be_bytes(*group), take_number(&mut rest)?, rest))
    }
}

/// It is Base64, since a store's keys may have to be text.
impl Serialize for PageKey {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut text = [0; 2 * ROOM];
        let length = STANDARD_NO_PAD.encode_slice(&self.0, &mut text).map_err(serde::ser::Error::custom)?;
        out.serialize_str(str::from_utf8(&text[..length]).map_err(serde::ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for PageKey {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(FromText)
    }
}

struct FromText;

impl Visitor<'_> for FromText {
    type Value = PageKey;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the key of a page of rows")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<PageKey, E> {
        let mut bytes = [0; ROOM];
        let length = STANDARD_NO_PAD.decode_slice(text, &mut bytes).map_err(E::custom)?;
        let key = PageKey(SmallVec::from_slice(&bytes[..length]));
        if key.parts().is_some() { Ok(key) } else { Err(E::invalid_length(length, &self)) }
    }
}
