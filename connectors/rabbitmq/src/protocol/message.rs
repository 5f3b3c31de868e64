//! Messages in the encoding of AMQP 1.0, as a stream holds them whichever protocol published them.

use std::borrow::Cow;

use leister_core::Text;
use leister_core::time::Timestamp;

use super::fields::{Fields, Malformed, sized};
use crate::record::{RabbitHeader, RabbitRecord};

const HEADER: u8 = 0x70;
const ANNOTATIONS: u8 = 0x72;
pub(crate) const PROPERTIES: u8 = 0x73;
pub(crate) const APPLICATION_PROPERTIES: u8 = 0x74;
const DATA: u8 = 0x75;
const SEQUENCE: u8 = 0x76;
const VALUE: u8 = 0x77;
const FOOTER: u8 = 0x78;

/// Places in the list of properties.
pub(crate) const MESSAGE_ID: usize = 0;
pub(crate) const CORRELATION_ID: usize = 5;
pub(crate) const CONTENT_TYPE: usize = 6;
pub(crate) const CREATION_TIME: usize = 9;

const DESCRIBED: u8 = 0x00;
pub(crate) const NULL: u8 = 0x40;
const SMALL_ULONG: u8 = 0x53;
const ULONG: u8 = 0x80;
pub(crate) const TIMESTAMP: u8 = 0x83;
const BINARY: u8 = 0xb0;
pub(crate) const STRING: u8 = 0xb1;
pub(crate) const SYMBOL: u8 = 0xb3;
pub(crate) const LIST: u8 = 0xd0;
pub(crate) const MAP: u8 = 0xd1;

const NOT_AMQP: &str = "the message is not in the encoding of AMQP 1.0";

/// A value whose content has not been looked into, so that nesting costs nothing.
#[derive(Clone, Copy, Default)]
struct Value<'a> {
    code: u8,
    content: &'a [u8],
}

impl<'a> Value<'a> {
    /// Leaves out any descriptor.
    fn read(fields: &mut Fields<'a>) -> Result<Self, Malformed> {
        let mut descriptors = 0_usize;
        loop {
            let code = fields.u8()?;
            let length = match code >> 4 {
                _ if code == DESCRIBED => {
                    descriptors += 1;
                    continue;
                }
                0x4 => 0,
                fixed @ 0x5..=0x9 => 1 << (fixed - 0x5),
                0xa | 0xc | 0xe => fields.u8()?.into(),
                0xb | 0xd | 0xf => fields.u32()? as usize,
                _ => return Err(Malformed),
            };
            let content = fields.take(length)?;
            match descriptors.checked_sub(1) {
                Some(fewer) => descriptors = fewer,
                None => return Ok(Self { code, content }),
            }
        }
    }

    /// Those of a list, or a map's keys and values in turn.
    fn items(self) -> impl Iterator<Item = Self> {
        let count_bytes = if self.code >> 4 == 0xc { 1 } else { 4 };
        let mut fields = Fields(self.content.get(count_bytes..).unwrap_or_default());
        std::iter::from_fn(move || Self::read(&mut fields).ok()).fuse()
    }

    fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut items = self.items();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    /// Those of a binary, a string or a symbol.
    fn bytes(self) -> Option<&'a [u8]> {
        matches!(self.code >> 4, 0xa | 0xb).then_some(self.content)
    }

    fn unsigned(self) -> u128 {
        self.content.iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
    }

    fn signed(self) -> i64 {
        let unused = 64 - 8 * self.content.len();
        (self.unsigned() as i64) << unused >> unused
    }

    fn spelled(self) -> Option<Vec<u8>> {
        let text = match self.code {
            0x41 | 0x42 => (self.code == 0x41).to_string(),
            0x56 => (self.unsigned() != 0).to_string(),
            0x43 | 0x44 | 0x50 | 0x52 | SMALL_ULONG | 0x60 | 0x70 | ULONG => self.unsigned().to_string(),
            0x51 | 0x54 | 0x55 | 0x61 | 0x71 | 0x81 | TIMESTAMP => self.signed().to_string(),
            0x72 => f32::from_bits(self.unsigned() as u32).to_string(),
            0x82 => f64::from_bits(self.unsigned() as u64).to_string(),
            0x73 => char::from_u32(self.unsigned() as u32)?.to_string(),
            0x98 => {
                let uuid = format!("{:032x}", self.unsigned());
                [&uuid[..8], &uuid[8..12], &uuid[12..16], &uuid[16..20], &uuid[20..]].join("-")
            }
            _ => return self.bytes().map(Vec::from),
        };
        Some(text.into_bytes())
    }

    /// Bytes that are not UTF-8 are escaped, so that two ids stay apart.
    fn text(self) -> Option<Text> {
        let text = String::from_utf8(self.spelled()?);
        Some(text.unwrap_or_else(|binary| binary.as_bytes().escape_ascii().to_string()).into())
    }
}

