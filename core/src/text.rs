//! Not `compact_str` or `smol_str`: neither holds a UUID inline, and the first allocates to clone a longer text.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::ops::Deref;
use std::sync::Arc;

use serde::de::{self, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Enough for a UUID, the commonest long key.
const INLINE_BYTES: usize = 38;

/// A string that holds up to 38 bytes, such as a UUID, without allocating. A longer one is shared by its clones, so
/// cloning never allocates. It encodes exactly as [`String`] does.
#[derive(Clone, PartialEq, Eq)]
pub struct Text(Storage);

/// The length decides, so equal texts are of one variant.
#[derive(Clone, PartialEq, Eq)]
enum Storage {
    Inline(Inline),
    Shared(Arc<str>),
}

/// The text, then zeros, and in the last byte one more than its length.
///
/// It is written and copied in whole words. A load that spans two recent stores would stall the processor.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
struct Inline {
    front: [u8; 32],
    back: NonZeroU64,
}

impl Inline {
    #[inline]
    fn new(front: [u8; 32], back: [u8; 8], length: usize) -> Self {
        let back = (u64::from_le_bytes(back) | (length as u64 + 1) << 56).to_le();
        Self { front, back: NonZeroU64::new(back).unwrap_or(NonZeroU64::MAX) }
    }

    #[inline]
    fn as_str(&self) -> &str {
        let length = (u64::from_le(self.back.get()) >> 56) as usize - 1;
        // SAFETY: the struct has no padding, and is made only from all the bytes of a `str` of at most `INLINE_BYTES`,
        // with its length. Checking them again would cost more than the allocation that they save.
        #[expect(unsafe_code)]
        unsafe {
            str::from_utf8_unchecked(std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), length))
        }
    }
}

impl Text {
    /// The text as a string slice.
    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Storage::Inline(text) => text.as_str(),
            Storage::Shared(text) => text,
        }
    }

    /// For more than 16 bytes.
    fn long(text: &str) -> Self {
        if text.len() > INLINE_BYTES {
            return Self(Storage::Shared(text.into()));
        }
        let (mut front, mut back) = ([0; 32], [0; 8]);
        let (first, rest) = text.as_bytes().split_at(text.len().min(front.len()));
        front[..first.len()].copy_from_slice(first);
        back[..rest.len()].copy_from_slice(rest);
        Self(Storage::Inline(Inline::new(front, back, text.len())))
    }
}

/// Up to 16 bytes as a number, from two reads that may overlap.
#[inline]
fn short_word(bytes: &[u8]) -> u128 {
    let length = bytes.len();
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*first)) | u128::from(u64::from_le_bytes(*last)) << (8 * (length - 8))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(*first)) | u64::from(u32::from_le_bytes(*last)) << (8 * (length - 4)))
            .into()
    } else if length > 0 {
        let at = |index: usize| u32::from(bytes[index]) << (8 * index);
        (at(0) | at(length / 2) | at(length - 1)).into()
    } else {
        0
    }
}

impl Default for Text {
    #[inline]
    fn default() -> Self {
        "".into()
    }
}

impl Ord for Text {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other)
    }
}

impl PartialOrd for Text {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Text {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl Serialize for Text {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(FromText)
    }
}

struct FromText;

impl Visitor<'_> for FromText {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Text, E> {
        Ok(text.into())
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Text, E> {
        str::from_utf8(bytes).map(Text::from).map_err(|_| E::invalid_value(Unexpected::Bytes(bytes), &self))
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl From<&str> for Text {
    #[inline]
    fn from(text: &str) -> Self {
        if text.len() > 16 {
            return Self::long(text);
        }
        let mut front = [0; 32];
        front[..16].copy_from_slice(&short_word(text.as_bytes()).to_le_bytes());
        Self(Storage::Inline(Inline::new(front, [0; 8], text.len())))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.as_str().to_owned()
    }
}

impl PartialEq<str> for Text {
    #[inline]
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn every_length_is_kept_whole_and_a_long_text_is_shared() {
        assert_eq!(size_of::<Text>(), 40);
        let all = "é0123456789\0abcdefghijklmnopqrstuvwxyzABCDEFGH";
        let mut before = None;
        for part in (0..all.len()).filter_map(|length| all.get(..length)).chain(["ü"]) {
            let text = Text::from(part);
            assert_eq!((text.as_str(), &text), (part, &Text::from(part.to_owned())));
            assert_eq!(text.clone().as_ptr() == text.as_ptr(), part.len() > 38);
            assert!(before.replace(text.clone()).is_none_or(|before| before < text && before != text));
        }
        assert_eq!(Text::from("x"), "x");
    }
}
