//! Reads and writes big-endian fields.

use leister_core::Error;

use crate::broker::outage;

/// The bytes end too soon, or make no sense.
#[derive(Debug, PartialEq)]
pub(crate) struct Malformed;

impl From<Malformed> for Error {
    fn from(Malformed: Malformed) -> Self {
        outage("the broker sent a frame that cannot be read")
    }
}

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed)
    }

    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    /// Null is read as empty.
    pub fn string(&mut self) -> Result<&'a str, Malformed> {
        let length = self.u16()?.cast_signed().max(0);
        str::from_utf8(self.take(length as usize)?).map_err(|_| Malformed)
    }
}

/// The content of a frame, while it is put together.
#[derive(Default)]
pub(crate) struct Content(pub Vec<u8>);

impl Content {
    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn u8(self, number: u8) -> Self {
        self.raw(&[number])
    }

    pub fn u16(self, number: u16) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn u32(self, number: u32) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn u64(self, number: u64) -> Self {
        self.raw(&number.to_be_bytes())
    }

    /// Names have been checked, so they fit.
    pub fn string(self, text: &str) -> Self {
        self.u16(text.len() as u16).raw(text.as_bytes())
    }
}

/// Puts the length of what `write` adds in front of it, in four bytes.
pub(crate) fn sized<R>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    let at = out.len();
    out.extend([0; 4]);
    let result = write(out);
    let length = (out.len() - at - 4) as u32;
    out[at..at + 4].copy_from_slice(&length.to_be_bytes());
    result
}