#[derive(Default)]
pub(crate) struct Message<'a> {
    pub body: Cow<'a, [u8]>,
    annotations: Value<'a>,
    properties: Value<'a>,
    headers: Value<'a>,
}

impl<'a> Message<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, &'static str> {
        let (mut fields, mut message) = (Fields(bytes), Self::default());
        while !fields.0.is_empty() {
            let (section, value) = read_section(&mut fields).map_err(|Malformed| NOT_AMQP)?;
            match (section, value.bytes()) {
                (ANNOTATIONS, _) => message.annotations = value,
                (PROPERTIES, _) => message.properties = value,
                (APPLICATION_PROPERTIES, _) => message.headers = value,
                (DATA | VALUE, Some(bytes)) if message.body.is_empty() => message.body = bytes.into(),
                (DATA, Some(bytes)) => message.body.to_mut().extend_from_slice(bytes),
                (VALUE, _) if value.code == NULL => {}
                (DATA | SEQUENCE | VALUE, _) => return Err("the message's body is neither bytes nor text"),
                (HEADER..=FOOTER, _) => {}
                _ => return Err(NOT_AMQP),
            }
        }
        Ok(message)
    }

    /// `stored` is when the stream stored it.
    pub fn record(&self, stream: &Text, offset: u64, stored: i64) -> RabbitRecord {
        let property = |index| self.properties.items().nth(index);
        let created = property(CREATION_TIME).filter(|time| time.code == TIMESTAMP);
        let routing_key = self.annotations.pairs().find(|(name, _)| name.content == b"x-routing-key");
        let header = |(name, value): (Value<'_>, Value<'_>)| {
            Some(RabbitHeader { name: name.text()?, value: value.spelled()? })
        };
        RabbitRecord {
            source: stream.clone(),
            offset: Some(offset),
            timestamp: Some(Timestamp::from_millis(created.map_or(stored, Value::signed))),
            message_id: property(MESSAGE_ID).and_then(Value::text),
            correlation_id: property(CORRELATION_ID).and_then(Value::text),
            content_type: property(CONTENT_TYPE).and_then(Value::text),
            routing_key: routing_key.and_then(|(_, key)| key.text()),
            redelivered: false,
            headers: self.headers.pairs().filter_map(header).collect(),
            body: self.body.to_vec(),
        }
    }
}

fn read_section<'a>(fields: &mut Fields<'a>) -> Result<(u8, Value<'a>), Malformed> {
    let section = match (fields.u8()?, fields.u8()?) {
        (DESCRIBED, SMALL_ULONG) => fields.u8()?,
        (DESCRIBED, ULONG) => fields.u64()?.try_into().map_err(|_| Malformed)?,
        _ => return Err(Malformed),
    };
    Ok((section, Value::read(fields)?))
}

/// Adds a section that holds one value of a type with a length, whose content `write` gives.
pub(crate) fn write_section<R>(
    out: &mut Vec<u8>,
    section: u8,
    code: u8,
    write: impl FnOnce(&mut Vec<u8>) -> R,
) -> R {
    out.extend([DESCRIBED, SMALL_ULONG, section, code]);
    sized(out, write)
}

pub(crate) fn write_body<R>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    write_section(out, DATA, BINARY, write)
}

pub(crate) fn write_text(out: &mut Vec<u8>, code: u8, text: &str) {
    out.push(code);
    sized(out, |out| out.extend_from_slice(text.as_bytes()));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A UUID for an id; the headers `n` = -2 and `list` = []; and a body in two sections.
    const MESSAGE: &[u8] =
        b"\0\x53\x73\xc0\x12\x01\x98\0\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f\
        \0\x53\x74\xc1\x0d\x04\xa1\x01n\x54\xfe\xa1\x04list\x45\0\x53\x75\xa0\x01a\0\x53\x75\xa0\x01b";

    #[test]
    fn what_an_amqp_1_0_client_may_send_is_read() {
        let record = Message::read(MESSAGE).unwrap().record(&Text::default(), 0, 0);
        assert_eq!(record.message_id.unwrap(), "00010203-0405-0607-0809-0a0b0c0d0e0f");
        assert_eq!(record.headers, [RabbitHeader { name: "n".into(), value: b"-2".to_vec() }]);
        assert_eq!(record.body, b"ab");
        assert_eq!(&*Message::read(b"\0\x53\x77\xa1\x02hi").unwrap().body, b"hi");
        assert!(Message::read(b"\0\x53\x77\x54\x01").is_err());
    }

    #[test]
    fn a_damaged_message_is_refused_or_read_within_its_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut bytes = MESSAGE.to_vec();
            (0..2).for_each(|_| bytes[random.usize(..MESSAGE.len())] = random.u8(..));
            if let Ok(message) = Message::read(&bytes) {
                assert!(message.record(&Text::default(), 0, 0).body.len() < bytes.len());
            }
        }
        assert!(Message::read(&[&b"\0\x53\x77"[..], &[0; 1 << 20]].concat()).is_err());
    }
}
