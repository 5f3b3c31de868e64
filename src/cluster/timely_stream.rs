//! A [`Link`] as the socket that timely wants.
//!
//! Timely panics at any socket error, and at an end without its end marker. So this socket never fails: it gives
//! timely whole messages only, and the end marker when the attempt is over. The mesh reports a lost peer by itself.

use std::io::{self, Cursor, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::networking::MessageHeader;

use super::link::Link;

/// The most that goes in one frame, so that the coordinator's messages do not wait long behind it.
const MAX_FRAME: usize = 1 << 20;

pub(super) struct TimelyStream {
    link: Arc<Link>,
    /// Whole messages; an empty one ends the stream.
    incoming: Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
    ended: bool,
}

/// Splits what arrives into whole messages.
pub(super) struct Assembler {
    partial: Vec<u8>,
    whole: Sender<Vec<u8>>,
}

impl TimelyStream {
    pub(super) fn new(link: Arc<Link>, incoming: Receiver<Vec<u8>>) -> Self {
        Self { link, incoming, current: Cursor::default(), ended: false }
    }
}

impl Assembler {
    pub(super) fn new(whole: Sender<Vec<u8>>) -> Self {
        Self { partial: Vec::new(), whole }
    }

    pub(super) fn take(&mut self, bytes: Vec<u8>) {
        if self.partial.is_empty() {
            self.partial = bytes;
        } else {
            self.partial.extend_from_slice(&bytes);
        }
        // The peer's end marker, of length 0, is not passed on: this side decides when the stream ends.
        let mut end = 0;
        while let Some(header) =
            MessageHeader::try_read(&self.partial[end..]).filter(|header| header.length > 0)
        {
            end += header.required_bytes();
        }
        if end > 0 {
            let rest = self.partial.split_off(end);
            let _ = self.whole.send(std::mem::replace(&mut self.partial, rest));
        }
    }
}

impl Read for TimelyStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 && !self.ended {
            let mut next = self.incoming.recv().unwrap_or_default();
            if next.is_empty() {
                self.ended = true;
                let end_marker = MessageHeader {
                    channel: 0,
                    source: 0,
                    target_lower: 0,
                    target_upper: 0,
                    length: 0,
                    seqno: 0,
                };
                end_marker.write_to(&mut next)?;
            }
            self.current = Cursor::new(next);
        }
        self.current.read(buffer)
    }
}

impl Write for TimelyStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(MAX_FRAME);
        self.link.send_timely(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for TimelyStream {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(self.link.clone(), self.incoming.clone()))
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
