use std::io;

use super::codes::{VERSION_1, field};

/// How deep the fields that are skipped may nest. Thrift's own libraries allow as much.
const MAX_DEPTH: usize = 64;

/// Why some bytes are not a message.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Malformed(pub &'static str);

impl From<Malformed> for io::Error {
    fn from(malformed: Malformed) -> Self {
        Self::new(io::ErrorKind::InvalidData, malformed.0)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Header<'a> {
    pub kind: u8,
    pub method: &'a [u8],
    pub sequence: [u8; 4],
}

/// The function and its argument.
pub(super) type Arguments<'a> = (&'a [u8], &'a [u8]);

/// Reads one frame. It only borrows, so no length in the frame can make it allocate.
pub(super) struct Reader<'a>(&'a [u8]);

pub(super) const TRUNCATED: Malformed = Malformed("the message runs past the end of its frame");

impl<'a> Reader<'a> {
    pub fn new(frame: &'a [u8]) -> Self {
        Self(frame)
    }

    /// A strict header starts with the version, whose top bit is set, and an old one with a length.
    pub fn header(&mut self) -> Result<Header<'a>, Malformed> {
        if self.0.first().is_some_and(|byte| byte & 0x80 == 0) {
            let method = self.string()?;
            let [kind] = self.array()?;
            return Ok(Header { kind, method, sequence: self.array()? });
        }
        let [major, minor, _, kind] = self.array()?;
        if [major, minor] != VERSION_1 {
            return Err(Malformed("this is not Thrift's binary protocol"));
        }
        Ok(Header { kind, method: self.string()?, sequence: self.array()? })
    }

    /// An argument that a client left null is empty, and unknown fields are skipped.
    pub fn execute_arguments(&mut self) -> Result<Arguments<'a>, Malformed> {
        let mut function: &[u8] = &[];
        let mut args: &[u8] = &[];
        while let Some(field) = self.field()? {
            match field {
                (field::STRING, 1) => function = self.string()?,
                (field::STRING, 2) => args = self.string()?,
                (_, 1 | 2) => return Err(Malformed("functionName and funcArgs must be strings")),
                (kind, _) => self.skip(kind, MAX_DEPTH)?,
            }
        }
        Ok((function, args))
    }

    fn field(&mut self) -> Result<Option<(u8, i16)>, Malformed> {
        match self.array()? {
            [field::STOP] => Ok(None),
            [kind] => Ok(Some((kind, i16::from_be_bytes(self.array()?)))),
        }
    }

    /// Every value takes at least one byte, so a false count runs into the end of the frame.
    fn skip(&mut self, kind: u8, depth: usize) -> Result<(), Malformed> {
        let depth = depth.checked_sub(1).ok_or(Malformed("fields are nested over 64 deep"))?;
        match kind {
            field::BOOL | field::BYTE => _ = self.take(1)?,
            field::I16 => _ = self.take(2)?,
            field::I32 => _ = self.take(4)?,
            field::I64 | field::DOUBLE => _ = self.take(8)?,
            field::UUID => _ = self.take(16)?,
            field::STRING => _ = self.string()?,
            field::STRUCT => {
                while let Some((kind, _)) = self.field()? {
                    self.skip(kind, depth)?;
                }
            }
            field::MAP | field::SET | field::LIST => {
                let kinds = self.take(if kind == field::MAP { 2 } else { 1 })?;
                for _ in 0..self.length()? {
                    kinds.iter().try_for_each(|&kind| self.skip(kind, depth))?;
                }
            }
            _ => return Err(Malformed("a field has an unknown type")),
        }
        Ok(())
    }

    fn string(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.length()?;
        self.take(length)
    }

    fn length(&mut self) -> Result<usize, Malformed> {
        usize::try_from(i32::from_be_bytes(self.array()?)).map_err(|_| Malformed("a length is negative"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| TRUNCATED)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(TRUNCATED)
    }
}
