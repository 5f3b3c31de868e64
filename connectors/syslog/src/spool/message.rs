//! The messages in a frame. This is a stored format.
//!
//! Each entry is a LEB128 number and some bytes. The number's low two bits are the entry's kind, and the others its
//! length. An entry is a message, or the origin of the messages after it.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use leister_core::leb128::{put_number, take_number};
use leister_core::time::Timestamp;

use super::frame::HEADER_BYTES;

const ORIGIN: u64 = 3;

/// How a message arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Whole = 0,
    /// One part of a message that is too long.
    Overlong = 1,
    /// Its connection ended before it did.
    Cut = 2,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub sender: SocketAddr,
    pub received: Timestamp,
}

impl Origin {
    pub(super) fn put(&self, frame: &mut Vec<u8>) {
        let ip = match self.sender.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let (port, time) = (self.sender.port().to_le_bytes(), self.received.as_millis().to_le_bytes());
        put_entry(frame, ORIGIN, &[&ip.octets()[..], &port, &time].concat());
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        let (ip, rest) = bytes.split_first_chunk::<16>()?;
        let (port, time) = rest.split_first_chunk()?;
        Some(Self {
            sender: SocketAddr::new(Ipv6Addr::from(*ip).to_canonical(), u16::from_le_bytes(*port)),
            received: Timestamp::from_millis(i64::from_le_bytes(time.try_into().ok()?)),
        })
    }
}

pub(super) fn put_entry(frame: &mut Vec<u8>, kind: u64, bytes: &[u8]) {
    put_number(((bytes.len() as u64) << 2) | kind, |byte| frame.push(byte));
    frame.extend_from_slice(bytes);
}

pub(crate) struct Message<'a> {
    pub number: u64,
    pub origin: Origin,
    pub shape: Shape,
    pub bytes: &'a [u8],
}

/// Some messages in a row, which share their frame.
#[derive(Clone)]
pub(crate) struct Messages {
    frame: Arc<Vec<u8>>,
    at: usize,
    origin: Option<Origin>,
    pub first: u64,
    pub count: usize,
}

impl Messages {
    pub(super) fn new(frame: Vec<u8>, first: u64, count: usize) -> Self {
        Self { frame: Arc::new(frame), at: HEADER_BYTES, origin: None, first, count }
    }

    pub(crate) fn pop(&mut self) -> Option<Message<'_>> {
        while self.count > 0 {
            let mut rest = self.frame.get(self.at..)?;
            let head = take_number(&mut rest)?;
            let bytes = rest.split_off(..usize::try_from(head >> 2).ok()?)?;
            self.at = self.frame.len() - rest.len();
            let shape = match head & 3 {
                0 => Shape::Whole,
                1 => Shape::Overlong,
                2 => Shape::Cut,
                _ => {
                    self.origin = Origin::read(bytes);
                    continue;
                }
            };
            let message = Message { number: self.first, origin: self.origin?, shape, bytes };
            self.first += 1;
            self.count -= 1;
            return Some(message);
        }
        None
    }

    /// Takes at most `count` off the front, and stops once they have `bytes`. Gives their size too.
    pub(super) fn split_off(&mut self, count: usize, bytes: usize) -> (Self, usize) {
        let (mut front, mut size) = (Self { count: 0, ..self.clone() }, 0);
        while front.count < count
            && size < bytes
            && let Some(message) = self.pop()
        {
            size += message.bytes.len();
            front.count += 1;
        }
        (front, size)
    }
}
