//! Reads the spool from a message's number on.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use leister_core::{Error, ErrorKind};

use super::folder::Segment;
use super::frame::{self, HEADER_BYTES, SEAL_BYTES};
use super::message::Messages;
use super::queue::Queue;

pub(crate) struct Reader {
    queue: Arc<Queue>,
    /// The number of the message to give next.
    pub next: u64,
    segment: Option<OpenSegment>,
    /// What is left of the last frame.
    left: Option<Messages>,
}

struct OpenSegment {
    first: u64,
    file: File,
    /// Where its next frame is.
    at: u64,
}

impl Reader {
    pub(crate) fn new(queue: Arc<Queue>, next: u64) -> Self {
        Self { queue, next, segment: None, left: None }
    }

    /// The next messages before the number `end` and their size, about as far as `count` and `bytes` allow.
    pub(crate) fn read(
        &mut self,
        end: u64,
        count: usize,
        bytes: usize,
    ) -> Result<Option<(Messages, usize)>, Error> {
        while self.next < end {
            let Some(mut left) = self.left.take() else {
                self.load()?;
                continue;
            };
            let count = count.min(usize::try_from(end - self.next).unwrap_or(usize::MAX));
            let (messages, size) = left.split_off(count, bytes);
            if messages.count > 0 {
                self.next = left.first;
                self.left = Some(left);
                return Ok(Some((messages, size)));
            }
        }
        Ok(None)
    }

    /// Reads one frame, or passes over what is lost.
    fn load(&mut self) -> Result<(), Error> {
        let (holder, following) = {
            let state = self.queue.state.lock();
            let after = state.segments.partition_point(|segment| segment.first <= self.next);
            let following = state.segments.get(after).map_or(state.synced, |segment| segment.first);
            (after.checked_sub(1).map(|at| state.segments[at]), following)
        };
        let Some(segment) = holder else { return self.skip_to(following) };
        let loaded = self.read_frame(segment).map_err(|cause| {
            self.queue.folder.error(ErrorKind::Unavailable, format!("cannot be read: {cause}"))
        })?;
        match loaded {
            Loaded::End => self.skip_to(following),
            Loaded::Damage { at } => self.queue.folder.damaged(segment.first, at),
            Loaded::Frame(mut messages) => {
                self.skip_to(messages.first)?;
                while messages.first < self.next && messages.pop().is_some() {}
                self.left = Some(messages);
                Ok(())
            }
        }
    }

    fn skip_to(&mut self, next: u64) -> Result<(), Error> {
        if self.next < next {
            let what = format!("no longer holds the messages {} to {}", self.next, next - 1);
            self.queue.folder.lost(ErrorKind::Input, what)?;
            self.next = next;
        }
        Ok(())
    }

    fn read_frame(&mut self, segment: Segment) -> io::Result<Loaded> {
        let (folder, first) = (&self.queue.folder, segment.first);
        let open = match self.segment.take().filter(|open| open.first == first) {
            Some(open) => open,
            None => match File::open(folder.path_of(first)) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Loaded::End),
                file => OpenSegment { first, file: file?, at: 0 },
            },
        };
        let open = self.segment.insert(open);
        let (at, seal) = (open.at, folder.seal_of(first));
        if at >= segment.bytes {
            return Ok(Loaded::End);
        }
        open.file.seek(SeekFrom::Start(at))?;
        let mut rest = (&open.file).take(segment.bytes - at);
        let mut bytes = Vec::with_capacity(HEADER_BYTES);
        rest.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut bytes)?;
        let body = frame::length(&bytes).map_or(0, |length| length - HEADER_BYTES);
        let body = rest.limit().min(body as u64);
        bytes.reserve_exact(body as usize);
        rest.by_ref().take(body).read_to_end(&mut bytes)?;
        if let Some((length, numbers)) = seal.verify(&bytes) {
            open.at += (length + SEAL_BYTES) as u64;
            let count = numbers.end.saturating_sub(numbers.start) as usize;
            return Ok(Loaded::Frame(Messages::new(bytes, numbers.start, count)));
        }
        rest.read_to_end(&mut bytes)?;
        open.at = seal.end_in(&bytes).map_or(segment.bytes, |length| at + length as u64);
        Ok(Loaded::Damage { at })
    }
}

enum Loaded {
    Frame(Messages),
    Damage { at: u64 },
    End,
}
